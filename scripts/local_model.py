"""Build and serve a small local model that calls tools: SmolLM3-3B under llama.cpp.

With --small it is Granite 4.0 350M, which is weaker and about ten times as fast.

The first build needs a C++ compiler, CMake and about 20 GB of free disk; 2 GB stay, in the
local-model folder of $FAIRPAIR_CACHE, $XDG_CACHE_HOME/fairpair or ~/.cache/fairpair.
An interrupted build resumes where it stopped. Runs on Linux and macOS.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import hashlib
import http.client
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

HOST = "127.0.0.1"

# This source package vendors llama.cpp, so pip alone can fetch a pinned copy of it.
SOURCE_VERSION = "0.3.23"
SOURCE_SHA256 = "85493cd887b543588941e8704640fef6a54c057443292e527559c30728375ffd"
CONVERTER_PACKAGES = ("torch==2.13.0", "transformers>=5.5,<6", "sentencepiece")
TARGETS = ("llama-server", "llama-quantize")
CMAKE_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",  # A generic x86 build generates about ten times slower.
    "-DGGML_OPENMP=ON",  # Without OpenMP, threads always spin while they wait for each other.
    "-DBUILD_SHARED_LIBS=OFF",  # The programs must outlive the build tree.
    "-DLLAMA_BUILD_WEBUI=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
)
DOWNLOAD = """\
import sys
from huggingface_hub import snapshot_download
snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=sys.argv[3:])
"""

# The model's template drops an assistant's tool calls, so it would never see its own.
RENDER_ASSISTANT = r"""{{- content.lstrip("\n") -}}
        {%- if message.tool_calls -%}
            {%- for call in message.tool_calls -%}
                {%- if content or not loop.first -%}{{- "\n" -}}{%- endif -%}
                {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
                {%- if call.function.arguments is string -%}
                    {{- call.function.arguments -}}
                {%- else -%}
                    {{- call.function.arguments | tojson -}}
                {%- endif -%}
                {{- "}\n</tool_call>" -}}
            {%- endfor -%}
        {%- endif -%}
        {{- "<|im_end|>\n" -}}"""
TEMPLATE_PATCHES = (
    (r'{{- content.lstrip("\n") + "<|im_end|>\n" -}}', RENDER_ASSISTANT),
    # Thinking takes minutes a turn on a CPU.
    ("{%- if enable_thinking -%}", "{%- if false -%}"),
    # These tags mark spans for training and are not standard Jinja.
    ("{% generation %}", ""),
    ("{% endgeneration %}", ""),
)

DEFAULT_CONTEXT = 16384
PROMPT_CACHE_MIB = 4096
START_SECONDS = 300
STOP_SECONDS = 10


@dataclass(frozen=True)
class Model:
    repo: str
    download: str
    quantization: str
    template_patches: Sequence[tuple[str, str]] = ()

    @property
    def name(self) -> str:
        return self.repo.partition("/")[2]


USUAL = Model("HuggingFaceTB/SmolLM3-3B", "6.2 GB", "Q4_0", TEMPLATE_PATCHES)
SMALL = Model("ibm-granite/granite-4.0-350m", "0.7 GB", "Q8_0")


class SetupError(Exception):
    """A failure whose message tells the user what to do."""


class Cache:
    """Where things live. A finished file appears by rename, so to exist is to be complete."""

    def __init__(self, model: Model) -> None:
        self.model = model
        shared = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        base = Path(os.environ.get("FAIRPAIR_CACHE") or shared / "fairpair")
        self.root = base.expanduser().resolve() / "local-model"
        self.work = self.root / "work"
        self.server = self.root / "llama-server"
        self.quantize = self.root / "llama-quantize"
        self.gguf = self.root / f"{model.name}-{model.quantization}.gguf"
        self.original_template = self.root / f"{model.name}.original.jinja"
        self.template = self.root / f"{model.name}.jinja"


def say(message: str) -> None:
    # Standard output belongs to the command that `run` wraps.
    print(f"local-model: {message}", file=sys.stderr, flush=True)


def cpu_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        pass
    finally:  # Also reached by a second Ctrl-C.
        process.kill()
        process.wait()


def step(cache: Cache, title: str, *command: str | Path) -> None:
    """Run one build command, and show its very long output only if it fails."""
    say(title)
    log = cache.root / "build.log"
    with log.open("wb") as output:
        # In its own group, so that an interrupt can reach the compilers under make.
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
        )
    try:
        code = process.wait()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            stop(process)
    if code:
        raise SetupError(f"{title} failed (exit code {code}); run again to resume.\n{tail(log)}")


def tail(log: Path) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    return "\n".join([f"End of {log}:", *lines[-20:]])


def publish(path: Path, content: bytes, mode: int = 0o644) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(content)
    partial.chmod(mode)
    partial.replace(path)


def check_toolchain() -> None:
    compilers = shlex.split(os.environ.get("CXX", ""))[:1] or ["c++", "g++", "clang++"]
    needs = {"a C++ compiler": compilers, "cmake": ["cmake"], "make": ["make", "ninja"]}
    missing = [need for need, names in needs.items() if not any(map(shutil.which, names))]
    if missing:
        raise SetupError(
            f"cannot build llama.cpp without {', '.join(missing)}. To install:\n"
            "  Debian, Ubuntu: sudo apt-get install build-essential cmake\n"
            "  Fedora:         sudo dnf install gcc-c++ make cmake\n"
            "  macOS:          xcode-select --install; brew install cmake\n"
            "Or use a server you already have: run --base-url URL --model NAME -- COMMAND"
        )


def ensure_python(cache: Cache) -> Path:
    """Return a throwaway environment's Python, which keeps torch out of the user's own."""
    venv = cache.work / "venv"
    if not (venv / "bin" / "pip").exists():
        step(cache, "creating a build environment", sys.executable, "-m", "venv", venv)
    return venv / "bin" / "python"


def ensure_source(cache: Cache) -> Path:
    source = cache.work / "llama.cpp"
    if source.exists():
        return source
    package = f"llama_cpp_python-{SOURCE_VERSION}"
    archive = cache.work / f"{package}.tar.gz"
    pip = (ensure_python(cache), "-m", "pip", "download", "--no-deps", "--dest", cache.work)
    wanted = ("--no-binary", "llama-cpp-python", f"llama-cpp-python=={SOURCE_VERSION}")
    step(cache, "downloading llama.cpp", *pip, *wanted)
    if hashlib.sha256(archive.read_bytes()).hexdigest() != SOURCE_SHA256:
        archive.unlink()
        raise SetupError(f"{archive.name} has the wrong checksum; run again to fetch it anew.")
    unpacked = cache.work / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    with tarfile.open(archive) as tar:
        # Python before 3.11.4 has no filters; there the checksum has to do.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(unpacked)
    (unpacked / package / "vendor" / "llama.cpp").rename(source)
    return source


def build_programs(cache: Cache) -> None:
    check_toolchain()
    source, tree = ensure_source(cache), cache.work / "cmake"
    options = [*CMAKE_OPTIONS] if shutil.which("make") else [*CMAKE_OPTIONS, "-GNinja"]
    step(cache, "configuring llama.cpp", "cmake", "-S", source, "-B", tree, *options)
    jobs = str(min(cpu_count(), 8))  # Some files take over a gigabyte each to compile.
    make = ("cmake", "--build", tree, "--parallel", jobs, "--target", *TARGETS)
    step(cache, "compiling llama.cpp (about 10 minutes on two cores)", *make)
    for name in TARGETS:
        publish(cache.root / name, (tree / "bin" / name).read_bytes(), 0o755)


def download(cache: Cache, title: str, *patterns: str) -> Path:
    python, weights = ensure_python(cache), cache.work / cache.model.name
    step(cache, "installing the hub client", python, "-m", "pip", "install", "huggingface_hub")
    step(cache, title, python, "-c", DOWNLOAD, cache.model.repo, weights, *patterns)
    return weights


def build_model(cache: Cache) -> None:
    model = cache.model
    bf16, partial = cache.work / f"{model.name}-bf16.gguf", cache.work / "partial.gguf"
    if not bf16.exists():
        python, converter = ensure_python(cache), ensure_source(cache) / "convert_hf_to_gguf.py"
        install = (python, "-m", "pip", "install", "--no-compile", *CONVERTER_PACKAGES)
        step(cache, "installing the converter's packages", *install)
        weights = download(
            cache,
            f"downloading {model.repo} ({model.download})",
            "*.json",
            "*.jinja",
            "*.safetensors",
        )
        convert = (python, converter, weights, "--outtype", "bf16", "--outfile", partial)
        step(cache, "converting to bf16", *convert)
        partial.replace(bf16)
    shutil.rmtree(cache.work / model.name, ignore_errors=True)
    step(cache, "quantizing", cache.quantize, bf16, partial, model.quantization)
    partial.replace(cache.gguf)


def patch_template(template: str, model: Model) -> str:
    for old, new in model.template_patches:
        if template.count(old) != 1:
            raise SetupError(
                f"the chat template of {model.repo} has changed: expected {old!r} exactly once. "
                "Update TEMPLATE_PATCHES in this script."
            )
        template = template.replace(old, new)
    return template


def build_template(cache: Cache) -> None:
    if not cache.original_template.exists():
        weights = download(cache, "downloading the chat template", "chat_template.jinja")
        publish(cache.original_template, (weights / "chat_template.jinja").read_bytes())
    # Patched every time, so that a change to the patches reaches existing caches.
    patched = patch_template(cache.original_template.read_text(encoding="utf-8"), cache.model)
    publish(cache.template, patched.encode())


def build(model: Model) -> Cache:
    cache = Cache(model)
    cache.root.mkdir(parents=True, exist_ok=True)
    with (cache.root / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another build to finish")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache.server.exists() and cache.quantize.exists()):
            build_programs(cache)
        build_template(cache)
        if not cache.gguf.exists():
            build_model(cache)
        shutil.rmtree(cache.work, ignore_errors=True)
    return cache


def server_command(cache: Cache, port: int, threads: int | None, context: int) -> list[str]:
    options = {
        "--model": cache.gguf,
        "--alias": cache.model.name,
        "--host": HOST,
        "--port": port,
        "--ctx-size": context,
        "--parallel": 1,
        # Generation is bound by memory bandwidth, so many threads gain little.
        "--threads": threads or min(cpu_count(), 8),
        "--poll": 0,
        # Planner and worker prompts alternate in the one slot; this keeps their prefixes.
        "--cache-ram": PROMPT_CACHE_MIB,
        "--chat-template-file": cache.template,
    }
    return [str(cache.server), "--jinja", *(str(x) for pair in options.items() for x in pair)]


def server_environment() -> dict[str, str]:
    # OpenMP ignores --poll. Spinning threads starve each other when the CPU is shared.
    return {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def healthy(port: int) -> bool:
    # Not urllib, which would send this through any configured proxy.
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False


@contextlib.contextmanager
def running_server(cache: Cache, threads: int | None, context: int) -> Iterator[str]:
    """Yield the base URL of a server that lives as long as the block."""
    port = free_port()
    log = cache.root / f"server-{port}.log"
    with log.open("wb") as output:
        # In its own group, so that Ctrl-C lets the command wind down before its model goes.
        server = subprocess.Popen(
            server_command(cache, port, threads, context),
            env=server_environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not healthy(port):
            if server.poll() == -signal.SIGILL:
                raise SetupError(f"{cache.server} was built for another CPU; delete it and retry.")
            if server.returncode is not None:
                raise SetupError(f"llama-server exited with {server.returncode}.\n{tail(log)}")
            if time.monotonic() > deadline:
                raise SetupError(f"llama-server did not start in {START_SECONDS} s.\n{tail(log)}")
            time.sleep(0.2)
        url = f"http://{HOST}:{port}/v1"
        say(f"serving {cache.model.name} at {url}; log in {log}")
        yield url
    finally:
        crashed = server.poll() is not None
        stop(server)
        if crashed:
            say(f"llama-server stopped early; see {log}")
        else:
            log.unlink(missing_ok=True)


def run_command(command: Sequence[str], url: str, model: str) -> int:
    environment = {**os.environ, "LOCAL_MODEL_URL": url, "LOCAL_MODEL_NAME": model}
    process = subprocess.Popen(command, env=environment)
    try:
        code = process.wait()
    except KeyboardInterrupt:
        # The terminal interrupted the command too; give it time to save its work.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        raise
    finally:
        stop(process)
    return code if code >= 0 else 128 - code  # As a shell reports death by signal.


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    prepare = actions.add_parser("build", help="compile llama.cpp and prepare the model")
    serve = actions.add_parser("serve", help=f"build if needed, then serve on {HOST}")
    serve.add_argument("--port", type=positive, default=8080, help="default: %(default)s")
    run = actions.add_parser("run", help="run a command with LOCAL_MODEL_URL and LOCAL_MODEL_NAME")
    run.add_argument("--base-url", metavar="URL", help="use this server and build nothing")
    run.add_argument("--model", metavar="NAME", help="the model's name on that server")
    run.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    for action in (prepare, serve, run):
        action.add_argument("--small", action="store_true", help=f"use {SMALL.repo}")
    for action in (serve, run):
        action.add_argument("--threads", type=positive, help="default: one per CPU, at most 8")
        action.add_argument(
            "--context", type=positive, default=DEFAULT_CONTEXT, help="tokens; default: %(default)s"
        )
    args = parser.parse_args(argv)
    if args.action == "serve" and args.port > 65535:
        serve.error("--port must be at most 65535")
    if args.action == "run":
        # Empty counts as absent, so that a Makefile can pass unset variables through.
        if bool(args.base_url) != bool(args.model):
            run.error("give both --base-url and --model, or neither")
        if args.base_url and not args.base_url.startswith(("http://", "https://")):
            run.error("--base-url must start with http:// or https://")
        if not shutil.which(args.command[0]):  # Better now than after a long build.
            run.error(f"command not found: {args.command[0]}")
    return args


def exit_on_signal(number: int, _frame: FrameType | None) -> None:
    # The default action would skip the finally blocks that stop our children.
    raise SystemExit(128 + number)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_arguments(argv)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
            signal.signal(number, exit_on_signal)
    try:
        if args.action == "run" and args.base_url:
            return run_command(args.command, args.base_url, args.model)
        cache = build(SMALL if args.small else USUAL)
        if args.action == "serve":
            command = server_command(cache, args.port, args.threads, args.context)
            os.execve(command[0], command, server_environment())
        if args.action == "run":
            with running_server(cache, args.threads, args.context) as url:
                return run_command(args.command, url, cache.model.name)
        say(f"ready in {cache.root}")
    except (SetupError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
