"""Addresses, proxies and settings, on the real server."""

import socket
import stat
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx
import pytest
from kombu import Connection
from redis import RedisError

from tellwhy.server.databases import parse_redis_url
from tellwhy.server.proxies import find_client_address, parse_trusted_proxies
from tellwhy.server.public_url import parse_public_url, resolve_listen_address
from tests import prerequisites
from tests.assertions import assert_bad_input
from tests.processes import find_free_port, is_healthy, wait_until


@pytest.mark.parametrize(
    ("setting", "url"),
    [
        ("", ""),
        (" HTTPS://Study.Example.org:443/ ", "https://study.example.org"),
        ("http://192.168.1.20:8000", "http://192.168.1.20:8000"),
        ("http://[fd00::2]:80", "http://[fd00::2]"),
    ],
)
def test_parse_public_url_normalizes_origin(setting, url):
    assert parse_public_url(setting) == url


@pytest.mark.parametrize(
    "setting", ["example.org", "ftp://a.org", "https://a.org/study", "http://a:99999", "http://u@a", "http://"]
)
def test_parse_public_url_rejects_invalid_url(setting):
    with assert_bad_input("invalid_public_url"):
        parse_public_url(setting)


@pytest.mark.parametrize(
    ("url", "host", "port", "expected"),
    [
        ("", None, None, ("127.0.0.1", 8000)),
        ("", None, 0, ("127.0.0.1", 0)),
        ("http://192.168.1.20:8123", None, None, ("0.0.0.0", 8123)),
        ("http://192.168.1.20:8123", "192.168.1.20", None, ("192.168.1.20", 8123)),
        ("http://192.168.1.20:8123", None, 9000, ("127.0.0.1", 9000)),
        ("http://localhost:8123", None, None, ("localhost", 8123)),
        ("http://lab.example.org", None, None, ("127.0.0.1", 8000)),
        ("https://lab.example.org:8443", None, None, ("127.0.0.1", 8000)),
    ],
)
def test_resolve_listen_address_exposes_only_http_url_with_port(url, host, port, expected):
    assert resolve_listen_address(url, host, port) == expected


def test_serve_needs_only_public_url(seeded_installation, seed_data):
    seeded_installation.env["TELLWHY_URL"] = seeded_installation.url
    seeded_installation.start("serve")
    wait_until(lambda: is_healthy(seeded_installation.url))

    assert httpx.get(f"{seeded_installation.url}/join/{seed_data.code}").status_code == 200
    assert {
        stat.S_IMODE((seeded_installation.home / name).stat().st_mode) for name in ("secret-key", "tellwhy.sqlite3")
    } == {0o600}


def test_keep_alive_is_disabled_under_load(tellwhy):
    tellwhy.serve()
    with ExitStack() as stack:
        browsers = [stack.enter_context(closing(HTTPConnection("127.0.0.1", tellwhy.port))) for _ in range(80)]
        closed = [browser.request("GET", "/healthz") or browser.getresponse().will_close for browser in browsers]

    assert (any(closed[:50]), all(closed[70:])) == (False, True)


def test_errors_name_port_in_use_and_invalid_settings(seeded_installation):
    with socket.create_server(("127.0.0.1", seeded_installation.port)):
        assert (
            f"Port {seeded_installation.port} is taken"
            in seeded_installation("serve", "--port", seeded_installation.port, ok=False).stderr
        )
    invalid_settings = [
        ("TELLWHY_URL", "study.example.org"),
        ("REDIS_URL", "localhost"),
        ("DATABASE_URL", "mysql://127.0.0.1/tellwhy"),
        ("DATABASE_URL", "postgres://me:hush#hush@127.0.0.1/tellwhy"),
        ("DATABASE_URL", f"postgres://me:hush@127.0.0.1:{find_free_port()}/tellwhy"),
    ]
    valid_environment = seeded_installation.env
    for name, value in invalid_settings:
        seeded_installation.env = valid_environment | {name: value}
        stderr = seeded_installation("study", "status", ok=False).stderr
        assert name in stderr and "hush" not in stderr


def test_https_deployment_check_passes_behind_plain_proxy(seeded_installation):
    seeded_installation.env["TELLWHY_URL"] = "https://study.example.org"
    check = [sys.executable, prerequisites.ROOT / "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    result = subprocess.run(check, env=seeded_installation.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seeded_installation.serve()

    with httpx.Client(
        base_url=seeded_installation.url
    ) as proxy:  # Like nginx by default, it passes on neither host nor scheme.
        form = proxy.get("/sign-in")
        token = form.cookies["csrftoken"]

        def attempt_login(address):
            headers = {
                "Origin": "https://study.example.org",
                "Cookie": f"csrftoken={token}",
                "X-Forwarded-For": f"{address}, 172.18.0.1",  # Two proxies.
                "X-Forwarded-Proto": "https, http",
            }
            return proxy.post("/sign-in", data={"csrfmiddlewaretoken": token, "username": "ada"}, headers=headers)

        # A visitor can add addresses before their own, but only proxies write those after it.
        assert [attempt_login(f"10.0.0.{n}, 192.0.2.1").status_code for n in range(11)] == [200] * 10 + [429]
        assert attempt_login("192.0.2.2").status_code == 200
        plain = proxy.get("/sign-in", headers={"X-Forwarded-Proto": "http"})

    assert "Secure" in form.headers["Set-Cookie"] and "max-age" in form.headers["Strict-Transport-Security"]
    assert (plain.status_code, plain.headers["Location"]) == (301, "https://study.example.org/sign-in")
    assert "A proxy must pass https://study.example.org" in seeded_installation.log.read_text()
    assert not [
        path
        for path in [seeded_installation.log, *seeded_installation.home.rglob("*.*")]
        if b"192.0.2." in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("forwarded_for", "setting", "expected"),
    [
        ("192.0.2.1", "", "192.0.2.1"),
        ("198.51.100.9, 192.0.2.1:5000, 172.18.0.1, 127.0.0.1", "", "192.0.2.1"),
        ("[2001:db8::1]:443, ::ffff:10.0.0.1", "", "2001:db8::1"),
        ("10.1.2.3, 172.18.0.1", "", "10.1.2.3"),
        ("192.0.2.1, 203.0.113.7", "203.0.113.0/24", "192.0.2.1"),
        ("192.0.2.1, 10.1.2.3", "127.0.0.1", "10.1.2.3"),
        ("unknown", "", None),
    ],
)
def test_client_address_is_last_entry_that_is_no_proxy(forwarded_for, setting, expected):
    assert find_client_address(forwarded_for, parse_trusted_proxies(setting)) == expected


@pytest.mark.integration
def test_rediss_verifies_certificate(tmp_path):
    key_path, certificate_path, port = tmp_path / "key.pem", tmp_path / "certificate.pem", find_free_port()
    create = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        [prerequisites.require_program("openssl"), *create, "-keyout", key_path, "-out", certificate_path], check=True
    )
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no".split()
    files = ["--tls-cert-file", certificate_path, "--tls-key-file", key_path]
    process = subprocess.Popen([prerequisites.require_program("redis-server"), *options, *files], cwd=tmp_path)

    def connect_broker(query):
        try:
            with Connection(parse_redis_url(f"rediss://127.0.0.1:{port}/0{query}")) as broker:
                return broker.channel().client.ping()
        except RedisError as error:
            return str(error)

    try:
        wait_until(lambda: connect_broker(f"?ssl_ca_certs={certificate_path}") is True, 20)
        assert "CERTIFICATE_VERIFY_FAILED" in connect_broker("")
    finally:
        process.kill()
        process.wait()
