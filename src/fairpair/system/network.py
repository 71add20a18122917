"""Free ports, and the environment's proxy and certificates. No proxy is ever used for loopback."""

import ipaddress
import os
import secrets
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from urllib import request
from urllib.parse import urlsplit

from fairpair.system.errors import BadInput

# As `mounts`, this keeps an httpx client's loopback requests away from any proxy.
DIRECT = dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]", "all://0.0.0.0"))
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
# Below the ports of outgoing connections, one of which could take it before a program starts.
_PORTS = range(20_000, 32_000)


@contextmanager
def free_port() -> Iterator[int]:
    """Give a port that is free now, and that no process of fairpair gives out in the block."""
    # The promise is a UDP port that stands for it, which the system frees however we end.
    with socket.socket(type=socket.SOCK_DGRAM) as promise:
        while True:
            port = secrets.choice(_PORTS)
            with suppress(OSError), socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
                promise.bind(("127.0.0.1", port + len(_PORTS)))
                break
        yield port


def address_of(url: str) -> tuple[str, int]:
    """Return a URL's host and port."""
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    """Whether a host is this machine."""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def proxy_for(url: str) -> str | None:
    """Return the HTTP proxy that the environment names for a URL, if any."""
    parts = urlsplit(url)
    if is_loopback(host := parts.hostname or ""):
        return None
    proxies = request.getproxies_environment()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    named = host + (f":{parts.port}" if parts.port else "")
    if not proxy or request.proxy_bypass_environment(named, proxies):  # type: ignore[attr-defined]
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    return proxy if proxy.startswith("http") else None


def certificates() -> ssl.SSLContext:
    """Return the usual trusted certificates, and those that the environment names."""
    return _certificates(tuple((name, os.environ.get(name, "")) for name in _BUNDLES))


@lru_cache(maxsize=1)  # Reading them costs as much as a short episode.
def _certificates(bundles: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    for name, path in bundles:
        try:
            if path:
                folder = os.path.isdir(path)  # noqa: PTH112
                context.load_verify_locations(None if folder else path, path if folder else None)
        except OSError as error:
            raise BadInput(
                f"{name}: cannot read certificates from {path}: {error}. Mend it, or unset it."
            ) from None
    return context
