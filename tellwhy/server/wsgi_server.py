"""The web server, which also starts the job supervisor."""

import errno
import gc
import socket
import sys
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

import click
import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver
from waitress.channel import HTTPChannel
from waitress.task import WSGITask

from corpus.exceptions import BadInput
from corpus.io.text_files import MAX_FILE_BYTES
from jobs.runner import start_job_supervisor
from tellwhy.server.erasure import erase_residual_copies
from tellwhy.server.proxies import trust_proxy_headers
from tellwhy.server.public_url import LOOPBACK_HOSTS, format_url_host, resolve_listen_address

DEFAULT_URL = "http://127.0.0.1:8000"
MAX_CONNECTIONS = 4000  # A browser keeps several open, and a lecture hall has hundreds of browsers.
MAX_KEEP_ALIVE_CONNECTIONS = 64
THREAD_COUNT = 8


class KeepAliveLimitingTask(WSGITask):
    def build_response_header(self) -> bytes:
        # Waitress polls every open connection several times per request, so keep-alive is disabled under load.
        if len(self.channel.server.active_channels) > MAX_KEEP_ALIVE_CONNECTIONS:
            self.set_close_on_finish()
        return super().build_response_header()


class BlockingWriteChannel(HTTPChannel):
    task_class = KeepAliveLimitingTask

    def handle_write(self) -> None:
        # Without the lock, the main loop busy-waits and holds the GIL while a request thread is sending.
        with self.outbuf_lock:
            super().handle_write()


def get_base_url() -> str:
    """The origin of printed links: TELLWHY_URL, else the address at which this installation was last address_path."""
    address_path = settings.HOME / "address"
    return settings.PUBLIC_URL or (address_path.exists() and address_path.read_text()) or DEFAULT_URL


def run_server(host: str, port: int, on_ready: Callable[[], None]) -> None:
    host, port = resolve_listen_address(
        settings.PUBLIC_URL, _get_explicit_option("host", host), _get_explicit_option("port", port)
    )
    listener = _create_listener(host, port)
    _announce_address(host, listener.getsockname()[1])
    application: WSGIApplication = get_wsgi_application()
    if _is_behind_proxy(host):
        application = trust_proxy_headers(application, settings.TRUSTED_PROXIES)
    server = waitress.create_server(
        application,
        sockets=[listener],
        threads=THREAD_COUNT,
        connection_limit=_raise_connection_limit(),
        channel_timeout=30,
        asyncore_use_poll=True,
        recv_bytes=2**18,
        max_request_body_size=MAX_FILE_BYTES + 10**7,
        clear_untrusted_proxy_headers=not _is_behind_proxy(host),
        url_scheme="https" if settings.HTTPS else "http",
    )
    server.channel_class = BlockingWriteChannel
    get_resolver().check()  # Imports every view, so that a broken installation fails now and not in a request.
    gc.freeze()  # Exclude long-lived objects from garbage collection, to shorten its pauses.
    gc.set_threshold(5000)  # Requests create reference cycles; the commands' threshold would cause 0.1 s pauses.
    # A request releases the GIL at each query, and waits this long to regain it from a CPU-bound thread.
    sys.setswitchinterval(0.0005)
    erase_residual_copies()
    start_job_supervisor()
    on_ready()
    server.run()


def _get_explicit_option(option: str, value: Any) -> Any:
    """None for an option of the command that was left at its default."""
    context = click.get_current_context(silent=True)
    return None if context and context.get_parameter_source(option) is click.core.ParameterSource.DEFAULT else value


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BadInput(
                f"Port {port} is taken, perhaps by another Tellwhy. Stop that program, or choose another with --port.",
                code="port_in_use",
            ) from None
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.", code="listen_failed"
        ) from None


def _announce_address(host: str, port: int) -> None:
    is_wildcard = host in ("0.0.0.0", "::")
    url_host = format_url_host({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host))
    settings.ALLOWED_HOSTS.append(url_host)
    local_url = f"http://{url_host}:{port}"
    if not settings.PUBLIC_URL:
        if get_base_url() != local_url:
            (settings.HOME / "address").write_text(local_url)
        if is_wildcard:
            click.echo(f"To let other machines in, set TELLWHY_URL to this one's: http://ADDRESS:{port}", err=True)
    elif not (settings.PUBLIC_URL.startswith("http:") and settings.PUBLIC_URL.endswith(f":{port}")):
        click.echo(f"Listening at {local_url}. A proxy must pass {settings.PUBLIC_URL} on to it.", err=True)


def _is_behind_proxy(host: str) -> bool:
    """With an https URL or a loopback listener, all requests come through a proxy, so its headers are trusted."""
    return bool(settings.PUBLIC_URL) and (settings.HTTPS or host in LOOPBACK_HOSTS)


def _raise_connection_limit() -> int:
    if sys.platform == "win32":
        return 500  # Its `select` takes 512.
    import resource  # noqa: PLC0415  # Does not exist on Windows.

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    file_limit = 2 * MAX_CONNECTIONS if hard_limit == resource.RLIM_INFINITY else min(2 * MAX_CONNECTIONS, hard_limit)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, file_limit), hard_limit))
    return file_limit // 2
