import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tellwhy as api
from corpus.readers.dataset_reader import make_instance
from tests.assertions import assert_bad_input
from tests.prerequisites import ROOT
from tests.verbalizers.factories import META, SENTIMENT_META, generate_instances, make_scored_instance
from verbalizers.audit.checks import audit_text
from verbalizers.masking.quote_matching import find_quote_spans
from verbalizers.registry import create_verbalizer

REVIEW = make_scored_instance(
    "A good start, but it's not reliable: the café's well-made set drags. Good? It ended good in 1985.",
    good=[1, 4], start=2, reliable=-3, Good=0.5, ended=2.5,
)  # fmt: skip
TEMPLATE_WORD_PIECES = {"recome", "europe", "ending sad", "! the worst drama"}
RECORDS = [{"id": "007", "tokens": ["so", "dull"], "scores": [1, 3], "prediction": "negative", "label": "positive"}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\"a\" “b” ‘c’ 'd' «e» » f « „g“ `h` 「i」 ``j''", list("abcdefghij")),
        ("It's the actors' film, isn't it? The reviewer’s 12\" disc.", []),
        ("Words like 'don't rent', 'couldn't' and ‘it’s’.", ["don't rent", "couldn't", "it’s"]),
        ("The '80s and the actors' names, but '90s music'.", ["90s music"]),
        ('"bad," "worse." "it\'s \'so\' bad"', ["bad,", "worse.", "it's 'so' bad"]),
        ('«he said "no"» and 它说"很好"啊', ['he said "no"', "很好"]),
        ('An "open mark.\n\nThen "one".', ["one"]),
    ],
)
def test_find_quote_spans_handles_all_marks_and_skips_apostrophes(text, expected):
    assert [text[start:end] for start, end in find_quote_spans(text)] == expected


@pytest.mark.parametrize(
    ("status", "quotes"),
    [
        ("exact", ["good start", "good  start ,", "(start.)", "it ' s", "it’s not", "well - made", "cafe\u0301", "?"]),
        ("altered", ["Good start", "cafe", "well made", "relaible", "ending good", "drag", "good ... drags"]),
        (
            "invented",
            [
                "art",
                "unreliable",
                "bad start",
                "start good",
                "it's reliable",
                "1995",
                "good star",
                "drags ... start",
                "!",
            ],
        ),
    ],
)
def test_audit_text_classifies_quotes(status, quotes):
    audit = audit_text(" ".join(f"“{quote}”" for quote in quotes), REVIEW, SENTIMENT_META)
    assert {quote.text: quote.status for quote in audit.quotes} == dict.fromkeys(quotes, status)


def test_audit_text_ignores_quoted_placeholders_and_classes():
    audit = audit_text(
        "'{placeholder}', '{placeholder} sentiment', '[MASK]', 'positive sentiment'", REVIEW, SENTIMENT_META
    )
    assert (audit.quotes, audit.leaks) == ([], ["positive sentiment"])


def test_audit_text_computes_coverage_ranks_and_signs():
    audit = audit_text(
        '"good start" and "start" support it, as does "reliable", and "good" too.', REVIEW, SENTIMENT_META
    )
    assert audit.coverage == pytest.approx(0.7)
    assert audit.coverage_at == pytest.approx([0.4, 0.4, 0.6] + [0.7] * 7)
    assert audit.bound_at == pytest.approx([0.4, 0.65, 0.85, 0.95] + [1] * 6)
    assert audit.ranks == [1, 3, 4, len(REVIEW.scores)]
    assert (audit.wrong_sign, audit.length) == (["reliable"], 12)


@pytest.mark.parametrize(
    "text",
    [
        '"start" supports it, while "reliable" speaks against it.',
        'High scores go to "start." The score of "reliable" is low.',
        '"reliable" has a {placeholder} importance score.',
        'The reviewer writes "reliable".',
    ],
)
def test_wrong_sign_requires_support_claim(text):
    assert not audit_text(text, REVIEW, SENTIMENT_META).wrong_sign


def test_unquoted_word_list_counts_as_citation():
    assert audit_text("good, start ended", REVIEW, SENTIMENT_META).coverage == pytest.approx(0.85)
    assert audit_text("The reviewer found the start good.", REVIEW, SENTIMENT_META).coverage == 0
    assert audit_text('"dull"', make_scored_instance("dull", dull=-1), SENTIMENT_META).coverage is None


@given(generate_instances(), st.sampled_from(["rationale", "template", "concise"]))
def test_extractive_methods_have_no_flags(instance, method):
    [explanation] = create_verbalizer(method).explain([instance], META)
    audit = audit_text(explanation.text, instance, META, positions=explanation.details["positions"])
    assert not audit.flags
    assert {quote.text for quote in audit.quotes} == set(explanation.quotes)
    assert audit.coverage == pytest.approx(explanation.coverage)


@given(st.text("\"'“”‘’«»`{} .\n_aİß́7映") | st.text(), generate_instances())
def test_audit_text_accepts_arbitrary_text(text, instance):
    audit = audit_text(text, instance, META)
    assert all(quote.text in text for quote in audit.quotes)
    assert all(cited <= bound for cited, bound in zip(audit.coverage_at or [], audit.bound_at or [], strict=True))


def test_audit_command_reproduces_paper_findings(reference, tellwhy):
    paths = reference / "saliency/imdb-80.jsonl", reference / "imdb-study/explanations.csv"
    tellwhy("audit", *paths, "--out", "audit.jsonl", "--summary", "summary.json")
    rows = [json.loads(line) for line in (tellwhy.directory / "audit.jsonl").read_text().splitlines()]
    records_by_key = {(row["item"], row["condition"]): row for row in rows}
    assert "positive sentiment" in records_by_key["4480", "llm"]["leaks"]
    assert not records_by_key["23", "llm"]["leaks"]
    assert [quote["status"] for quote in records_by_key["23", "llm"]["quotes"]] == ["exact"] * 7
    invented = {
        (quote["text"], row["condition"]) for row in rows for quote in row["quotes"] if quote["status"] == "invented"
    }
    # The paper names these two. Its templates quote whole words, except where they cut one at a subword token.
    assert {("bad premise", "llm"), ("unreliable", "llm")} <= invented
    assert {quote for quote, condition in invented if condition != "llm"} == TEMPLATE_WORD_PIECES
    summary = {row["condition"]: row for row in json.loads((tellwhy.directory / "summary.json").read_text())}
    assert summary["llm"]["heuristic"]["saliency"] == 1  # As in Table 3.
    assert summary["rationale"]["cited"] > 4.5 and summary["template"]["with_leak"] == 0


@pytest.mark.parametrize("method", ["rationale", "template", "concise"])
def test_audit_recovers_coverage_of_extractive_methods(reference, method):
    path = reference / "saliency/imdb-80.jsonl"
    # A sentence quotes a repeated phrase once, and the audit then credits only one occurrence.
    records = [row for row in api.verbalize(path, method) if len(set(row["quotes"])) == len(row["quotes"])]
    assert len(records) > 50
    assert [row["coverage"] for row in api.audit(path, records)] == pytest.approx([row["coverage"] for row in records])


def test_audit_accepts_dataframe():
    table = pd.DataFrame({"item": "007", "condition": ["mine", "Mine"], "explanation": ['"dull" is negative', None]})
    [summary] = api.audit_summary(api.audit(RECORDS, table))
    assert (summary["explanations"], summary["with_leak"], summary["coverage"]) == (2, 1, 0.375)
    assert summary["cites_rank"][:2] == [0.5, 0]


@pytest.mark.parametrize(
    ("content", "code", "row_number", "params"),
    [
        ("item,condition,explanation\n007,a,x\n7,a,x\n", "unknown_item", 3, {"item": "7"}),
        ("item,condition,explanation\n007,,x\n", "blank_value", 2, {"column": "condition"}),
        ("item,condition,text\n007,a,x\n", "missing_column", None, {"column": "explanation"}),
        ("item,condition,explanation\n", "no_explanations", None, {}),
        (f"item,condition,explanation\n007,a,{'x' * 20_001}\n", "explanation_too_long", 2, {"limit": 20_000}),
    ],
    ids=["unknown_item", "blank_condition", "missing_column", "no_rows", "too_long"],
)
def test_audit_rejects_invalid_table(tmp_path, content, code, row_number, params):
    (tmp_path / "t.csv").write_text(content)
    with assert_bad_input(code, number=row_number, **params):
        api.audit(RECORDS, tmp_path / "t.csv")


def audit_case_files(name):
    return api.audit(ROOT / f"tests/word_cases/{name}.jsonl", ROOT / f"tests/word_cases/{name}.csv")


def test_similar_short_words_are_invented():
    [record] = audit_case_files("near-words")
    assert ([quote["status"] for quote in record["quotes"]], record["coverage"]) == (["invented"] * 5, 0)


def test_quotes_are_found_in_korean_arabic_and_turkish():
    statuses = [[quote["status"] for quote in record["quotes"]] for record in audit_case_files("other-scripts")]
    assert statuses == [["invented", "exact"], ["exact", "invented"], ["altered"]]


@pytest.mark.parametrize(
    ("text", "quote", "language", "status"),
    [
        ("a plane", "plan", None, "invented"),
        ("यह काम", "कम", "hi", "invented"),
        ("줄거리가 별로", "줄거리", None, "altered"),
        ("ein guter Film", "guten", "de", "altered"),
    ],
)
def test_altered_quote_is_the_same_word(text, quote, language, status):
    record = {"tokens": text.split(), "scores": [1] * len(text.split()), "prediction": "negative"}
    meta = replace(SENTIMENT_META, language=language)
    assert audit_text(f"“{quote}”", make_instance(record), meta).quotes[0].status == status
