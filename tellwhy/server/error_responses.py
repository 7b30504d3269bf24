"""Error responses with advice: JSON under /api/, and an HTML page elsewhere."""

import errno
import logging
from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from corpus.exceptions import BadInput

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def build_error_response(request: HttpRequest, status: int, title: str, advice: str) -> HttpResponse:
    """Rendered without the request context, so that it needs neither a session nor the database."""
    if _is_api_request(request):
        response: HttpResponse = JsonResponse({"detail": f"{title}. {advice}"}, status=status)
    else:
        response = HttpResponse(render_to_string("error.html", {"title": title, "advice": advice}), status=status)
    response["Cache-Control"] = "no-store"
    return response


def _build_disallowed_host_response(request: HttpRequest) -> HttpResponse:
    request_origin = f"{request.scheme}://{request.headers.get('Host', 'ADDRESS')}"
    if settings.PUBLIC_URL:
        advice = f"Please open {settings.PUBLIC_URL} instead. If {request_origin} is right, set TELLWHY_URL to it"
    else:
        advice = f"If you run this server, set TELLWHY_URL={request_origin} (or https, if your browser shows that)"
    return build_error_response(
        request, 400, "Tellwhy is not set up for this address", f"{advice} and start Tellwhy again."
    )


def render_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    origin = request.headers.get("Origin", "null")
    request_origin = f"{request.scheme}://{request.get_host()}"
    server_origin = settings.PUBLIC_URL or request_origin
    if origin in ("null", server_origin, request_origin):
        return build_error_response(
            request, 403, "This form has expired", "Go back, reload the page and send it again, with cookies on."
        )
    # The cause is an unconfigured proxy or a cross-site request, so the advice must not propose `origin` as the URL.
    advice = (
        f"Nothing was changed. The form came from {origin}, but this server's address is {server_origin}. "
        "If you run it behind a proxy, set TELLWHY_URL to the address in your browser's bar and start it again."
    )
    return build_error_response(request, 403, "This form came from another address", advice)


class ErrorResponseMiddleware:
    def __init__(self, get_response: View) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        try:
            request.get_host()
        except DisallowedHost:
            return _build_disallowed_host_response(request)
        response = self.get_response(request)
        if response.status_code >= 400 and _is_api_request(request) and "html" in response.get("Content-Type", "html"):
            response.content = JsonResponse({"detail": f"{response.reason_phrase}."}).content
            response["Content-Type"], response["Content-Length"] = "application/json", len(response.content)
        elif response.status_code == 405 and not response.content:
            advice = "Nothing was changed. Go back to the page that you came from, and use its buttons."
            error_page = build_error_response(request, 405, "This address cannot be opened this way", advice)
            response.content, response["Content-Length"] = error_page.content, len(error_page.content)
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, RequestDataTooBig):
            limit = f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 1e6:.1f} MB"
            return build_error_response(
                request, 413, "This request is too large", f"Apart from files, the limit is {limit}."
            )
        if isinstance(error, BadInput) and "report_interrupted" in error.codes:
            return build_error_response(request, 503, "The results are changing", str(error))
        if isinstance(error, RecursionError) and request.content_type == "application/json":
            return build_error_response(request, 400, "This request cannot be read", "Its JSON is nested too deeply.")
        if isinstance(error, OperationalError | InterfaceError) or getattr(error, "errno", None) in DISK_FULL_ERRNOS:
            logger.error("Storage failed at %s: %s", request.path, error)
            response = build_error_response(
                request,
                503,
                "The server cannot store anything just now",
                "Its database is unreachable or its disk is full. Please try again in a moment.",
            )
            response["Retry-After"] = 5
            return response
        return None
