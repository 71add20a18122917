"""A local S3 server: SeaweedFS, on loopback only."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fairpair.system import network, processes
from fairpair.system.errors import FairpairError
from fairpair.system.folders import cache_folder
from fairpair.system.jsontext import Json
from fairpair.system.service import Service

BUCKET = "fairpair"

_START_SECONDS = 120
_PORTS = [f"{s}.port{kind}" for s in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
_FLAGS = [
    *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.ip.bind=127.0.0.1"),
    *("-master.telemetry=false", "-s3.port.iceberg=0", "-disableHttp"),
    # Without these, any page in the user's browser could read the bucket.
    *("-s3.allowedOrigins=null.invalid", "-filer.allowedOrigins=null.invalid"),
    *("-master.volumeSizeLimitMB=1024", "-volume.max=0", "-volume.preStopSeconds=0"),
]


@dataclass(frozen=True)
class Seaweed:
    """How to reach a running SeaweedFS."""

    endpoint: str
    env: dict[str, str] = field(repr=False)  # the AWS_* variables that reach it
    store: str = f"s3://{BUCKET}"


def find_weed() -> str | None:
    """Return the path of SeaweedFS's program, if it is on PATH or in the cache."""
    cached = cache_folder() / "seaweedfs" / "bin"
    return shutil.which("weed", path=os.pathsep.join([processes.search_path(), str(cached)]))


@contextmanager
def running_seaweed(folder: Path, port: int | None = None) -> Iterator[Seaweed]:
    """Run SeaweedFS. Its data, keys and ports stay in `folder` for the next start."""
    if not (weed := find_weed()):
        raise FairpairError("SeaweedFS is not installed: there is no `weed` on PATH.")
    folder = folder.absolute()
    (folder / "data").mkdir(parents=True, exist_ok=True)
    settings = _settings(folder / "settings.json", port)
    command = [weed, "-logtostderr", "server", "-dir=data", "-s3.config=identities.json", *_FLAGS]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={number}" for name, number in settings["ports"].items()]
    _write_private(folder / "identities.json", _identities(settings))
    endpoint = f"http://127.0.0.1:{settings['ports']['s3.port']}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    (log := folder / "seaweed.log").unlink(missing_ok=True)
    with Service(command, folder, env, log) as service:
        if not service.wait(lambda: _is_writable(endpoint, settings), _START_SECONDS, every=0.3):
            raise FairpairError(f"SeaweedFS did not start:\n{service.log_tail()}")
        keys = {"AWS_ACCESS_KEY_ID": settings["key"], "AWS_SECRET_ACCESS_KEY": settings["secret"]}
        yield Seaweed(endpoint, keys | {"AWS_ENDPOINT_URL": endpoint})


def _settings(path: Path, port: int | None) -> Json:
    settings: Json
    if path.exists():
        settings = json.loads(path.read_text())
    else:
        with ExitStack() as stack:
            ports = {name: stack.enter_context(network.free_port()) for name in _PORTS}
        settings = {"key": "fairpair", "secret": secrets.token_hex(16), "ports": ports}
    settings["ports"]["s3.port"] = port or settings["ports"]["s3.port"]
    _write_private(path, settings)
    return settings


def _identities(settings: Json) -> Json:
    keys = {"accessKey": settings["key"], "secretKey": settings["secret"]}
    owner = {"name": "owner", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    # A report's link opens in a browser with no key.
    return {"identities": [owner, {"name": "anonymous", "actions": [f"Read:{BUCKET}"]}]}


def _write_private(path: Path, content: Json) -> None:
    path.touch(mode=0o600)
    path.write_text(json.dumps(content))


def _is_writable(endpoint: str, settings: Json) -> bool:
    import s3fs

    client = s3fs.S3FileSystem(
        key=settings["key"],
        secret=settings["secret"],
        endpoint_url=endpoint,
        config_kwargs={"retries": {"total_max_attempts": 1}, "read_timeout": 10},
        use_listings_cache=False,
        skip_instance_cache=True,
    )
    client.retries = 1
    with suppress(Exception):
        if not client.exists(BUCKET):
            client.mkdir(BUCKET)
        client.pipe_file(f"{BUCKET}/.ready", b"ready")
        client.rm_file(f"{BUCKET}/.ready")
        return True
    return False
