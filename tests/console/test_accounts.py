import re
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from django.db.models import F
from django.test import Client

from annotation.models import Answer, Study
from annotation.services.sharing import share_study
from console import accounts
from console.models import Key
from tellwhy.cli.main import main
from tests.assertions import assert_bad_input
from tests.studies import AnnotatorClient, create_draft_study, create_open_study

pytestmark = pytest.mark.django_db
PASSWORD = "a long walk home"


def is_signed_in(client):
    return client.get("/").status_code == 200


def test_sign_in_link_survives_get_and_works_once():
    link, scanner, owner, second_client = (
        accounts.create_sign_in_path(accounts.get_or_create_first_admin()),
        Client(),
        Client(),
        Client(),
    )
    assert scanner.get(link, follow=True).status_code == 200 and not is_signed_in(scanner)
    assert owner.post(link).url == "/" and is_signed_in(owner)
    assert second_client.post(link).status_code == 410 and not is_signed_in(second_client)


def test_sign_in_link_expires_and_is_stored_hashed(client):
    link = accounts.create_sign_in_path(accounts.get_or_create_first_admin())
    assert link.rsplit("/")[-1] not in str(Key.objects.values())
    Key.objects.update(created=F("created") - timedelta(days=3, seconds=1))
    assert client.post(link).status_code == 410 and not is_signed_in(client)


def test_links_and_tokens_are_not_interchangeable(client):
    user = accounts.get_or_create_first_admin()
    secret = accounts.create_sign_in_path(user).rsplit("/")[-1]
    assert client.get("/api/v1/users/me", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    assert client.post(f"/sign-in/{accounts.create_token(user)}").status_code == 410


def test_first_admin_is_new_user_without_password():
    existing_user = accounts.add_user("admin")
    admin = accounts.get_or_create_first_admin()
    assert admin.is_staff and admin != existing_user and not admin.has_usable_password()
    assert accounts.get_or_create_first_admin() == admin


def test_password_change_needs_old_password_unless_signed_in_by_link(client):
    client.post(accounts.create_sign_in_path(accounts.add_user("researcher")))
    assert "too short" in client.post("/account", {"new_password1": "short", "new_password2": "short"}).text
    client.post("/account", {"new_password1": PASSWORD, "new_password2": PASSWORD})
    client.post("/account", {"new_password1": PASSWORD + "!", "new_password2": PASSWORD + "!"})
    client.post("/sign-out")
    assert not is_signed_in(client)
    client.post("/sign-in", {"username": "researcher", "password": PASSWORD})
    assert is_signed_in(client)


def test_token_is_shown_once_and_can_be_revoked(researcher, client):
    token = re.search(r'id="token">(\w+)', researcher.press_button("/account/token").text)[1]
    header = {"Authorization": f"Bearer {token}"}
    assert client.get("/api/v1/users/me", headers=header).json()["name"] == "researcher"
    assert researcher.call_api("get", "users/me").status_code == 401  # The one that it replaced.
    assert token not in researcher.get("/account").text
    researcher.press_button("/account/token/revoke")
    assert client.get("/api/v1/users/me", headers=header).status_code == 401


def test_added_user_signs_in_by_link(admin, client):
    link = re.search(r'id="link">(\S+?)<', admin.press_button("/users", {"name": "colleague"}).text)[1]
    client.post(link)
    assert client.get("/users").status_code == 403 and is_signed_in(client)
    assert "without spaces" in admin.press_button("/users", {"name": "a colleague"}).text
    assert "already exists" in admin.press_button("/users", {"name": "colleague"}).text


def test_last_admin_cannot_be_removed(admin):
    assert "only admin" in admin.press_button(f"/users/{admin.user.pk}/role", {"admin": False}).text
    assert admin.call_api("delete", f"users/{admin.user.pk}").status_code == 400
    assert list(accounts.get_admins()) == [admin.user]


def test_removing_user_keeps_studies_and_answers(admin, researcher):
    study = create_open_study()
    Study.objects.update(owner=researcher.user)
    AnnotatorClient(study.code).answer_steps(3)
    admin.press_button(f"/users/{researcher.user.pk}/remove")
    assert not is_signed_in(researcher) and researcher.call_api("get", "studies").status_code == 401
    assert Answer.objects.count() == 3 and admin.get(f"/studies/{study.pk}").status_code == 200


def test_user_commands_print_valid_links(client):
    def print_link(*arguments):
        return urlsplit(CliRunner().invoke(main, ["user", *arguments], catch_exceptions=False).stdout.strip()).path

    client.post(print_link("add", "second", "--admin"))
    assert client.get("/api/v1/users/me").json()["admin"]
    assert Client().post(print_link("link")).url == Client().post(print_link("link", "second")).url == "/"
    assert "no user named 'third'" in CliRunner().invoke(main, ["user", "link", "third"]).stderr


@pytest.mark.parametrize(
    ("referer", "expected_url"), [("http://testserver/account", "http://testserver/account"), ("//example.org/", "/")]
)
def test_sign_in_after_rejected_post_returns_to_referer(client, referer, expected_url):
    accounts.set_password(accounts.add_user("researcher"), PASSWORD)
    page = client.post("/account/token/revoke", headers={"Referer": referer}, follow=True)
    assert "nothing was changed" in page.text
    credentials = {"username": "researcher", "password": PASSWORD, "next": page.context["next"]}
    assert client.post("/sign-in", credentials).url == expected_url


def test_get_of_post_only_url_returns_error_page(researcher):
    response = researcher.get("/account/token/revoke")
    assert (response.status_code, response["Allow"]) == (405, "POST") and "Go back" in response.text


@pytest.mark.parametrize(("url", "data"), [("/account/token", {}), ("/users", {"name": "colleague"})])
def test_reload_shows_same_secret_only_in_same_session(admin, url, data):
    secret_url = admin.post(url, data).url
    secret = re.search(r"([0-9a-f]{48})</code>", admin.get(secret_url).text)[1]
    assert secret in admin.get(secret_url).text
    assert secret not in str(dict(admin.session))
    cookie = admin.cookies["new_secret"].value
    admin.post("/sign-out")
    admin.force_login(admin.user)
    admin.cookies["new_secret"] = cookie
    assert secret not in admin.get(secret_url, follow=True).text


def test_link_of_other_user_requires_confirmation(admin, researcher, client):
    link = accounts.create_sign_in_path(researcher.user)
    assert "data-submit" in client.get(link).text and "data-submit" in researcher.get(link).text
    page = admin.get(link).text
    assert "data-submit" not in page and "Switch to researcher" in page
    admin.post(link)
    assert admin.get("/api/v1/users/me").json()["name"] == "researcher"


def test_password_change_revokes_own_links_and_token(admin, researcher, client):
    link = accounts.create_sign_in_path(researcher.user)
    page = researcher.press_button("/account", {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert "token no longer works" in page.text and is_signed_in(researcher)
    assert client.post(link).status_code == 410
    assert researcher.call_api("get", "users/me").status_code == 401
    assert admin.call_api("get", "users/me").status_code == 200


def test_email_user_name_is_case_insensitive(client):
    user, study = accounts.add_user("Équipe@Example.org"), create_draft_study()
    accounts.set_password(user, PASSWORD)
    client.post("/sign-in", {"username": "équipe@example.ORG", "password": PASSWORD})
    assert is_signed_in(client) and accounts.get_user("équipe@example.org") == user
    share_study(study, ["équipe@example.org"])
    assert list(study.shared_with.all()) == [user]
    with assert_bad_input("duplicate_user"):
        accounts.add_user("ÉQUIPE@example.org")


def test_stored_names_that_differ_in_case_stay_distinct(django_user_model):
    users = [django_user_model.objects.create_user(name) for name in ("lab@example.org", "Lab@example.org")]
    assert [accounts.get_user(user.username) for user in users] == users
