"""Have a language model take a study, through the service that serves annotators' steps and stores their answers."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, cast

from django.contrib.auth.models import User
from django.db.models import Sum
from django.utils import timezone

from annotation.models import Annotator, Screen, Study
from annotation.screens.screening import get_passing_values, has_passed_comprehension
from annotation.screens.sequences import ScreenSequenceBuilder
from annotation.services import submissions
from annotation.services.drafts import copy_study
from annotation.services.lifecycle import change_state
from annotation.services.validation import require_valid_explanations
from annotation.simulation.prompts import ATTEMPT_COUNT, Conversation
from annotation.simulation.runner import generate_copy_name
from annotation.task_types.questions import AnswerValues, QuestionSpec
from corpus.exceptions import BadInput
from corpus.pluralization import format_count
from jobs.cancellation import raise_if_cancelled
from jobs.models import Job
from jobs.queue import ProgressCallback, build_work_unit, submit_job
from verbalizers.llm import reply_cache
from verbalizers.llm.client import ChatClient, RequestFailed
from verbalizers.llm.methods import CANCELLATION_POLL_SECONDS, ChatVerbalizer, Messages
from verbalizers.llm.prompts import estimate_token_count
from verbalizers.models import ExplanationSet
from verbalizers.registry import create_verbalizer

REQUEST_OPTIONS = {"endpoint", "model", "temperature", "max_tokens", "seed", "concurrency", "timeout", "retries"}
TYPICAL_REPLY_TOKENS = 30


class ModelChoice(NamedTuple):
    endpoint: str
    model: str


def parse_model_options(options: Mapping[str, Any]) -> ChatVerbalizer:
    """The `llm` method validates the request options and builds the requests, so both share the reply cache's keys."""
    if unknown := sorted(options.keys() - REQUEST_OPTIONS):
        message = f"A rehearsal has no option {unknown[0]!r}. There are: {', '.join(sorted(REQUEST_OPTIONS))}."
        raise BadInput(message, code="unknown_option", option=unknown[0])
    return cast(ChatVerbalizer, create_verbalizer("llm", options))


def list_allowed_models(study: Study) -> list[ModelChoice]:
    """Those that an admin has already used, for explanations of the study's datasets or for a rehearsal of them."""
    dataset_ids = study.conditions.values("dataset")
    explanation_sets = ExplanationSet.objects.filter(dataset__in=dataset_ids, method__in=["llm", "llm-grounded"])
    rehearsals = Study.objects.filter(simulated=True, conditions__dataset__in=dataset_ids)
    used = [*explanation_sets.values_list("options", flat=True), *rehearsals.values_list("model_options", flat=True)]
    return sorted({ModelChoice(options["endpoint"], options["model"]) for options in used if options})


def check_model_permission(study: Study, chat: ChatVerbalizer, user: User) -> None:
    if not user.is_staff and ModelChoice(chat.endpoint, chat.model) not in list_allowed_models(study):
        raise BadInput(
            "Only an admin may choose an endpoint and a model. Once an admin has used them for explanations of this "
            "study's data, or for a rehearsal, you can use them too.",
            code="method_not_permitted",
        )


def estimate_model_cost(study: Study, chat: ChatVerbalizer) -> str:
    """Describe the requests whose replies are not cached. Empty if there are none."""
    require_valid_explanations(study)
    token_counts = []

    def fetch_cached_text(messages: Messages) -> str:
        if reply := reply_cache.get_cached_reply(chat.endpoint, chat.build_request(messages)):
            return reply.text
        token_counts.append(sum(estimate_token_count(message["content"]) for message in messages))
        raise RequestFailed

    for number, screens in enumerate(ScreenSequenceBuilder(study), start=1):
        _replay_sequence(study, Conversation(number), screens, fetch_cached_text)
    if not token_counts:
        return ""
    reply_tokens = len(token_counts) * (chat.max_tokens or TYPICAL_REPLY_TOKENS)
    return (
        f"The rehearsal will send {format_count(len(token_counts), 'request')} to {chat.model} at {chat.endpoint}, "
        f"with about {sum(token_counts):,} tokens, and get {'at most' if chat.max_tokens else 'perhaps'} "
        f"{reply_tokens:,} tokens back. After an invalid reply it asks again, up to {ATTEMPT_COUNT} times in all."
    )


def _replay_sequence(
    study: Study, conversation: Conversation, screens: list[Screen], fetch_text: Callable[[Messages], str]
) -> None:
    """Build the prompts that a run would send. If `fetch_text` fails on a comprehension check, assume it is passed."""
    previous_questions: list[QuestionSpec] = []
    values: AnswerValues = {}
    for screen in screens:
        if screen.role == Screen.Role.SECOND_ATTEMPT and has_passed_comprehension(study.config, values):
            continue
        html = submissions.fill_previous_answer(screen.html, previous_questions, values)
        try:
            values = conversation.request_answer(html, screen.questions, fetch_text) if screen.questions else {}
        except RequestFailed:
            values = get_passing_values(study.config, Screen.Role.COMPREHENSION) if _is_comprehension(screen) else {}
        if screen.role == Screen.Role.SECOND_ATTEMPT and not has_passed_comprehension(study.config, values):
            return
        conversation.remember_step(html, screen.questions, values)
        previous_questions = screen.questions


def _is_comprehension(screen: Screen) -> bool:
    return screen.role in (Screen.Role.COMPREHENSION, Screen.Role.SECOND_ATTEMPT)


def submit_model_rehearsal(
    study: Study, chat: ChatVerbalizer, name: str | None = None, owner: User | None = None
) -> tuple[Study, Job]:
    """Return the copy that the model answers, and the job. An interrupted copy of the same study is resumed."""
    require_valid_explanations(study)
    options = chat.model_dump(mode="json", include=REQUEST_OPTIONS)
    copy = _find_unfinished_copy(study, chat, name, owner or study.owner)
    if copy is None:
        copy = copy_study(study, name or generate_copy_name(study), owner or study.owner)
    elif copy.job and copy.job.state == Job.State.RUNNING:
        return copy, copy.job
    copy.simulated, copy.rehearsed_from, copy.model_options = True, study, options
    copy.save(update_fields=["simulated", "rehearsed_from", "model_options"])
    work_unit = build_work_unit("study.simulate_with_model", study_id=copy.pk)
    copy.job = submit_job(f"Rehearsing {study.name} with {chat.model}", [work_unit], owner=owner)
    copy.save(update_fields=["job"])
    return copy, copy.job


def _find_unfinished_copy(study: Study, chat: ChatVerbalizer, name: str | None, owner: User | None) -> Study | None:
    item_ids = list(study.items.values_list("instance", "role"))
    for copy in study.model_rehearsals.filter(owner=owner).exclude(state=Study.State.CLOSED):
        previous = parse_model_options(copy.model_options)
        is_same_model = (previous.endpoint, previous.request_parameters) == (chat.endpoint, chat.request_parameters)
        is_same_config = copy.config == study.config.model_copy(update={"name": copy.name})
        is_same_study = is_same_config and list(copy.items.values_list("instance", "role")) == item_ids
        if is_same_model and is_same_study and name in (None, copy.name):
            return copy
    return None


def run_model_rehearsal(copy: Study, progress: ProgressCallback) -> None:
    """Open `copy`, have the model answer every slot once, and close it. A second run continues the first."""
    if copy.state == Study.State.CLOSED:
        return
    change_state(copy, Study.State.OPEN)
    Annotator.objects.bulk_create(
        Annotator(study=copy, number=slot.number + 1, slot=slot, last_active=timezone.now())
        for slot in copy.slots.filter(annotators=None).order_by("number")
    )
    ModelRehearsal(copy, progress).answer_all_steps()
    change_state(copy, Study.State.CLOSED)


class PendingStep(NamedTuple):
    annotator: Annotator
    conversation: Conversation
    step: submissions.Step


class ModelRehearsal:
    """Threads only send requests. The calling thread reads the steps and stores the answers."""

    def __init__(self, copy: Study, progress: ProgressCallback) -> None:
        self.copy, self.progress = copy, progress
        self.chat = parse_model_options(copy.model_options)
        self.client = ChatClient(self.chat.endpoint, self.chat.timeout, self.chat.retries)
        self.executor = ThreadPoolExecutor(self.chat.concurrency)
        self.pending_steps: dict[Future[AnswerValues], PendingStep] = {}
        self.step_count = sum(map(len, copy.slots.values_list("screens", flat=True)))
        self.answered_count = copy.annotators.aggregate(count=Sum("position"))["count"]

    def answer_all_steps(self) -> None:
        waiting_annotators = list(self.copy.annotators.select_related("slot").order_by("-number"))
        try:
            while waiting_annotators or self.pending_steps:
                while waiting_annotators and len(self.pending_steps) < self.chat.concurrency:
                    annotator = waiting_annotators.pop()
                    self._request_next_answer(annotator, _restore_conversation(annotator))
                completed, _ = wait(self.pending_steps, CANCELLATION_POLL_SECONDS, FIRST_COMPLETED)
                raise_if_cancelled()
                for future in completed:
                    pending = self.pending_steps.pop(future)
                    self._store_answer(pending, future.result())
                    self._request_next_answer(pending.annotator, pending.conversation)
        finally:
            self.client.aborted.set()  # Requests in flight are paid for, so wait until their replies are cached.
            self.executor.shutdown()
            self.client.close()

    def _request_next_answer(self, annotator: Annotator, conversation: Conversation) -> None:
        while (step := submissions.build_current_step(annotator))["kind"] != "done":
            pending = PendingStep(annotator, conversation, step)
            if step["questions"]:
                future = self.executor.submit(
                    conversation.request_answer, step["html"], step["questions"], self._fetch_text
                )
                self.pending_steps[future] = pending
                return
            self._store_answer(pending, {})

    def _store_answer(self, pending: PendingStep, values: AnswerValues) -> None:
        annotator, conversation, step = pending
        submissions.submit_simulated_answer(annotator, values)
        conversation.remember_step(step["html"], step["questions"], values)
        self.answered_count += 1
        self.progress(self.answered_count / self.step_count)

    def _fetch_text(self, messages: Messages) -> str:
        request = self.chat.build_request(messages)
        try:
            reply = reply_cache.get_or_fetch_reply(self.chat.endpoint, request, self.client.send_request)
        except RequestFailed as error:
            # A server's failure says nothing about the study, so it must not count as a missing answer.
            raise self.client.abort_run(str(error), "llm_request_failed") from None
        if reply.is_prompt_truncated:
            raise self.client.abort_run(reply.failure_reason, "llm_prompt_truncated")
        return reply.text


def _restore_conversation(annotator: Annotator) -> Conversation:
    conversation = Conversation(annotator.number)
    previous_questions: list[QuestionSpec] = []
    previous_values: AnswerValues = {}
    for answer in annotator.answers.select_related("screen").order_by("position"):
        html = submissions.fill_previous_answer(answer.screen.html, previous_questions, previous_values)
        conversation.remember_step(html, answer.screen.questions, answer.values)
        previous_questions, previous_values = answer.screen.questions, answer.values
    return conversation
