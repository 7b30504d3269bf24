"""Read the client's address and scheme from the headers that one or more reverse proxies add."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from corpus.exceptions import BadInput

type Network = IPv4Network | IPv6Network

PRIVATE_NETWORKS = "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 ::1 fc00::/7"


def parse_trusted_proxies(setting: str) -> list[Network]:
    try:
        return [ip_network(entry, strict=False) for entry in (setting or PRIVATE_NETWORKS).replace(",", " ").split()]
    except ValueError as error:
        message = f"TELLWHY_TRUSTED_PROXIES must list addresses or networks, such as 10.0.0.0/8: {error}."
        raise BadInput(message, code="invalid_trusted_proxies") from None


def find_client_address(forwarded_for: str, trusted_proxies: Sequence[Network]) -> str | None:
    """The last address that is not a proxy's. Earlier entries come from the client, who can forge them."""
    client_address = None
    for entry in reversed(forwarded_for.split(",")):
        try:
            address = ip_address(_strip_port(entry.strip()))
        except ValueError:
            break
        address = getattr(address, "ipv4_mapped", None) or address
        client_address = str(address)
        if not any(address in network for network in trusted_proxies):
            break
    return client_address


def _strip_port(entry: str) -> str:
    if entry.startswith("["):
        return entry[1:].partition("]")[0]
    return entry.partition(":")[0] if entry.count(":") == 1 else entry


def trust_proxy_headers(application: WSGIApplication, trusted_proxies: Sequence[Network]) -> WSGIApplication:
    """Waitress's own support needs a fixed number of proxies, and rejects a list in X-Forwarded-Proto."""

    def middleware(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if address := find_client_address(environ.get("HTTP_X_FORWARDED_FOR", ""), trusted_proxies):
            environ["REMOTE_ADDR"] = address
        client_scheme = environ.get("HTTP_X_FORWARDED_PROTO", "").partition(",")[0].strip().lower()
        if client_scheme in ("http", "https"):
            environ["wsgi.url_scheme"] = client_scheme
        return application(environ, start_response)

    return middleware
