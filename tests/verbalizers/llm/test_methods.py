import threading
import time
from dataclasses import asdict

import pytest

from tests.assertions import assert_bad_input
from tests.processes import find_free_port
from tests.verbalizers.chat_server import make_completion, make_error, run_chat_server
from tests.verbalizers.factories import SENTIMENT_META, make_scored_instance
from verbalizers.llm import client
from verbalizers.llm.prompts import format_scored_words
from verbalizers.registry import create_verbalizer

pytestmark = pytest.mark.integration

API_KEY = "sk-test-0123456789"
REVIEW = make_scored_instance("A great film with a dull {end}.", great=0.75, film=0.25, dull=-0.314, a=-0.001)
REVIEWS = [make_scored_instance(f"A great film, take {number}.", id=str(number), great=1) for number in range(12)]


def create_llm(server, name="llm", **options):
    return create_verbalizer(name, {"endpoint": server.url, "model": "tiny", **options})


def explain_review(server, name="llm", review=REVIEW, **options):
    return create_llm(server, name, **options).explain([review], SENTIMENT_META)[0]


def test_llm_masks_reply_and_records_exchange(server):
    explanation = explain_review(server, max_tokens=50)
    assert (explanation.text, explanation.quotes, explanation.coverage) == (
        'The word "great" supports a {placeholder} reading.',
        ["great"],
        0.75,
    )
    [request], [exchange] = server.requests, explanation.details["exchanges"]
    assert request == {"model": "tiny", "max_tokens": 50, "messages": [{"role": "user", "content": exchange["prompt"]}]}
    assert "great (0.75) film (0.25) with (0.00) a (0.00) dull (-0.31) { (0.00)" in exchange["prompt"]
    assert all(part in exchange["prompt"] for part in ["sentiment analysis", "Positive sentiment", "never saw"])
    assert exchange["reply"] == make_completion('The word "great" supports a positive reading.')[1]
    assert explanation.details["parameters"] == {"model": "tiny", "max_tokens": 50}
    assert explain_review(server, max_tokens=50, mask=False).text == explanation.details["unmasked"] != explanation.text
    assert len(server.requests) == 1


def test_prompt_rescales_tiny_scores():
    assert format_scored_words(make_scored_instance("so good", so=-0.0001, good=0.00072)) == "so (-0.10) good (0.72)"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"model": "m"}, "invalid_endpoint"),
        ({"endpoint": "http://127.0.0.1/v1"}, "model_required"),
        ({"endpoint": "127.0.0.1:8000", "model": "m"}, "invalid_endpoint"),
        ({"endpoint": f"http://me:{API_KEY}@127.0.0.1/v1", "model": "m"}, "endpoint_has_credentials"),
        ({"endpoint": "http://127.0.0.1/v1", "model": "m", "api_key": API_KEY}, "unknown_option"),
        ({"endpoint": "http://127.0.0.1/v1", "model": "m", "prompt": "{words} {label}"}, "invalid_prompt"),
    ],
)
def test_llm_rejects_invalid_options(server, options, code):
    with assert_bad_input(code) as raised:
        create_verbalizer("llm", options)
    assert API_KEY not in str(raised.value)


def test_openai_endpoint_gets_own_parameters(server):
    parameters = create_llm(server, endpoint=client.OPENAI_ENDPOINT, max_tokens=9).request_parameters
    assert parameters == {"model": "tiny", "store": False, "max_completion_tokens": 9}


def test_api_key_is_sent_only_to_its_origin(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret\nAuthorization: Bearer secret")
    with run_chat_server() as other_server:
        monkeypatch.setenv("OPENAI_BASE_URL", other_server.url)
        explain_review(server, seed=1)
        monkeypatch.setenv("TELLWHY_LLM_KEYS", f"{server.url}=own=key")
        explain_review(server, seed=2)
        monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
        create_verbalizer("llm", {"model": "tiny"}).explain([REVIEW], SENTIMENT_META)
        assert other_server.headers[0]["Authorization"] == f"Bearer {API_KEY}"
        server.script = [(307, "", {"Location": f"{other_server.url}/chat/completions"})]
        with assert_bad_input("llm_request_rejected", status=307):
            explain_review(server, seed=3)
        assert len(other_server.requests) == 1
    assert [headers["Authorization"] for headers in server.headers[:2]] == ["Bearer none", "Bearer own=key"]
    assert not any("secret" in str(headers) or API_KEY in str(headers) for headers in server.headers)


def test_api_key_is_never_stored_or_logged(server, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("TELLWHY_LLM_KEYS", f"{server.url}={API_KEY}")
    caplog.set_level("DEBUG")
    outputs = [asdict(explain_review(server)), create_llm(server).model_dump(), caplog.text]
    outputs += [path.read_text() for path in tmp_path.rglob("*.json")]
    assert len(outputs) == 4 and API_KEY not in str(outputs)


@pytest.mark.parametrize(
    ("answer", "code", "server_message"),
    [
        (make_error(401, f"Incorrect API key provided: {API_KEY}"), "llm_key_rejected", "provided: [key]"),
        (make_error(401, "Incorrect API key provided: sk-te*****6789"), "llm_key_rejected", "provided: [key]"),
        (make_error(429, "You exceeded your quota", type="insufficient_quota"), "llm_no_credit", "exceeded your quota"),
        (make_error(402, "Pay up"), "llm_no_credit", "Pay up"),
        (make_error(404, "No such model"), "llm_not_found", "No such model"),
        (make_error(400, "Unsupported value: temperature"), "llm_request_rejected", "Unsupported value"),
        ((200, "<html>Welcome</html>", {}), "llm_invalid_response", ""),
        ((200, {"choices": [{"message": "Hello"}]}, {}), "llm_invalid_response", ""),
    ],
)
def test_fatal_error_aborts_run(server, monkeypatch, answer, code, server_message):
    monkeypatch.setenv("TELLWHY_LLM_KEYS", f"{server.url}={API_KEY}")
    server.answer = lambda request: answer
    with assert_bad_input(code) as raised:
        create_llm(server, concurrency=2).explain(REVIEWS, SENTIMENT_META)
    assert len(server.requests) <= 2
    assert server_message in str(raised.value)
    assert "6789" not in str(raised.value)


def test_unreachable_or_failing_server_aborts_run(server):
    with assert_bad_input("llm_unreachable"):
        explain_review(server, endpoint=f"http://127.0.0.1:{find_free_port()}/v1")
    server.answer = lambda request: make_error(503, "Overloaded")
    with assert_bad_input("llm_unavailable") as raised:
        create_llm(server, concurrency=1, retries=1).explain(REVIEWS, SENTIMENT_META)
    assert "Overloaded" in str(raised.value)
    assert len(server.requests) == 2 * client.MAX_CONSECUTIVE_FAILURES


def test_rate_limit_is_retried_after_backoff(server):
    server.script = [
        make_error(429, "Slow down", {"Retry-After": "0.3"}),
        make_error(500, "Oops"),
        make_error(429, "Slow down"),
    ]
    start = time.monotonic()
    assert not explain_review(server).error
    assert time.monotonic() - start >= 0.3 and len(server.requests) == 4


def test_slow_reply_times_out(server):
    server.answer = lambda request: time.sleep(0.5) or "Late."
    assert "did not answer within 0.05 seconds" in explain_review(server, timeout=0.05, retries=0).error


@pytest.mark.parametrize("name", ["llm", "llm-grounded"])
@pytest.mark.parametrize(
    ("answer", "expected_error"),
    [
        (make_completion(None), "empty"),
        (make_completion(" \n"), "empty"),
        (make_completion("<think>Hm.</think>"), "empty"),
        ((200, {"choices": []}, {}), "empty"),
        (make_completion('"great" is', "length"), "cut off"),
        (make_completion('"great" is', "content_filter"), "refused"),
        (make_completion(None, refusal="No."), "refused"),
        (make_completion("I'm sorry, but I can't help with that."), "refused"),
        (make_error(400, "This model's maximum context length is 8"), "context length"),
    ],
)
def test_unusable_reply_fails_instance_and_is_refetched(server, name, answer, expected_error):
    server.script = [answer]
    failed, succeeded = create_llm(server, name, concurrency=1).explain(REVIEWS[:2], SENTIMENT_META)
    assert expected_error in failed.error and not failed.text and not succeeded.error
    assert not any(explanation.error for explanation in create_llm(server, name).explain(REVIEWS[:2], SENTIMENT_META))
    assert len(server.requests) == 3


def test_reply_drops_reasoning_and_unstorable_characters(server):
    server.script = ['<think>It is "positive".</think>\n"great"\0 counts.\ud800']
    assert explain_review(server).text == '"great" counts.'


def test_requests_respect_concurrency_limit(server):
    barrier, active, active_counts = threading.Barrier(3, timeout=20), [], []

    def respond(request):
        active.append(1)
        barrier.wait()
        active_counts.append(len(active))
        barrier.wait()
        active.pop()
        return request["messages"][0]["content"].split("take (0.00) ")[1].split()[0]

    server.answer = respond
    explanations = create_llm(server, concurrency=3).explain(REVIEWS, SENTIMENT_META)
    assert [explanation.text for explanation in explanations] == [review.id for review in REVIEWS]
    assert set(active_counts) == {3}


def test_aborted_run_resumes_and_estimate_counts_uncached_requests(server):
    llm = create_llm(server, concurrency=1, max_tokens=100)
    assert f"12 requests to tiny at {server.url}" in (estimate := llm.estimate(REVIEWS * 2, SENTIMENT_META))
    assert "at most 1,200 tokens" in estimate and not server.requests
    server.script = ["Fine."] * 5 + [make_error(402, "Pay up")]
    with assert_bad_input("llm_no_credit"):
        llm.explain(REVIEWS, SENTIMENT_META)
    assert "7 requests" in llm.estimate(REVIEWS, SENTIMENT_META)
    create_llm(server, concurrency=24, max_tokens=100).explain(sorted(REVIEWS * 2, key=id), SENTIMENT_META)
    assert len(server.requests) == 12 + 1
    assert llm.estimate(REVIEWS, SENTIMENT_META) == ""


def test_grounded_llm_retries_with_audit_findings(server):
    server.script = ['It liked "wonderful".', 'The word "dull" supports it.', '"great film" is a positive phrase.']
    explanation = explain_review(server, "llm-grounded")
    assert explanation.text == '"great film" is a {placeholder} phrase.'
    first, second, third = (exchange["prompt"] for exchange in explanation.details["exchanges"])
    assert 'most: "great film"' in first
    assert "“wonderful” is not in the text" in second and "“dull” speaks against" in third
    assert server.requests[2]["messages"][1] == {"role": "assistant", "content": 'It liked "wonderful".'}


@pytest.mark.parametrize("reply", ['"great" and "superb"', '"great" and "positive film"', "It is nice.", "great film"])
def test_grounded_llm_fails_after_attempts_and_reuses_cached_replies(server, reply):
    server.answer = lambda request: reply
    for attempts in (2, 2, 3):
        explanation = explain_review(server, "llm-grounded", attempts=attempts)
        assert "No reply passed the audit" in explanation.error and not explanation.text
        assert len(server.requests) == attempts


def test_grounded_llm_needs_no_quote_without_positive_scores(server):
    server.script = ["No word supports it."]
    explanation = explain_review(server, "llm-grounded", make_scored_instance("Dull.", Dull=-1))
    assert (explanation.text, explanation.coverage, explanation.error) == ("No word supports it.", None, "")
