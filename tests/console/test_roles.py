"""Every URL of the project, with every method and every role. A new URL is held to the rule that its path implies."""

import re
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from annotation.models import Study
from annotation.services import sharing, study_jobs
from annotation.services.enrollment import allocate_offline_slots
from console.accounts import set_admin
from corpus import uploads
from corpus.models import Dataset
from corpus.services import submit_delete_job
from jobs.queue import cancel_job
from tests.console.clients import SignedInClient, build_upload
from tests.studies import AnnotatorClient, create_draft_study, create_open_study

OUTSIDERS, RESEARCHERS = ["nobody", "annotator"], ["stranger", "colleague", "owner"]
PUBLIC = r"healthz|sign-in.*|sign-out|join/.*|resume|api/(join/.*|session|step|answer|withdraw)"
# The first rule that matches "METHOD path" names the least role that is allowed.
RULES = {
    r"\w+ api/v1/users/me": "stranger",
    r"\w+ ((api/v1/)?users.*|datasets/upload.*|datasets/\d+/(settings|delete))": "admin",
    r"(POST|PATCH|DELETE) (api/v1/datasets.*|datasets/\d+/explanations.*)": "admin",
    r"DELETE api/v1/studies/\d+|\w+ (api/v1/)?studies/\d+/(share|sharing|delete)": "owner",
    r"\w+ (api/v1/)?(studies|jobs)/\d+.*": "colleague",
    r".*": "stranger",
}


def iter_routes(patterns, prefix=""):
    for entry in patterns:
        regex = prefix + entry.pattern.regex.pattern.lstrip("^")
        yield from (
            iter_routes(entry.url_patterns, regex) if hasattr(entry, "url_patterns") else [(regex, entry.callback)]
        )


@pytest.fixture
def scenario(admin):
    clients = {name: SignedInClient(name) for name in RESEARCHERS} | {"admin": admin}
    study = create_open_study(["none", "template"], name="secret study")
    Study.objects.update(owner=clients["owner"].user)
    study.shared_with.add(clients["colleague"].user)
    allocate_offline_slots(study, 1)
    annotator = AnnotatorClient(study.code)
    clients |= {"nobody": Client(), "annotator": Client(headers={"Authorization": f"Bearer {annotator.token}"})}
    return SimpleNamespace(clients=clients, study=study, dataset=Dataset.objects.get())


def build_url(regex, scenario):
    template = normalize(regex)[0][0]
    ids = {"studies": scenario.study, "datasets": scenario.dataset, "jobs": scenario.study.job}
    subject = ids.get(template.removeprefix("api/v1/").split("/")[0], scenario.clients["stranger"].user)
    values = {"pk": subject.pk, "number": 1, "position": 0, "code": scenario.study.code, "secret": "x", "kind": "json"}
    values |= {"name": "report.json", "suffix": ".json", "set_id": scenario.dataset.explanation_sets.first().pk}
    if "%(key)s" in template:
        upload = uploads.store_upload(build_upload("data.jsonl", "{}"))
        values |= {"key": upload.parent.name, "name": upload.name}
    return template % values


def get_access_result(client, method, url):
    with transaction.atomic():
        # The power page checks permissions before its form, and an invalid value skips its simulation.
        response = client.generic(method, f"/{url}" + "?difference=wrong" * url.endswith("/power"))
        transaction.set_rollback(True)
    assert response.status_code < 500
    if response.status_code == 405:
        return None
    to_sign_in = response.status_code == 302 and response.url.startswith("/sign-in?")
    return "refused" if to_sign_in or response.status_code in (401, 403, 404) else "allowed"


def test_every_url_with_every_role(scenario):
    order, violations, allowed_routes = [*OUTSIDERS, *RESEARCHERS, "admin"], [], set()
    for regex, view in iter_routes(get_resolver().url_patterns):
        if re.fullmatch(PUBLIC, url := build_url(regex, scenario)):
            continue
        for method in [name.upper() for name in list(getattr(view, "actions", ["get", "post"])) if name != "head"]:
            for role in order:
                client = scenario.clients[role]
                minimum_role = next(role for rule, role in RULES.items() if re.fullmatch(rule, f"{method} {url}"))
                expected = "allowed" if order.index(role) >= order.index(minimum_role) else "refused"
                by_token = hasattr(view, "actions") and role not in OUTSIDERS
                if (actual := get_access_result(client.api_client if by_token else client, method, url)) not in (
                    expected,
                    None,
                ):
                    violations.append(f"{method} /{url}: {role} was {actual}")
                allowed_routes.add(regex if actual == "allowed" else None)
        assert regex in allowed_routes, "no role was allowed"
    assert not violations, "\n".join(violations)
    assert len(allowed_routes) > 90


@pytest.mark.parametrize("url", ["/", "/jobs", "/api/v1/studies", "/api/v1/jobs"])
def test_lists_contain_only_visible_objects(scenario, url):
    roles_with_access = {
        role for role in [*RESEARCHERS, "admin"] if "secret study" in scenario.clients[role].get(url).text
    }
    assert roles_with_access == {"colleague", "owner", "admin"}


def test_study_without_owner_is_visible_to_admins_only(admin, researcher):
    url = f"/studies/{create_open_study().pk}"
    assert (admin.get(url).status_code, researcher.get(url).status_code) == (200, 404)


def test_api_session_requires_csrf_token(admin):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin.user)
    assert client.post("/api/v1/users", {"name": "x"}, "application/json").status_code == 403
    assert client.post("/users", {"name": "x"}).status_code == 403


def test_job_cannot_be_retried_after_permission_is_revoked(admin, researcher):
    study, former_admin = create_draft_study(), SignedInClient("former", admin=True)
    sharing.share_study(study, ["researcher"])
    jobs = {
        researcher: study_jobs.request_state_change(study, "open", researcher.user),
        former_admin: submit_delete_job(Dataset.objects.get(), former_admin.user),
    }
    for job in jobs.values():
        cancel_job(job)
    sharing.share_study(study, [])
    set_admin(former_admin.user, False)
    assert [client.post(f"/jobs/{job.pk}/retry").status_code for client, job in jobs.items()] == [404, 404]
