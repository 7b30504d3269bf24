"""Parse TELLWHY_URL, the public origin of the server, and derive the listen address from it."""

import re
from urllib.parse import urlsplit

from corpus.exceptions import BadInput

LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "::1"]
DEFAULT_PORTS = {"http": "80", "https": "443"}
URL_PATTERN = re.compile(r"(https?)://([a-z\d][a-z\d.-]*|\[[a-f\d:]+\])(?::([1-9]\d{0,4}))?/*", re.ASCII)


def parse_public_url(setting: str) -> str:
    """Normalize like a browser's Origin header: in lower case, and without the scheme's default port."""
    if not setting.strip():
        return ""
    match = URL_PATTERN.fullmatch(setting.strip().lower())
    if not match or int(match[3] or 0) > 65535:
        raise BadInput(
            f"TELLWHY_URL is {setting!r}. It must be the address that people open, with its scheme and no path, "
            "such as https://study.example.org or http://192.168.1.20:8000.",
            code="invalid_public_url",
        )
    scheme, host, port = match.groups()
    if port in (None, DEFAULT_PORTS[scheme]):
        return f"{scheme}://{host}"
    return f"{scheme}://{host}:{port}"


def resolve_listen_address(url: str, host: str | None, port: int | None) -> tuple[str, int]:
    """`host` and `port` if given, else those that an http `url` with a port implies. Any other `url` is a proxy's."""
    public = urlsplit(url)
    if public.scheme == "http" and public.hostname and public.port and port in (None, public.port):
        wildcard_host = "::" if ":" in public.hostname else "0.0.0.0"
        return host or (public.hostname if public.hostname in LOOPBACK_HOSTS else wildcard_host), public.port
    return host or "127.0.0.1", 8000 if port is None else port


def format_url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host
