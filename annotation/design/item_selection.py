"""Select a study's items from a stored dataset."""

import random
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from django.db.models import QuerySet

from annotation.config import DatasetConfig
from annotation.design.item_pools import ItemPools, format_names
from annotation.design.sampling import Candidate, sample_balanced_candidates, sample_balanced_examples, sample_examples
from annotation.models import Item
from corpus.exceptions import BadInput, Location
from corpus.models import Dataset, StoredInstance
from corpus.readers.task_fields import COLUMNS_BY_KEY
from verbalizers.models import ExplanationSet
from verbalizers.registry import create_verbalizer
from verbalizers.services import find_missing_ids, load_instances, split_into_batches


class FilterCounts(NamedTuple):
    """The number of instances that each filter removed, in the order in which the filters apply."""

    too_long: int
    incomplete: int
    not_imported: int
    duplicate: int
    already_used: int
    low_coverage: int


class FieldHint(NamedTuple):
    valid_value: str
    command: str  # Computes the field.


HINT_SAMPLE_SIZE = 200
FIELD_HINTS = {
    "confidence": FieldHint("a probability from 0 to 1", "tellwhy explain"),
    "counterfactual": FieldHint("a text with its prediction", "tellwhy explain --counterfactuals"),
}
FILTER_DESCRIPTIONS = {
    "too_long": "are longer than `max_words`",
    "incomplete": "lack a `label`, `confidence` or `counterfactual` that the task needs",
    "not_imported": "lack an explanation in an imported set",
    "duplicate": "repeat another's text",
    "already_used": "have a text that the study already takes from another dataset",
    "low_coverage": "are below `min_coverage`",
}


def select_items(
    dataset: Dataset,
    config: DatasetConfig,
    seed: int,
    used_items: Iterable[Item],
    required_fields: Collection[str] = (),
    explanation_sets: Iterable[ExplanationSet] = (),
) -> list[Item]:
    """Return unsaved trial, practice and teaching items. Their texts are distinct, also from those of `used_items`."""
    pools = ItemPools(dataset, config)
    candidates, filter_counts = find_eligible_candidates(
        dataset, config, seed, used_items, required_fields, explanation_sets
    )
    try:
        if filter_counts.incomplete and not filter_counts.not_imported and not candidates:
            raise build_missing_fields_error(dataset, required_fields)
        _validate_choices(pools, candidates)
        if config.sample.equal_labels:
            _require_every_label(dataset, pools.filter_candidates(candidates, Item.Role.TRIAL))
        roles = assign_roles(candidates, config, pools)
    except BadInput as error:
        raise _add_filter_counts(error, dataset, filter_counts) from error
    return build_items(dataset, roles)


def build_missing_fields_error(dataset: Dataset, required_fields: Collection[str]) -> BadInput:
    """The error for a dataset in which no instance has all of `required_fields`. It says how to get them."""
    fields = sorted(required_fields)
    sentences = [f"The task needs instances with {' and '.join(f'`{name}`' for name in fields)}."]
    instances = dataset.instances.order_by("position")[:HINT_SAMPLE_SIZE]
    for name in fields:
        if name not in FIELD_HINTS or any(getattr(stored.instance, name) is not None for stored in instances):
            continue
        if any(stored.extra.get(column) for stored in instances for column in COLUMNS_BY_KEY[name]):
            sentences.append(
                f"{dataset.name} has such a column, but it was loaded as an ordinary one, because most of its values "
                f"are not {FIELD_HINTS[name].valid_value}. Correct them and load it again."
            )
        else:
            sentences.append(f"{dataset.name} has no `{name}`, which `{FIELD_HINTS[name].command}` can add.")
    return BadInput(" ".join(sentences), code="required_fields_missing", fields=fields)


def build_items(dataset: Dataset, roles: dict[int, str]) -> list[Item]:
    """Return an unsaved item for each entry of `roles`, which is keyed by instance id."""
    coverages = compute_coverages(dataset, roles)
    return [Item(dataset=dataset, instance_id=pk, role=role, coverage=coverages[pk]) for pk, role in roles.items()]


def _add_filter_counts(error: BadInput, dataset: Dataset, filter_counts: FilterCounts) -> BadInput:
    """Locate a sampling error at `dataset`, and append what the filters removed, also as the `filter_note` param."""
    counts = filter_counts._asdict()
    reasons = ", ".join(f"{count:,} {FILTER_DESCRIPTIONS[name]}" for name, count in counts.items() if count)
    note = f"Of its {dataset.size:,} instances, {reasons}." if reasons else ""
    (detail,) = error.errors
    return BadInput(
        replace(
            detail,
            message=f"{detail.message} {note}".strip(),
            location=Location(f"Dataset {dataset.name!r}"),
            params={**detail.params, **counts, "dataset": dataset.name, "filter_note": note},
        )
    )


def _require_every_label(dataset: Dataset, candidates: list[Candidate]) -> None:
    labels = {label for label in dataset.instances.values_list("label", flat=True).distinct() if label}
    if missing_labels := labels - {candidate.label for candidate in candidates}:
        label = min(missing_labels)
        raise BadInput(
            f"`equal_labels` needs instances labelled {label!r}, but none is left.",
            code="label_filtered_out",
            label=label,
        )


def _validate_choices(pools: ItemPools, candidates: list[Candidate]) -> None:
    for role, section in pools.sections.items():
        if not section.is_chosen:
            continue
        eligible_ids = {candidate.id for candidate in pools.filter_candidates(candidates, role)}
        if keys := [key for key in section.ids or () if pools.pks_by_key[key] not in eligible_ids]:
            message = f"`ids` lists {format_names(keys)}, which the other keys or the task exclude."
            raise BadInput(message, code="ineligible_id", ids=keys)
        if not eligible_ids:
            message = f"no instance has the values that `where` and `balance` require of {role} items."
            raise BadInput(message, code="no_matching_instances", role=role)


def assign_roles(candidates: list[Candidate], config: DatasetConfig, pools: ItemPools) -> dict[int, str]:
    """Return the role of each selected instance id. Examples that have their own rules are selected first."""
    example_roles: dict[int, str] = {}
    remaining_roles: list[str] = []  # One entry for each example that has no rule.
    for role, section in ((Item.Role.PRACTICE, config.practice), (Item.Role.TEACHING, config.teaching)):
        if section.is_chosen:
            examples = sample_balanced_examples(pools.filter_candidates(candidates, role), section.count)
            _require_examples(examples, section.count)
            example_roles |= {example.id: role for example in examples}
            candidates = _exclude_candidates(candidates, examples)
        else:
            remaining_roles += [role] * section.count

    trial_pool = pools.filter_candidates(candidates, Item.Role.TRIAL)
    example_pool = pools.filter_candidates(candidates, remaining_roles[0]) if remaining_roles else []
    if config.sample.size:
        trials = sample_balanced_candidates(trial_pool, config.sample)
        examples = sample_examples(_exclude_candidates(example_pool, trials), len(remaining_roles))
    else:  # The trials take all remaining candidates, so select the examples first and reserve one trial.
        examples = sample_examples(_exclude_candidates(example_pool, trial_pool[:1]), len(remaining_roles))
        trials = sample_balanced_candidates(_exclude_candidates(trial_pool, examples), config.sample)
    _require_examples(examples, len(remaining_roles))
    example_roles |= {example.id: role for example, role in zip(examples, remaining_roles, strict=True)}
    return {**dict.fromkeys(sorted(trial.id for trial in trials), Item.Role.TRIAL), **example_roles}


def _require_examples(examples: list[Candidate], required_count: int) -> None:
    if len(examples) < required_count:
        raise BadInput(
            f"practice and teaching need {required_count} instances beside the trials: "
            f"there are {required_count - len(examples)} too few.",
            code="too_few_examples",
            required=required_count,
            available=len(examples),
        )


def _exclude_candidates(candidates: list[Candidate], excluded: list[Candidate]) -> list[Candidate]:
    excluded_ids = {candidate.id for candidate in excluded}
    return [candidate for candidate in candidates if candidate.id not in excluded_ids]


def find_eligible_candidates(
    dataset: Dataset,
    config: DatasetConfig,
    seed: int,
    used_items: Iterable[Item],
    required_fields: Collection[str] = (),
    explanation_sets: Iterable[ExplanationSet] = (),
) -> tuple[list[Candidate], FilterCounts]:
    """Return the instances that any role may use, shuffled.

    An annotator must not see a text twice, so duplicate texts and the texts of `used_items` are removed too.
    Imported explanations cannot be computed, so an instance needs one in each imported set of `explanation_sets`.
    """
    sample, chosen_keys = config.sample, set(config.chosen_ids)
    if sample.min_coverage and not dataset.has_scores:
        raise BadInput(f"`min_coverage` needs attribution scores, and {dataset.name} has none.", code="scores_required")
    instances = dataset.instances.order_by("position")
    if sample.max_words:
        instances = instances.filter(length__lte=sample.max_words)
    within_length_count = instances.count()
    incomplete_ids = find_incomplete_ids(instances, required_fields)
    not_imported_ids = {
        pk for imported in explanation_sets if imported.is_imported for pk in find_missing_ids(imported)
    }
    not_imported_count = 0
    candidates_by_hash: dict[int, Candidate] = {}
    for text, key, pk, prediction, label in instances.values_list(
        "text", "key", "pk", "prediction", "label"
    ).iterator():
        if pk in incomplete_ids:
            continue
        text_hash = _hash_normalized_text(text)
        if pk in not_imported_ids:
            not_imported_count += 1
        elif text_hash not in candidates_by_hash or key in chosen_keys:
            candidates_by_hash[text_hash] = Candidate(pk, prediction, label)

    used_instances = load_instances([item.instance_id for item in used_items])
    used_hashes = {_hash_normalized_text(instance.text) for instance in used_instances}
    candidates = [candidate for text_hash, candidate in candidates_by_hash.items() if text_hash not in used_hashes]
    unused_count = len(candidates)
    if sample.min_coverage:
        coverages = compute_coverages(dataset, (candidate.id for candidate in candidates))
        candidates = [candidate for candidate in candidates if (coverages[candidate.id] or 0) >= sample.min_coverage]
    random.Random(seed).shuffle(candidates)
    return candidates, FilterCounts(
        too_long=dataset.size - within_length_count,
        incomplete=len(incomplete_ids),
        not_imported=not_imported_count,
        duplicate=within_length_count - len(incomplete_ids) - not_imported_count - len(candidates_by_hash),
        already_used=len(candidates_by_hash) - unused_count,
        low_coverage=unused_count - len(candidates),
    )


def find_incomplete_ids(instances: QuerySet[StoredInstance], required_fields: Collection[str]) -> set[int]:
    """The ids of the instances that lack one of the attributes `required_fields`."""
    return {
        stored.pk
        for name in required_fields
        for stored in instances.iterator()
        if getattr(stored.instance, name) is None
    }


def _hash_normalized_text(text: str) -> int:
    """Texts that differ only in letter case or whitespace have the same hash."""
    return hash(text.casefold().encode().translate(None, b" \t\r\n"))


def compute_coverages(dataset: Dataset, instance_ids: Iterable[int]) -> dict[int, float | None]:
    """Return the coverage of the default `template` method, which the paper uses for sampling and for subsets."""
    if not dataset.has_scores:
        return dict.fromkeys(instance_ids)
    template = create_verbalizer("template")
    coverages: dict[int, float | None] = {}
    for batch in split_into_batches(list(instance_ids)):
        explanations = template.explain(list(load_instances(batch)), dataset.meta)
        coverages |= {pk: explanation.coverage for pk, explanation in zip(batch, explanations, strict=True)}
    return coverages
