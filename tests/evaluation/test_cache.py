import pytest

from annotation.services.submissions import withdraw_annotator
from evaluation import study_files
from evaluation.cache import MAX_BUILD_ATTEMPTS, get_cache_directory
from tests.console.clients import SignedInClient
from tests.studies import AnnotatorClient, create_open_study

pytestmark = pytest.mark.django_db


def test_report_stops_restarting_and_keeps_no_withdrawn_answers(monkeypatch):
    study, analyze_study = create_open_study(["none"], annotators_per_item=5), study_files.analyze_study
    for _ in range(5):
        AnnotatorClient(study.code).answer_steps()

    def analyze_then_withdraw(*arguments):
        report = analyze_study(*arguments)
        withdraw_annotator(study.annotators.filter(state="finished").first())
        return report

    monkeypatch.setattr(study_files, "analyze_study", analyze_then_withdraw)

    response = SignedInClient("boss", admin=True).get(f"/studies/{study.pk}/results")

    assert (response.status_code, study.annotators.filter(state="withdrawn").count()) == (503, MAX_BUILD_ATTEMPTS)
    assert list(get_cache_directory(study).glob("*/*.npz")) == []
