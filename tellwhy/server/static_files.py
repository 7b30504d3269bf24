"""Compress text responses, and version the static URL so that browsers can cache its files indefinitely."""

from collections.abc import Iterable
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.middleware.gzip import GZipMiddleware

# Not CSV: on a local network, compressing a large table takes longer than sending it.
COMPRESSED_CONTENT_TYPES = ("text/html", "text/css", "text/javascript", "application/json", "image/svg")


def compute_static_version(packages: Iterable[str]) -> str:
    """One version for all files, so that scripts can import each other by relative names."""
    directories = [Path(spec.origin).with_name("static") for spec in map(find_spec, packages) if spec and spec.origin]
    files = sorted(path for directory in directories for path in directory.rglob("*.*"))
    signatures = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return sha256(repr(signatures).encode()).hexdigest()[:10]


class TextGZipMiddleware(GZipMiddleware):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        has_full_body = response.status_code in (200, 201) and request.method != "HEAD"
        if has_full_body and response.get("Content-Type", "").startswith(COMPRESSED_CONTENT_TYPES):
            return super().process_response(request, response)
        return response
