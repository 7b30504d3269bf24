"""Sign in by password or by a one-time link, and manage the current account."""

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from annotation.queries.users import find_user
from console import accounts
from console.models import Key
from console.permissions import get_request_user
from console.secret_cookies import read_secret, redirect_with_secret
from console.view_helpers import bind_form, wrap_button_view


class SignInForm(AuthenticationForm):
    def clean_username(self) -> str:
        name = self.cleaned_data["username"]
        user = find_user(name)
        return user.username if user else name


@login_not_required
@csrf_exempt  # The link is itself a secret.
@never_cache
def use_sign_in_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Mail scanners fetch links, so only a POST consumes one.

    The page submits its form on load, unless the browser is signed in as another user.
    """
    if request.method == "POST" and (user := accounts.consume_sign_in_link(secret)):
        login(request, user)
        request.session["by_link"] = True
        return redirect("home")
    link_user = accounts.get_link_user(secret)
    if link_user is None and request.user.is_authenticated:
        return redirect("home")
    context = {"link_user": link_user, "is_other_user": request.user.is_authenticated and request.user != link_user}
    return render(request, "console/sign_in_link.html", context, status=200 if link_user else 410)


@never_cache
def show_account(request: HttpRequest) -> HttpResponse:
    user = get_request_user(request)
    # A sign-in link also serves as a password reset.
    requires_old_password = user.has_usable_password() and not request.session.get("by_link")
    form = bind_form(request, PasswordChangeForm if requires_old_password else SetPasswordForm, user=user)
    token = user.keys.filter(kind=Key.Kind.TOKEN).first()
    if form.is_valid():
        accounts.set_password(user, form.cleaned_data["new_password1"])
        update_session_auth_hash(request, user)
        request.session.pop("by_link", None)
        messages.success(request, "Your password is set.")
        if token:
            messages.warning(request, "Your API token no longer works. Make a new one for your scripts.")
        return redirect("account")
    form.fields["new_password1"].help_text = "At least 10 characters."
    return render(request, "console/account.html", {"form": form, "token": token})


@require_http_methods(["GET", "POST"])
@never_cache
def create_or_show_token(request: HttpRequest) -> HttpResponse:
    user = get_request_user(request)
    if request.method == "POST":
        return redirect_with_secret(request, request.path, accounts.create_token(user))
    secret = read_secret(request)
    if accounts.get_token_user(secret) != user:
        return redirect("account")
    return render(request, "console/token.html", {"secret": secret})


@wrap_button_view
def revoke_token(request: HttpRequest) -> str:
    accounts.revoke_token(get_request_user(request))
    return "Your token no longer works."


sign_in = LoginView.as_view(template_name="console/sign_in.html", authentication_form=SignInForm, next_page="home")

urlpatterns = [
    path("sign-in", sign_in, name="sign-in"),
    path("sign-in/<str:secret>", use_sign_in_link, name="sign-in-link"),
    path("sign-out", LogoutView.as_view(next_page="sign-in"), name="sign-out"),
    path("account", show_account, name="account"),
    path("account/token", create_or_show_token, name="token"),
    path("account/token/revoke", revoke_token, name="token-revoke"),
]
