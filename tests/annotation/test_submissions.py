import json
from collections import Counter

import pytest

from annotation.models import Annotator, Answer
from annotation.queries.answer_tables import build_answer_table, build_report_tables
from annotation.queries.raw_sql import find_annotator
from annotation.services.lifecycle import change_state
from annotation.services.submissions import submit_answer
from tests.studies import (
    CONDITIONS,
    AnnotatorClient,
    create_open_study,
    extract_record_index,
    load_test_dataset,
    make_records,
)

pytestmark = pytest.mark.django_db


def advance_to_rated_trial(study):
    annotator = AnnotatorClient(study.code)
    while len(annotator.step["questions"]) < 3:
        annotator.submit_answer()
    return annotator


def test_annotators_complete_study_with_balanced_answers():
    study = create_open_study(annotators_per_item=2)
    for _ in range(8):
        annotator = AnnotatorClient(study.code)
        steps = annotator.answer_steps()
        assert [step["kind"] for step in steps] == ["page"] + ["trial"] * 8 + ["questionnaire"] * 3
        assert sorted(extract_record_index(step["html"]) for step in steps[1:9]) == list(range(8))
        assert Counter(len(step["questions"]) for step in steps[1:9]) == {1: 2, 3: 6}
        assert sorted(len(step["questions"]) for step in steps[9:]) == [4, 4, 8]
        assert "Thank you" in annotator.step["html"]

    assert AnnotatorClient(study.code).joined.status_code == 409
    counts = build_answer_table(study).groupby(["item", "condition"]).size()
    assert (len(counts), set(counts)) == (8 * 4, {2})


def test_trial_asks_for_guess_and_two_ratings():
    questions = advance_to_rated_trial(create_open_study()).step["questions"]

    assert [
        (question["name"], question["required"], [choice["value"] for choice in question["choices"]])
        for question in questions
    ] == [
        ("guess", True, ["cat", "dog"]),
        ("helpfulness", True, [1, 2, 3, 4, 5, 6, 7]),
        ("ease", True, [1, 2, 3, 4, 5, 6, 7]),
    ]


@pytest.mark.parametrize("design", ["latin-square", "within", "between"])
def test_steps_are_independent_of_predictions_and_labels(design):
    opposite_class = {"cat": "dog", "dog": "cat"}
    conditions = [*CONDITIONS, "bars", "random", "concise", "span", "convolution"]
    received = []
    for name, keys in [("first", []), ("second", ["prediction", "label"]), ("third", ["prediction"])]:
        load_test_dataset(
            [row | {key: opposite_class[row[key]] for key in keys} for row in make_records()], replace=True
        )
        study = create_open_study(conditions, name=name, design=design, attention_checks=1)
        received.append(
            (study.digest, AnnotatorClient(study.code).answer_steps())
        )  # The digest covers every other slot.

    assert received[0] == received[1] == received[2]


def test_steps_contain_no_item_id_or_condition_name():
    conditions = [{"name": f"hush{number}", "method": method} for number, method in enumerate(CONDITIONS)]
    study = create_open_study(conditions, name="hushed", attention_checks=1)
    payload = json.dumps(AnnotatorClient(study.code).answer_steps()).lower()

    assert "text3" in payload
    assert [word for word in ["hush", "secret-", "drama", *CONDITIONS] if word in payload] == []


def test_invalid_value_is_rejected_and_not_stored():
    annotator = advance_to_rated_trial(create_open_study())
    step, stored = annotator.step, Answer.objects.count()

    for values in [
        *({"ease": invalid} for invalid in (0, 8, 99, 2.5, True, "high", [3], {"a": 1}, None, "")),
        *({"guess": invalid} for invalid in ("bird", "CAT", 0, None)),
        {"prediction": "cat"},
    ]:
        response = annotator.submit_answer(**values)
        assert (response.status_code, list(response.json()["values"])) == (400, list(values)), values
    assert (annotator.send_request("step").json()["step"], Answer.objects.count()) == (step, stored)


def test_malformed_answer_is_rejected():
    annotator = AnnotatorClient(create_open_study().code)
    bodies = [{}, [], {"step": None}, {"step": "1-5"}, {"step": "2-0"}, {"step": "1-0", "values": 3}]

    assert [annotator.send_request("answer", body).status_code for body in bodies] == [400] * 6
    assert not Answer.objects.exists()


def test_repeated_answer_is_ignored():
    annotator = advance_to_rated_trial(create_open_study())
    first = annotator.step
    annotator.submit_answer(guess="dog")
    current, stored = annotator.step, list(Answer.objects.values())

    annotator.step = first
    assert annotator.submit_answer(guess="dog").json() == {"step": current}
    annotator.step = first
    assert annotator.submit_answer(guess="cat").json() == {"step": current, "conflict": True}
    assert list(Answer.objects.values()) == stored


def test_first_of_concurrent_answers_is_stored():
    annotator = advance_to_rated_trial(create_open_study())
    step, stale_annotator = annotator.step, find_annotator(annotator.token)
    annotator.submit_answer(guess="dog")

    submit_answer(stale_annotator, step["id"], {"guess": "cat", "helpfulness": 1, "ease": 1})

    assert Answer.objects.latest("pk").values["guess"] == "dog"
    assert stale_annotator.position == annotator.step["position"] == Answer.objects.count()


def test_endpoints_require_annotator_token():
    annotator = AnnotatorClient(create_open_study().code)
    for annotator.token in ["", "0" * 32, "é\x00"]:
        assert [
            annotator.send_request(*arguments).status_code for arguments in [["step"], ["answer", {}], ["withdraw", {}]]
        ] == [401] * 3


def test_answer_uses_constant_query_count(django_assert_num_queries):
    annotator = AnnotatorClient(create_open_study().code)
    while annotator.step["kind"] != "questionnaire":
        with django_assert_num_queries(7):  # Three reads, two writes, and the transaction's two.
            annotator.submit_answer()


def test_trial_duration_is_capped_at_elapsed_time(advance_time):
    study = create_open_study(["none"])
    annotator = AnnotatorClient(study.code)
    annotator.submit_answer()
    for seconds in [4.5, 9999, None, 0]:
        advance_time(seconds=60)
        annotator.submit_answer(seconds=seconds)

    assert list(build_answer_table(study)["seconds"]) == pytest.approx([4.5, 60, 60, 0], abs=2)


def test_reloading_dataset_does_not_change_open_study():
    study = create_open_study()
    annotator = AnnotatorClient(study.code)
    annotator.answer_steps(3)
    table = build_answer_table(study)

    load_test_dataset([row | {"tokens": ["new"] * 9, "prediction": "cat"} for row in make_records()], replace=True)

    assert build_answer_table(study).equals(table)
    assert all("text" in step["html"] and "new" not in step["html"] for step in annotator.answer_steps())


def test_custom_questions_are_asked_before_during_and_after():
    study = create_open_study(
        ["none"],
        questions={
            "before": [{"name": "field", "text": "Your field?", "type": "choice", "choices": ["NLP", "other"]}],
            "during": [{"name": "sure", "text": "Sure?", "type": "scale", "points": 3}],
            "after": [{"name": "comment", "text": "Anything else?"}, {"name": "more", "text": "?", "required": False}],
        },
    )
    annotator = AnnotatorClient(study.code)
    annotator.answer_steps(until="questionnaire")
    assert annotator.submit_answer(comment="x" * 20_001).status_code == 400
    annotator.submit_answer(comment="=1+1 \x00\x1b\ud800 <b>", more=" ")

    assert set(build_answer_table(study)["question_sure"]) == {1}
    assert build_report_tables(study)["own_answers"][["when", "question", "value"]].values.tolist() == [
        ["before", "field", "NLP"],
        ["after", "comment", "=1+1 \ufffd\x1b? <b>"],
    ]


def test_custom_texts_override_defaults_and_are_escaped(client):
    study = create_open_study(
        ["heatmap"],
        consent="We *promise* <script>1</script> [a](javascript:alert(1)) ![b](https://example.org/b.png)",
        instructions="Read <img src=x> well",
        guess="Which pet?",
        ease={"low": "Murky"},
        helpfulness="Useful?",
        questionnaire=[{"name": "fun", "text": "They were fun."}],
    )
    consent, steps = client.get(study.join_path).text, AnnotatorClient(study.code).answer_steps()

    assert "<em>promise</em> &lt;script&gt;" in consent and 'href="javascript' not in consent and "<img" not in consent
    assert "Read &lt;img src=x&gt; well" in steps[0]["html"]
    assert [(question["text"], question.get("low")) for question in steps[1]["questions"]] == [
        ("Which pet?", None),
        ("Useful?", "Not at all"),
        ("How easy was the explanation to understand?", "Murky"),
    ]
    assert [question["name"] for question in steps[-1]["questions"]] == ["fun"]


def test_withdrawal_erases_answers_and_frees_slot():
    study = create_open_study(["heatmap"])
    annotator = AnnotatorClient(study.code)
    annotator.answer_steps(4)
    pending = annotator.step

    assert "erased" in annotator.send_request("withdraw", {}).json()["step"]["html"]

    annotator.step = pending
    assert annotator.submit_answer().status_code == 409
    assert not Answer.objects.exists()
    assert AnnotatorClient(study.code).joined.status_code == 201


def test_closed_study_rejects_answers():
    study = create_open_study()
    annotator = AnnotatorClient(study.code)
    change_state(study, "closed")

    assert annotator.submit_answer().status_code == 409
    assert "has closed" in annotator.send_request("step").json()["step"]["html"]
    assert (Answer.objects.count(), Annotator.objects.get().position) == (0, 0)


def test_closing_during_questionnaire_rejects_answer_and_shows_code():
    study = create_open_study(prolific={"completion_code": "C0DE"})
    annotator = AnnotatorClient(study.code, prolific_pid="p1")
    annotator.answer_steps(until="questionnaire")
    change_state(study, "closed")

    assert annotator.submit_answer().status_code == 409
    last = annotator.send_request("step").json()["step"]["html"]
    assert "has closed" in last and "all your answers" not in last and "C0DE" in last
