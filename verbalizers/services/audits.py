"""Audit a dataset's stored explanations, measure their simulatability, and store the results."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple, NotRequired, TypedDict

from django.contrib.auth.models import User
from django.db.models import Count, Max

from corpus.exceptions import BadInput
from corpus.instances import Instance
from corpus.models import Dataset
from jobs.models import Job
from jobs.queue import ProgressCallback, build_work_unit, scale_progress, submit_job
from verbalizers.audit.checks import audit_text
from verbalizers.audit.heuristics import classify_content
from verbalizers.audit.simulatability import SimulationCase, SimulationResult, simulate_conditions
from verbalizers.audit.summary import AuditAccumulator, AuditRecord, AuditSummary, build_audit_record
from verbalizers.base import Explanation, Verbalizer
from verbalizers.masking.quote_matching import find_quote_spans
from verbalizers.masking.replacement import find_leaks
from verbalizers.models import ExplanationSet, StoredAudit
from verbalizers.services.sets import get_set_verbalizer, load_explanations, load_set_instances, split_into_batches

MAX_FLAGGED_EXAMPLES = 100  # Per set.
AUDIT_VERSION = 2  # Increment it when the checks change, so that stored audits are shown as stale.


class AuditedExplanation(NamedTuple):
    case: SimulationCase
    record: AuditRecord
    has_unmasked_leak: bool


class FlaggedExplanation(TypedDict):
    item: str
    flags: list[str]
    text: str
    explanation: str
    prediction: str


class SetAudit(AuditSummary):
    """An entry of `StoredAudit.sets`. Changing a key needs a data migration."""

    with_unmasked_leak: NotRequired[int]  # Explanations that leaked before masking. Older audits lack it.
    failed: int
    flagged: int
    worst: list[FlaggedExplanation]  # The most severe first.


@dataclass(frozen=True)
class DatasetAudit:
    sets: list[SetAudit]
    simulation: list[SimulationResult]
    is_stale: bool  # Whether the explanations or the metadata have changed since the audit.


def get_textual_sets(dataset: Dataset) -> dict[str, ExplanationSet]:
    """The non-empty sets of lists and verbalizations, by a unique label. Heatmaps have no text to audit."""
    sets_by_label: dict[str, ExplanationSet] = {}
    for explanation_set in dataset.explanation_sets.order_by("-pk"):
        verbalizer = get_set_verbalizer(explanation_set)
        if verbalizer.kind in {"list", "verbalization"} and explanation_set.explanations.filter(error="").exists():
            label = format_method_label(verbalizer)
            if len(dataset.score_sets) > 1 and explanation_set.score_set_name:
                label += f" of {explanation_set.score_set_name}"
            if label in sets_by_label:
                label = f"{label}, earlier set {explanation_set.pk}"
            sets_by_label[label] = explanation_set
    return dict(reversed(sets_by_label.items()))


def require_textual_sets(dataset: Dataset) -> dict[str, ExplanationSet]:
    sets_by_label = get_textual_sets(dataset)
    if not sets_by_label:
        raise BadInput(
            f"{dataset.name} has no explanations in words yet. Compute or import some first.",
            code="no_textual_explanations",
            dataset=dataset.name,
        )
    return sets_by_label


def format_method_label(verbalizer: Verbalizer) -> str:
    hidden_options = {"name", "endpoint", *verbalizer.local_options}
    options = verbalizer.model_dump(mode="json", exclude_defaults=True, exclude=hidden_options)
    description = ", ".join("own prompt" if name == "prompt" else f"{name} {value}" for name, value in options.items())
    return f"{verbalizer.name} ({description})" if description else verbalizer.name


def iterate_explanations(explanation_set: ExplanationSet) -> Iterator[tuple[Instance, Explanation]]:
    """The successful explanations with their instances, in file order."""
    successful = explanation_set.explanations.filter(error="").order_by("instance__position")
    for batch in split_into_batches(list(successful.values_list("instance", flat=True))):
        explanations = load_explanations(explanation_set, batch)
        yield from zip(load_set_instances(explanation_set, batch), (explanations[pk] for pk in batch), strict=True)


def audit_explanation_set(label: str, explanation_set: ExplanationSet) -> Iterator[AuditedExplanation]:
    meta = explanation_set.dataset.meta
    may_leak = not get_set_verbalizer(explanation_set).self_contained()
    for instance, explanation in iterate_explanations(explanation_set):
        positions = explanation.details.get("positions")
        audit = audit_text(explanation.text, instance, meta, positions=positions, may_leak=may_leak)
        has_unmasked_leak = bool(audit.leaks)
        # Masking would hide the sign in "negative scores" from the keyword heuristics.
        if unmasked_text := explanation.details.get("unmasked"):
            audit.heuristic = classify_content(unmasked_text, find_quote_spans(unmasked_text))
            has_unmasked_leak = may_leak and bool(find_leaks(unmasked_text, instance, meta))
        case = SimulationCase(instance.text, explanation.text, instance.prediction)
        yield AuditedExplanation(case, build_audit_record(instance.id, label, audit), has_unmasked_leak)


def stream_audit_records(dataset: Dataset) -> tuple[int, Iterator[AuditRecord]]:
    """The number of explanations in the textual sets, and a lazy iterator over their audit records."""
    sets_by_label = require_textual_sets(dataset)
    total_count = sum(explanation_set.explanations.count() for explanation_set in sets_by_label.values())
    records = (
        audited.record
        for label, explanation_set in sets_by_label.items()
        for audited in audit_explanation_set(label, explanation_set)
    )
    return total_count, records


def simulate_dataset(dataset: Dataset, progress: ProgressCallback, **settings: Any) -> list[SimulationResult]:
    """The simulatability of the textual sets. `settings` are passed to `simulate_conditions`."""
    cases_by_label = {
        label: [
            SimulationCase(instance.text, explanation.text, instance.prediction)
            for instance, explanation in iterate_explanations(explanation_set)
        ]
        for label, explanation_set in require_textual_sets(dataset).items()
    }
    return simulate_conditions(cases_by_label, progress, **settings)


def compute_audit_fingerprint(dataset: Dataset) -> str:
    """A hash of the audit's inputs: each textual set's row count and highest row id, and the metadata."""
    set_ids = [explanation_set.pk for explanation_set in get_textual_sets(dataset).values()]
    sets = dataset.explanation_sets.filter(pk__in=set_ids).order_by("pk")
    versions = sets.values_list("pk").annotate(Count("explanations"), Max("explanations"))
    return sha256(json.dumps([AUDIT_VERSION, list(versions), dataset.description], sort_keys=True).encode()).hexdigest()


def submit_audit_job(dataset: Dataset, owner: User) -> Job:
    work_unit = build_work_unit("explanations.audit", dataset_id=dataset.pk)
    return submit_job(f"Auditing the explanations of {dataset.name}", [work_unit], owner=owner)


def audit_dataset(dataset: Dataset, progress: ProgressCallback) -> None:
    """Audit and simulate every textual set, and replace the dataset's `StoredAudit`."""
    fingerprint = compute_audit_fingerprint(dataset)
    sets_by_label = require_textual_sets(dataset)
    fraction_per_set = 0.5 / len(sets_by_label)
    set_audits = []
    cases_by_label = {}
    for index, (label, explanation_set) in enumerate(sets_by_label.items()):
        set_progress = scale_progress(progress, index * fraction_per_set, (index + 1) * fraction_per_set)
        set_audit, cases_by_label[label] = _summarize_set(label, explanation_set, set_progress)
        set_audits.append(set_audit)
    simulation = simulate_conditions(cases_by_label, scale_progress(progress, 0.5, 1))
    StoredAudit.objects.update_or_create(
        dataset=dataset, defaults={"fingerprint": fingerprint, "sets": set_audits, "simulation": simulation}
    )


def _summarize_set(
    label: str, explanation_set: ExplanationSet, progress: ProgressCallback
) -> tuple[SetAudit, list[SimulationCase]]:
    total_count = explanation_set.explanations.count()
    accumulator = AuditAccumulator(label)
    cases = []
    flagged: list[tuple[int, FlaggedExplanation]] = []
    unmasked_leak_count = 0
    for case, record, has_unmasked_leak in audit_explanation_set(label, explanation_set):
        if has_unmasked_leak:
            unmasked_leak_count += 1
        cases.append(case)
        accumulator.add_record(record)
        if record["flags"]:
            example = FlaggedExplanation(
                item=record["item"],
                flags=record["flags"],
                text=case.text,
                explanation=case.explanation,
                prediction=case.prediction,
            )
            flagged.append((_get_severity(record), example))
        progress(len(cases) / total_count)
    flagged.sort(key=lambda entry: entry[0], reverse=True)
    set_audit: SetAudit = {
        **accumulator.build_summary(),
        "with_unmasked_leak": unmasked_leak_count,
        "failed": total_count - len(cases),
        "flagged": len(flagged),
        "worst": [example for _, example in flagged[:MAX_FLAGGED_EXAMPLES]],
    }
    return set_audit, cases


def _get_severity(record: AuditRecord) -> int:
    """How many of the two severe findings, a leak and an invented quote, the record has."""
    has_invented_quote = any(quote["status"] == "invented" for quote in record["quotes"])
    return [bool(record["leaks"]), has_invented_quote].count(True)


def get_latest_audit(dataset: Dataset) -> DatasetAudit | None:
    stored = StoredAudit.objects.filter(dataset=dataset).first()
    if stored is None:
        return None
    is_stale = stored.fingerprint != compute_audit_fingerprint(dataset)
    return DatasetAudit(stored.sets, stored.simulation, is_stale)
