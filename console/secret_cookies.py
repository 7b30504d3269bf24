"""Carry a new token or sign-in link across a redirect, so that reloading its page does not create another.

The server stores only hashes, so the secret is in a cookie that is valid for one URL and one session.
"""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

COOKIE_NAME = "new_secret"
MAX_AGE_SECONDS = 600


def redirect_with_secret(request: HttpRequest, path: str, secret: str) -> HttpResponse:
    response = redirect(path)
    response.set_signed_cookie(
        COOKIE_NAME,
        secret,
        salt=_build_salt(request, path),
        max_age=MAX_AGE_SECONDS,
        path=path,
        secure=settings.HTTPS,
        httponly=True,
        samesite="Strict",
    )
    return response


def read_secret(request: HttpRequest) -> str:
    """Return the secret that was set for `request.path`, or an empty string if it has expired."""
    salt = _build_salt(request, request.path)
    return request.get_signed_cookie(COOKIE_NAME, default="", salt=salt, max_age=MAX_AGE_SECONDS) or ""


def _build_salt(request: HttpRequest, path: str) -> str:
    return f"{request.session.session_key} {path}"
