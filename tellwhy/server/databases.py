"""Connection settings for SQLite, PostgreSQL and Redis."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import environ

from corpus.exceptions import BadInput


def build_sqlite_config(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": path,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # Without IMMEDIATE, a transaction that reads and then writes fails at once when another is writing.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            # A commit is durable when it returns, on macOS too. Deleted rows are overwritten with zeros.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; "
            "PRAGMA secure_delete=ON; PRAGMA journal_size_limit=67108864",
        },
    }


def build_postgresql_config(url: str) -> dict[str, Any]:
    if not url.startswith(("postgres://", "postgresql://")):
        raise BadInput(
            "DATABASE_URL must look like postgres://USER:PASSWORD@HOST/NAME. For SQLite, leave it unset.",
            code="invalid_database_url",
        )
    try:
        config = environ.Env.db_url_config(url)
    except ValueError:
        raise BadInput(
            "DATABASE_URL cannot be read. Percent-encode any of / ? # [ ] in its password.", code="invalid_database_url"
        ) from None
    options = {"connect_timeout": 10} | config.get("OPTIONS", {})
    return config | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True, "OPTIONS": options}


def parse_redis_url(url: str) -> str:
    """Make a `rediss://` URL verify the server's certificate, which kombu omits by default."""
    if url and not url.startswith(("redis://", "rediss://")):
        message = "REDIS_URL must look like redis://HOST:6379/0. To run jobs without workers, leave it unset."
        raise BadInput(message, code="invalid_redis_url")
    query = urlsplit(url).query
    if url.startswith("rediss://") and "ssl_cert_reqs" not in parse_qs(query):
        return f"{url}{'&' if query else '?'}ssl_cert_reqs=required"
    return url
