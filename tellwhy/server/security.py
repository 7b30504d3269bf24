"""Rate limits for logins and joins, and redaction of secrets in logs."""

import logging
import re
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from ipaddress import ip_address

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from tellwhy.server.error_responses import View, build_error_response

SECRET_PATTERN = re.compile(r"[0-9a-f]{32,}")  # Join codes, invitations, annotators' and users' tokens, sign-in links.

WINDOW_SECONDS = 600
MAX_JOINS_PER_ADDRESS = 1000
MAX_LOGIN_FAILURES_PER_ADDRESS = 100
MAX_LOGIN_FAILURES_PER_USER = 100
MAX_LOGIN_FAILURES_PER_USER_AND_ADDRESS = 10


class RateLimitMiddleware:
    """Fixed-window counters, kept in memory so that no IP address is written to disk."""

    def __init__(self, get_response: View, clock: Callable[[], float] = time.monotonic) -> None:
        self.get_response, self.clock = get_response, clock
        self.counts: Counter[tuple] = Counter()
        self.window_end = 0.0
        self.lock = threading.Lock()

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.method != "POST":
            return self.get_response(request)
        if request.path.startswith("/api/join/"):
            if not self.acquire_attempt({("join", _get_network_prefix(request)): MAX_JOINS_PER_ADDRESS}):
                return self.build_rate_limit_response(request, "Too many people are joining from your network")
        elif request.path == reverse("sign-in"):
            return self.limit_login(request)
        return self.get_response(request)

    def limit_login(self, request: HttpRequest) -> HttpResponse:
        """Count an attempt before verifying it, since attempts may be concurrent. A successful login is refunded."""
        network, name = _get_network_prefix(request), _get_username(request)
        limits: dict[tuple, int] = {
            ("address", network): MAX_LOGIN_FAILURES_PER_ADDRESS,
            ("name", name): MAX_LOGIN_FAILURES_PER_USER,
            ("both", name, network): MAX_LOGIN_FAILURES_PER_USER_AND_ADDRESS,
        }
        if not self.acquire_attempt(limits):
            return self.build_rate_limit_response(
                request, "Too many wrong passwords", " A sign-in link from an admin works at once."
            )
        response = self.get_response(request)
        if response.status_code == 302:
            with self.lock:
                self.counts.subtract(limits.keys())
        return response

    def acquire_attempt(self, limits: Mapping[tuple, int]) -> bool:
        with self.lock:
            if self.clock() >= self.window_end:
                self.counts.clear()
                self.window_end = self.clock() + WINDOW_SECONDS
            if allowed := all(self.counts[key] < limit for key, limit in limits.items()):
                self.counts.update(limits.keys())
            return allowed

    def build_rate_limit_response(self, request: HttpRequest, title: str, advice: str = "") -> HttpResponse:
        seconds = int(self.window_end - self.clock()) + 1
        response = build_error_response(request, 429, title, f"Please try again in {seconds // 60 + 1} min.{advice}")
        response["Retry-After"] = seconds
        return response


def _get_network_prefix(request: HttpRequest) -> bytes:
    """An IPv4 address, or the /64 prefix of an IPv6 address, since one client controls the whole prefix."""
    try:
        address = ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return b""
    return (getattr(address, "ipv4_mapped", None) or address).packed[:8]


def _get_username(request: HttpRequest) -> str:
    """Normalized as in the sign-in form, so that equivalent spellings share one counter."""
    return unicodedata.normalize("NFKC", request.POST.get("username", "").strip()[:150]).casefold()


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return SECRET_PATTERN.sub("[secret]", super().format(record))
