"""Create explanation sets, compute their explanations in jobs, and load them."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import batched
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, ProtectedError, Q, QuerySet

from corpus.exceptions import BadInput
from corpus.instances import Instance
from corpus.models import Dataset, StoredInstance
from jobs.models import Job, WorkUnit
from jobs.queue import ProgressCallback, build_work_unit, submit_job
from verbalizers.base import Explanation, Verbalizer
from verbalizers.jsonl_export import ExplanationWriter
from verbalizers.models import IMPORTED_METHOD, ExplanationSet, StoredExplanation
from verbalizers.registry import create_verbalizer
from verbalizers.score_selection import needs_scores, require_scores

BATCH_SIZE = 900  # Instances per query, per transaction and, for instant methods, per work unit.


def get_imported_sets(dataset: Dataset) -> dict[str, ExplanationSet]:
    """The imported sets by name. Of several with the same name, the newest wins."""
    imported_sets = dataset.explanation_sets.filter(method=IMPORTED_METHOD).order_by("pk")
    return {explanation_set.name: explanation_set for explanation_set in imported_sets}


def get_or_create_set(
    dataset: Dataset, method: str, options: Mapping[str, Any] = {}, scores: str | None = None
) -> ExplanationSet:
    """The imported set named `method`, or else that method's set for `options` and the attribution set `scores`."""
    imported_sets = get_imported_sets(dataset)
    if method in imported_sets:
        if options or scores:
            raise BadInput(
                f"{method!r} is an imported set, which has no options and no `scores`.",
                code="imported_set_options",
                method=method,
            )
        return imported_sets[method]
    verbalizer = create_verbalizer(method, options)
    identity = [verbalizer.name, verbalizer.parameters, verbalizer.context(dataset.meta)]
    require_scores(verbalizer, dataset.has_scores)
    if scores and dataset.get_score_set_index(scores) and needs_scores(type(verbalizer)):
        identity.append(scores)
    else:
        scores = ""
    explanation_set, _ = ExplanationSet.objects.update_or_create(
        dataset=dataset,
        fingerprint=sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest(),
        defaults={"method": verbalizer.name, "options": verbalizer.model_dump(mode="json"), "scores": scores},
    )
    return explanation_set


def list_sets_with_counts(dataset: Dataset) -> QuerySet[ExplanationSet]:
    """The dataset's sets, annotated with their numbers of `done` and `failed` explanations."""
    return dataset.explanation_sets.annotate(
        done=Count("explanations", filter=Q(explanations__error="")),
        failed=Count("explanations", filter=Q(explanations__error__gt="")),
    ).order_by("pk")


def find_set(dataset: Dataset, reference: str) -> ExplanationSet:
    """The dataset's only set whose name or primary key is `reference`."""
    candidates = dataset.explanation_sets.order_by("pk")
    matches = [candidate for candidate in candidates if reference in (candidate.name, str(candidate.pk))]
    if len(matches) != 1:
        listing = ", ".join(f"{candidate.pk} ({candidate.name})" for candidate in matches or candidates)
        raise BadInput(
            f"{dataset.name} has {len(matches)} sets with the name or id {reference!r}. The ids are: {listing or '-'}.",
            code="ambiguous_set" if matches else "unknown_set",
            reference=reference,
        )
    return matches[0]


def get_set_verbalizer(explanation_set: ExplanationSet) -> Verbalizer:
    return create_verbalizer(explanation_set.method, explanation_set.options)


def get_non_default_options(explanation_set: ExplanationSet) -> dict[str, Any]:
    if explanation_set.is_imported:
        return {}
    return get_set_verbalizer(explanation_set).model_dump(mode="json", exclude_defaults=True)


def list_instance_ids(explanation_set: ExplanationSet) -> list[int]:
    """The primary keys of the dataset's instances, in file order."""
    instances = StoredInstance.objects.filter(dataset=explanation_set.dataset_id).order_by("position")
    return list(instances.values_list("pk", flat=True))


def find_missing_ids(explanation_set: ExplanationSet, instance_ids: Sequence[int] | None = None) -> list[int]:
    """Those of `instance_ids` (default: all instances) whose explanation is absent or has failed."""
    if instance_ids is None:
        instance_ids = list_instance_ids(explanation_set)
    unique_ids = list(dict.fromkeys(instance_ids))
    successful = explanation_set.explanations.filter(error="").values_list("instance", flat=True)
    explained_ids = {pk for batch in split_into_batches(unique_ids) for pk in successful.filter(instance__in=batch)}
    return [pk for pk in unique_ids if pk not in explained_ids]


def build_work_units(explanation_set: ExplanationSet, instance_ids: Sequence[int] | None = None) -> list[WorkUnit]:
    """Work units for the missing explanations. A method that is fitted or rate-limited gets a single unit."""
    verbalizer = get_set_verbalizer(explanation_set)
    missing_ids = find_missing_ids(explanation_set, instance_ids)
    if not missing_ids:
        return []
    is_parallelizable = verbalizer.instant and not verbalizer.learns
    batches = split_into_batches(missing_ids) if is_parallelizable else [missing_ids]
    return [
        build_work_unit("explanations.compute", size=len(batch), set_id=explanation_set.pk, instance_ids=batch)
        for batch in batches
    ]


def submit_compute_job(explanation_set: ExplanationSet, owner: User) -> Job:
    if explanation_set.is_imported:
        raise BadInput(
            "Imported explanations cannot be computed. Import a table with the missing ones.",
            code="imported_set_not_computable",
        )
    title = f"Computing {explanation_set.method} explanations for {explanation_set.dataset.name}"
    if model := explanation_set.options.get("model"):
        title += f" with {model}"
    return submit_job(title, build_work_units(explanation_set), owner=owner)


def delete_set(explanation_set: ExplanationSet) -> None:
    """Delete the set with its explanations, unless a study uses it. The cached replies of a language model remain."""
    try:
        with transaction.atomic():
            _lock_set(explanation_set)
            explanation_set.delete()
    except ProtectedError:
        raise BadInput(
            f"A study uses the set {explanation_set.name}. Delete the study, or remove the condition from its draft.",
            code="set_in_use",
            name=explanation_set.name,
        ) from None


def _lock_set(explanation_set: ExplanationSet) -> None:
    """Serialize the deletion of a set with the writing of its explanations. Requires a transaction."""
    if not ExplanationSet.objects.select_for_update().filter(pk=explanation_set.pk).exists():
        raise BadInput("The explanation set has been deleted.", code="set_deleted")


def estimate_cost(explanation_set: ExplanationSet, instance_ids: Sequence[int] | None = None) -> str:
    """A description of what the missing explanations will cost. Empty if they are free."""
    verbalizer = get_set_verbalizer(explanation_set)
    if verbalizer.self_contained():
        return ""
    missing_ids = find_missing_ids(explanation_set, instance_ids)
    if not missing_ids:
        return ""
    return verbalizer.estimate(list(load_set_instances(explanation_set, missing_ids)), explanation_set.dataset.meta)


def compute_explanations(progress: ProgressCallback, set_id: int, instance_ids: list[int]) -> None:
    """Compute and store the missing explanations of `instance_ids`. Idempotent, so a retry repeats no paid request."""
    explanation_set = ExplanationSet.objects.filter(pk=set_id).select_related("dataset").first()
    if explanation_set is None:
        raise BadInput("The set or its dataset was deleted before the explanations were ready.", code="dataset_deleted")
    missing_ids = find_missing_ids(explanation_set, instance_ids)
    if not missing_ids:
        return
    meta = explanation_set.dataset.meta
    verbalizer = get_set_verbalizer(explanation_set)
    verbalizer = verbalizer.fit(lambda: load_set_instances(explanation_set, list_instance_ids(explanation_set)), meta)
    done_count = len(instance_ids) - len(missing_ids)
    for batch in split_into_batches(missing_ids):
        instances = list(load_set_instances(explanation_set, batch))
        if verbalizer.self_contained():
            save_explanations(explanation_set, dict(zip(batch, verbalizer.explain(instances, meta), strict=True)))
            done_count += len(batch)
            progress(done_count / len(instance_ids))
        else:
            for index, explanation in verbalizer.stream(instances, meta):
                save_explanations(explanation_set, {batch[index]: explanation})
                done_count += 1
                progress(done_count / len(instance_ids))
    _require_any_success(explanation_set, instance_ids)


def _require_any_success(explanation_set: ExplanationSet, instance_ids: list[int]) -> None:
    """Fail the job with the most frequent error if no instance has an explanation, so that it can be retried."""
    errors: Counter[str] = Counter()
    for batch in split_into_batches(instance_ids):
        errors.update(explanation_set.explanations.filter(instance__in=batch).values_list("error", flat=True))
        if errors[""]:
            return
    for error, count in errors.most_common(1):
        raise BadInput(
            f"Every {explanation_set.method} explanation failed, {count:,} of {errors.total():,} with: {error}",
            code="all_explanations_failed",
        )


def save_explanations(explanation_set: ExplanationSet, explanations: Mapping[int, Explanation]) -> None:
    """Store explanations by instance id. Only failed ones are overwritten, because a study may use the others."""
    rows = [
        StoredExplanation.from_explanation(explanation_set, instance_id, explanation)
        for instance_id, explanation in explanations.items()
    ]
    with transaction.atomic():
        _lock_set(explanation_set)
        for batch in split_into_batches(list(explanations)):
            explanation_set.explanations.filter(instance__in=batch).exclude(error="").delete()
        StoredExplanation.objects.bulk_create(rows, batch_size=BATCH_SIZE, ignore_conflicts=True)


def load_explanations(explanation_set: ExplanationSet, instance_ids: Sequence[int]) -> dict[int, Explanation]:
    """The stored explanations by instance id, including the failed ones."""
    return {
        stored.instance_id: stored.explanation
        for batch in split_into_batches(instance_ids)
        for stored in StoredExplanation.objects.filter(set=explanation_set, instance__in=batch)
    }


def export_explanations(explanation_set: ExplanationSet, writer: ExplanationWriter, *, summary_only: bool) -> None:
    """Write a computed set. `summary_only` loads just the rows that set the writer's `failures` and `note`."""
    all_ids = list_instance_ids(explanation_set)
    selected_ids = sorted({all_ids[0], *find_missing_ids(explanation_set)}) if summary_only else all_ids
    for batch in split_into_batches(selected_ids):
        explanations = load_explanations(explanation_set, batch)
        writer.write_batch(list(load_instances(batch)), [explanations[pk] for pk in batch])
    writer.count = len(all_ids)


def load_set_instances(explanation_set: ExplanationSet, instance_ids: Sequence[int]) -> Iterator[Instance]:
    """The instances with the attribution set that `explanation_set` explains."""
    return load_instances(instance_ids, explanation_set.dataset.get_score_set_index(explanation_set.scores))


def load_instances(instance_ids: Sequence[int], score_set_index: int = 0) -> Iterator[Instance]:
    for batch in split_into_batches(instance_ids):
        stored_instances = StoredInstance.objects.in_bulk(batch)
        yield from (stored_instances[pk].build_instance(score_set_index) for pk in batch)


def split_into_batches[Id](ids: Sequence[Id]) -> list[list[Id]]:
    return [list(batch) for batch in batched(ids, BATCH_SIZE, strict=False)]
