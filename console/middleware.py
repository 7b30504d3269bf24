"""Send anonymous requests to the sign-in page."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseRedirect
from django.urls import reverse

from console.view_helpers import get_safe_redirect_url


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> HttpResponseRedirect:
        """A redirect cannot repeat a POST, so signing in returns to the page that holds the form."""
        if request.method != "POST":
            return super().handle_no_permission(request, view_func)
        if "X-Fetch" not in request.headers:  # Such a page shows its own notice.
            messages.warning(request, "Your sign-in had expired, so nothing was changed. Sign in and try again.")
        return redirect_to_login(get_safe_redirect_url(request, request.headers.get("Referer")) or reverse("home"))
