from io import BytesIO
from zipfile import ZipFile

import openpyxl
import pytest

from annotation.models import Answer, Study
from annotation.queries.answer_tables import build_answer_table
from annotation.queries.payments import build_payment_table
from annotation.screens.questions import CONSENT_GIVEN
from jobs.models import Job
from jobs.queue import build_work_unit, submit_job
from jobs.registry import register_handler
from tests.console.clients import build_upload
from tests.studies import AnnotatorClient, create_draft_study, create_open_study, load_test_dataset, make_records


def reload_study(study):
    return Study.objects.get(pk=study.pk)


def test_study_transitions_from_pilot_to_closed(admin):
    url = f"/studies/{(study := create_draft_study()).pk}"
    assert "pilot annotators" in admin.press_button(f"{url}/state", {"state": "pilot"}).text
    AnnotatorClient(reload_study(study).code).answer_steps()
    assert "stop working when the study opens" in admin.get(f"{url}/recruiting").text
    assert "/exclude" not in admin.get(f"{url}/annotators").text
    assert "1 joined, 1 finished" in admin.get(url).text and "No: pilot" in admin.get(f"{url}/annotators").text
    for state in ("open", "paused", "closed"):
        page = admin.press_button(f"{url}/state", {"state": state}, referer=url)
        assert reload_study(study).state == state and (reload_study(study).join_path in page.text) == (state == "open")
    assert "can only become open" in admin.press_button(f"{url}/state", {"state": "pilot"}).text
    page = admin.press_button(f"{url}/invite", {"names": "Ann\nBo\nann"})
    assert "Invited more than once: ann." in page.text and "work only once you open it again" in page.text
    assert admin.call_api("post", f"{url[1:]}/invitations", {"names": ["Cy"]}).json()["notes"] == [
        "The study is closed, so these links work only once you open it again."
    ]


def test_preview_shows_consent_and_instructions(admin):
    questions = {"before": [{"name": "age", "text": "Age?"}]}
    url = f"/studies/{(study := create_draft_study(consent='Our *own* <b>', questions=questions)).pk}"
    before = admin.get(f"{url}/preview")
    assert "Our <em>own</em> &lt;b&gt;" in before.text and "A worked example" in before.text
    admin.press_button(f"{url}/state", {"state": "open"})
    instructions = AnnotatorClient(reload_study(study).code).answer_steps(2)[1]["html"]
    assert admin.get(f"{url}/preview").context["instructions"] == before.context["instructions"] == instructions


def test_preview_shows_every_item_in_every_condition(admin):
    url = f"/studies/{create_draft_study().pk}/preview"
    text = admin.get(url).text + admin.get(url, {"page": 2}).text
    assert (
        all(text.count(f">text{number}") >= 4 for number in range(8))
        and text.count('<div class="study" lang="en" dir="ltr"><div class="exhibit') == 32
    )


def test_invalid_items_are_listed_and_replaced(admin):
    dataset = load_test_dataset(make_records(24))
    table = "item,condition,explanation\n" + "".join(f"secret-{n},theirs,It is the plot.\n" for n in range(24))
    page = admin.press_button(
        f"/datasets/{dataset.pk}/explanations/import", {"file": build_upload("theirs.csv", table)}
    )
    assert "theirs: 24 explanations" in page.text
    study = create_draft_study(["theirs"], dataset={"sample": {"size": 4}})
    url, instance = f"/studies/{study.pk}", study.items.first().instance
    instance.explanations.all().delete()
    assert (
        f">{instance.key}<" in admin.get(url).text
        and "cannot open" in admin.press_button(f"{url}/state", {"state": "open"}).text
    )
    assert "missing from the imported table" in (text := admin.get(url).text) and "/compute" not in text
    page = admin.press_button(f"{url}/replace")
    assert "Ready to open" in page.text and "1 faulty item was replaced" in page.text


def test_exclusion_requires_reason_and_is_reversible(admin):
    study = create_open_study()
    AnnotatorClient(study.code).answer_steps()
    url = f"/studies/{study.pk}/annotators"
    assert "needs a reason" in admin.press_button(f"{url}/1/exclude", {"reason": " "}).text
    assert "&lt;b&gt;A friend" in admin.press_button(f"{url}/1/exclude", {"reason": "<b>A friend"}, referer=url).text
    assert set(build_answer_table(study)["excluded"]) == {"by the researcher: <b>A friend"}
    admin.press_button(f"{url}/1/include")
    assert set(build_answer_table(study)["excluded"]) == {""}


@pytest.mark.parametrize("use_api", [False, True])
def test_release_keeps_answers_and_withdrawal_erases_them(admin, use_api):
    url = f"studies/{(study := create_open_study()).pk}/annotators"
    for _ in range(3):
        AnnotatorClient(study.code).answer_steps(3)
    assert "Free the place of A001?" in admin.get(f"/{url}").text
    for path in (f"{url}/1/release", f"{url}/2/withdraw"):
        response = admin.call_api("post", path) if use_api else admin.press_button(f"/{path}")
        assert response.status_code == (204 if use_api else 200)
    assert [(annotator.state, annotator.answers.count()) for annotator in study.annotators.all()] == [
        ("replaced", 3),
        ("withdrawn", 0),
        ("working", 3),
    ]
    assert f"{url}/2/" not in admin.get(f"/{url}").text
    assert admin.call_api("post", f"{url}/1/release").status_code == 400


def test_invitee_names_appear_only_in_payment_table(admin):
    url = f"/studies/{(study := create_open_study(invitation_only=True)).pk}"
    admin.press_button(f"{url}/invite", {"names": "=first guest\r\n\r\nsecond guest"})
    link = admin.get(f"{url}/invitations.csv").text.splitlines()[1].split(",")[1]
    AnnotatorClient(study.code, invitation=link.partition("#invitation=")[2]).answer_steps()
    assert "A001,'=first guest" in admin.get(f"{url}/payment.csv").text
    assert "guest" not in admin.get(f"{url}/annotators").text + admin.call_api("get", f"{url[1:]}/annotators").text


def test_simulated_copy_is_marked_and_owned_by_requester(researcher):
    study = create_draft_study()
    study.shared_with.add(researcher.user)
    url = researcher.press_button(f"/studies/{study.pk}/rehearse").request["PATH_INFO"]
    for page in ("/", url, *(f"{url}/{tab}" for tab in ("preview", "recruiting", "annotators", "settings"))):
        assert '"badge warning">simulated' in researcher.get(page).text
    body = researcher.call_api("get", url[1:]).json()
    assert (body["simulated"], body["link"], body["owner"]) == (True, None, "researcher")
    assert reload_study(study).owner is None


def test_study_can_be_copied_shared_and_deleted(admin, researcher):
    url = f"/studies/{(study := create_open_study()).pk}"
    AnnotatorClient(study.code).answer_steps(2)
    admin.press_button(f"{url}/share", {"users": ["researcher"]})
    copy = researcher.press_button(f"{url}/settings", {"name": "mine"}).context["study"]
    assert (copy.state, copy.owner) == ("draft", researcher.user)
    admin.press_button(f"{url}/share")
    assert researcher.get(url).status_code == 404
    assert "/delete" not in admin.get(f"{url}/settings").text
    assert "cannot be deleted" in admin.press_button(f"{url}/delete").text
    researcher.press_button(f"/studies/{copy.pk}/delete")
    assert Study.objects.get() == study and Answer.objects.count() == 2


def test_offline_workbooks_are_allocated_and_imported(admin):
    url = f"/studies/{(study := create_open_study(['none'], annotators_per_item=2)).pk}"
    admin.press_button(f"{url}/workbooks/hand-out", {"count": 2})
    archive = ZipFile(BytesIO(admin.get(f"{url}/workbooks.zip").getvalue()))
    assert archive.namelist() == ["A001.xlsx", "A002.xlsx"]
    workbook = openpyxl.load_workbook(archive.open("A001.xlsx"))

    for _, answer, reference in workbook["Study"].iter_rows(max_col=3):
        question = str(reference.value).rsplit("/")[-1]
        answer.value = {"consent": CONSENT_GIVEN, "guess": "dog"}.get(question, answer.value)
    workbook.save(filled := BytesIO())
    files = [
        build_upload("no.xlsx", "no"),
        build_upload("A.xlsx", filled.getvalue()),
        build_upload("B.xlsx", archive.read("A002.xlsx")),
    ]
    page = admin.press_button(f"{url}/workbooks/take-in", {"files": files})
    assert "Nothing was stored from no.xlsx" in page.text and "A001: 8 new answers" in page.text
    assert "no.xlsx is not an annotator" in page.text and "B.xlsx is the blank workbook of A002" in page.text
    assert build_payment_table(study)["minutes"].isna().all()
    assert list(build_answer_table(study)["guess"]) == ["dog"] * 8


@register_handler("test.fail_once")
def fail_once(progress):
    if not Job.objects.filter(title="fixed").exists():
        raise ValueError("The <cause>")


def test_job_page_shows_error_and_supports_cancel_and_retry(researcher):
    url = f"/jobs/{submit_job('slow', [build_work_unit('test.fail_once')], owner=researcher.user).pk}"
    assert "<progress" in researcher.get(url).text
    assert "cancelled" in researcher.press_button(f"{url}/cancel", referer=url).text
    assert "The &lt;cause&gt;" in researcher.press_button(f"{url}/retry", referer=url).text
    Job.objects.update(title="fixed")
    researcher.press_button(f"{url}/retry")
    assert researcher.get(url, {"then": "/datasets"}).url == "/datasets"
    assert researcher.get(url, {"then": "//elsewhere.invalid"}).status_code == 200
