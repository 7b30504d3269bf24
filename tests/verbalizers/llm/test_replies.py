"""What real servers send besides a clean answer, and what a job makes of it."""

import threading

import pytest

from jobs import leases
from jobs.models import Job
from jobs.queue import cancel_job, retry_job
from jobs.runner import run_job
from tests.processes import wait_until
from tests.studies import load_test_dataset
from tests.verbalizers.chat_server import make_completion, make_error
from tests.verbalizers.factories import SENTIMENT_META, make_scored_instance
from tests.verbalizers.llm.test_methods import REVIEWS, create_llm, explain_review
from verbalizers.services.sets import get_or_create_set, submit_compute_job

ANSWER = 'The word "great" decides.'


@pytest.mark.parametrize(
    "content",
    [
        f"<think>It is positive.</think>{ANSWER}",
        f"It is positive.</think>\n{ANSWER}",
        f"[THINK]It is positive.[/THINK]{ANSWER}",
        f"analysisWe need to explain it.assistantfinal{ANSWER}",
        f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{ANSWER}<|return|>",
        [{"type": "reasoning", "text": "It is positive."}, {"type": "text", "text": ANSWER}],
    ],
)
def test_reasoning_is_removed(server, content):
    server.script = [make_completion(content)]

    assert explain_review(server).text == ANSWER


@pytest.mark.parametrize("content", ["[THINK]It is", "analysisWe need to", "<|channel|>analysis<|message|>We need"])
def test_unfinished_reasoning_fails(server, content):
    server.script = [content]

    assert "cut off" in explain_review(server).error


def test_answer_that_starts_with_the_word_analysis_is_kept(server):
    server.script = ['analysis of "great" decides.']

    assert explain_review(server).text == 'analysis of "great" decides.'


# "great (1.00) " is six tokens for GPT-2 and Llama 3, and the instructions are about 150.
@pytest.mark.parametrize(
    ("word_count", "prompt_tokens", "is_truncated"),
    [
        (2000, 4096, True),
        (2000, 2050, True),
        (700, 4096, True),
        (700, 4350, False),
        (2000, 12150, False),
        (700, 0, False),
    ],
)
def test_truncated_prompt_fails_and_is_requested_again(server, word_count, prompt_tokens, is_truncated):
    status, body, headers = make_completion(ANSWER)
    server.answer = lambda request: (status, body | {"usage": {"prompt_tokens": prompt_tokens}}, headers)
    review = make_scored_instance("great " * word_count, great=1)

    errors = [explain_review(server, review=review).error for _ in range(2)]

    assert ["cut the prompt" in error for error in errors] == [is_truncated] * 2
    assert len(server.requests) == (2 if is_truncated else 1)


def test_text_too_long_for_vllm_fails_alone(server):
    server.script = [
        make_error(400, "The decoder prompt (length 9000) is longer than the maximum model length of 4096.")
    ]

    explanations = create_llm(server, concurrency=1).explain(REVIEWS[:3], SENTIMENT_META)

    assert [bool(explanation.error) for explanation in explanations] == [True, False, False]


def test_max_tokens_is_renamed_for_server_that_asks_for_it(server):
    message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    server.answer = lambda request: make_error(400, message) if "max_tokens" in request else ANSWER

    for _ in range(2):
        explanations = create_llm(server, concurrency=1, max_tokens=9, retries=0).explain(REVIEWS[:2], SENTIMENT_META)

    assert [explanation.text for explanation in explanations] == [ANSWER] * 2
    assert [request.get("max_completion_tokens") for request in server.requests] == [None, 9, 9]


def submit_llm_job(server, **options):
    options |= {"endpoint": server.url, "model": "tiny"}
    return submit_compute_job(get_or_create_set(load_test_dataset(), "llm", options), None)


@pytest.mark.django_db
def test_job_in_which_every_text_fails_has_cause_and_can_be_retried(server):
    server.answer = lambda request: make_completion("It", finish_reason="length")
    job = run_job(submit_llm_job(server))
    assert (job.state, job.error_codes) == ("failed", ["all_explanations_failed"])
    assert "8 of 8 with: The reply was cut off" in job.error

    server.answer = lambda request: ANSWER
    retry_job(job)

    assert run_job(job).state == "done"


@pytest.mark.django_db(transaction=True)
def test_cancel_stops_retries_while_server_fails(server, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.02)
    server.answer = lambda request: make_error(503, "Overloaded", {"Retry-After": "60"})
    job = submit_llm_job(server, concurrency=1)
    worker = threading.Thread(target=lambda: (run_job(Job.objects.get()), leases.connection.close()))
    worker.start()
    wait_until(lambda: server.requests)

    cancel_job(job)

    worker.join(30)
    assert (worker.is_alive(), len(server.requests)) == (False, 1)
