import zipfile

import openpyxl

from annotation.services.annotators import exclude_annotator
from evaluation.services import export_study
from tests.studies import AnnotatorClient, create_open_study


def test_typed_answers_are_listed_per_annotator_and_withheld_from_supplement(admin, tmp_path):
    questions = {"before": [{"name": "job", "text": "Job?"}], "after": [{"name": "note", "text": "Note?"}]}
    study = create_open_study(["heatmap"], annotators_per_item=2, questions=questions)
    for job in ("typed <b>", "=typed"):
        client = AnnotatorClient(study.code)
        client.submit_answer(job=job)
        client.answer_steps()
    exclude_annotator(study.annotators.last(), "rushed")
    expected = [
        ("A001", "job", "typed <b>"),
        ("A001", "note", "Some words"),
        ("A002", "job", "=typed"),
        ("A002", "note", "Some words"),
    ]

    rows = admin.call_api("get", f"studies/{study.pk}/own-answers").json()["results"]
    assert [
        (row["annotator"], answer["question"], answer["value"]) for row in rows for answer in row["answers"]
    ] == expected
    page = admin.get(f"/studies/{study.pk}/annotators/own-answers").text
    assert page.index("A001") < page.index("typed &lt;b&gt;") < page.index("rushed") < page.index("=typed")

    export_study(study, tmp_path / "report.xlsx")
    header, *cells = openpyxl.load_workbook(tmp_path / "report.xlsx")["Own answers"].values
    assert header == ("annotator", "when", "question", "text", "value", "excluded")
    assert [(row[0], row[2], row[4]) for row in cells] == expected
    export_study(study, tmp_path / "supplement.zip")
    with zipfile.ZipFile(tmp_path / "supplement.zip") as archive:
        assert [name for name in archive.namelist() if b"=typed" in archive.read(name)] == []
