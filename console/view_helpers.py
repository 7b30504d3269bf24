"""Helpers for page views: query parameters, pagination, redirects, forms and downloads."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.http import content_disposition_header, url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from corpus.exceptions import BadInput

View = Callable[..., HttpResponseBase]


def get_query_parameter(request: HttpRequest, name: str) -> str:
    """Strip NUL, which PostgreSQL rejects in a query."""
    return request.GET.get(name, "").replace("\0", "")


def paginate_rows(request: HttpRequest, rows: Any, page_size: int = 50) -> Page:
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


def build_absolute_url(request: HttpRequest, path: str) -> str:
    return (settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}") + path


def get_safe_redirect_url(request: HttpRequest, url: str | None) -> str | None:
    """Return `url` if it points to this server, else None."""
    hosts = {request.get_host(), urlsplit(build_absolute_url(request, "")).netloc}
    return url if url_has_allowed_host_and_scheme(url, hosts) else None


def redirect_to_referer(request: HttpRequest) -> HttpResponse:
    return redirect(get_safe_redirect_url(request, request.headers.get("Referer")) or "home")


def wrap_button_view(view: Callable[..., HttpResponseBase | str | None]) -> View:
    """Make a POST-only view that redirects to the referer, and shows the returned string or the BadInput as a message.

    A view that returns a response is not redirected.
    """

    @require_POST
    @wraps(view)
    def wrapper(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            if any("\0" in value for _, values in request.POST.lists() for value in values):
                raise BadInput("Null characters are not allowed.", code="null_character")
            result = view(request, **arguments)
        except BadInput as error:
            messages.error(request, str(error))
            return redirect_to_referer(request)
        if isinstance(result, HttpResponseBase):
            return result
        if result:
            messages.success(request, result)
        return redirect_to_referer(request)

    return wrapper


@contextmanager
def add_errors_to_form(form: forms.BaseForm) -> Iterator[None]:
    """Convert BadInput to non-field errors, so that the form keeps its values."""
    try:
        yield
    except BadInput as error:
        for message in str(error).splitlines():
            form.add_error(None, message)


def mark_as_attachment[R: HttpResponseBase](response: R, name: str) -> R:
    """A download loads no new page, so a cookie tells the current page to hide its progress bar."""
    response["Content-Disposition"] = content_disposition_header(True, re.sub(r'[\\/:*?"<>|]', "-", name)) or ""
    response.set_cookie("downloaded", "1", max_age=10, secure=settings.HTTPS, samesite="Lax")
    return response


def bind_form[F: forms.BaseForm](request: HttpRequest, form_class: type[F], **arguments: Any) -> F:
    request_data: dict[str, Any] = {"data": request.POST, "files": request.FILES} if request.method == "POST" else {}
    return form_class(**request_data, **arguments)
