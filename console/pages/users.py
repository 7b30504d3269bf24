"""Admins add and remove users, and create sign-in links."""

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from console import accounts
from console.permissions import require_admin
from console.secret_cookies import read_secret, redirect_with_secret
from console.view_helpers import add_errors_to_form, bind_form, build_absolute_url, paginate_rows, wrap_button_view


class UserForm(forms.Form):
    name = forms.CharField(help_text="A user name or an email address.")
    admin = forms.BooleanField(required=False, label="Admin: manages users and datasets, and sees every study")


def get_user_or_404(request: HttpRequest, pk: int) -> User:
    require_admin(request)
    return get_object_or_404(User, pk=pk)


def redirect_to_new_link(request: HttpRequest, account: User) -> HttpResponse:
    return redirect_with_secret(request, reverse("user-link", args=[account.pk]), accounts.create_link_secret(account))


@never_cache
def list_users(request: HttpRequest) -> HttpResponse:
    require_admin(request)
    form = bind_form(request, UserForm)
    if form.is_valid():
        with add_errors_to_form(form):
            return redirect_to_new_link(request, accounts.add_user(**form.cleaned_data))
    page = paginate_rows(request, User.objects.order_by("username"))
    return render(request, "console/users.html", {"form": form, "page": page})


@never_cache
@require_http_methods(["GET", "POST"])
def create_or_show_link(request: HttpRequest, pk: int) -> HttpResponse:
    account = get_user_or_404(request, pk)
    if request.method == "POST":
        return redirect_to_new_link(request, account)
    secret = read_secret(request)
    if accounts.get_link_user(secret) != account:
        messages.info(request, f"The link for {account} is no longer shown. Choose “Sign-in link” for another.")
        return redirect("users")
    url = build_absolute_url(request, accounts.build_sign_in_path(secret))
    return render(request, "console/user_link.html", {"account": account, "url": url})


@wrap_button_view
def set_role(request: HttpRequest, pk: int) -> None:
    accounts.set_admin(get_user_or_404(request, pk), request.POST.get("admin") == "True")


@wrap_button_view
def remove_user(request: HttpRequest, pk: int) -> str:
    accounts.remove_user(get_user_or_404(request, pk))
    return "The user is removed. Their studies and every answer are kept."


urlpatterns = [
    path("users", list_users, name="users"),
    path("users/<int:pk>/link", create_or_show_link, name="user-link"),
    path("users/<int:pk>/role", set_role, name="user-role"),
    path("users/<int:pk>/remove", remove_user, name="user-remove"),
]
