"""Replace a draft's items whose explanations are missing or leak."""

from collections import defaultdict, deque

from django.db import transaction

from annotation.config import DatasetConfig
from annotation.design.item_pools import ItemPools
from annotation.design.item_selection import build_items, find_eligible_candidates
from annotation.design.sampling import Candidate, Stratum
from annotation.models import Item, Study
from annotation.services.drafts import find_running_job, require_draft, validate_design
from annotation.services.question_checks import validate_questions
from annotation.services.validation import find_explanation_issues
from corpus.exceptions import BadInput, ErrorDetail
from corpus.models import Dataset
from verbalizers.services import split_into_batches

type ReplacementKey = tuple[str, Stratum, tuple[str, ...]]  # A role, a stratum and a `balance` group.


def replace_invalid_items(study: Study) -> int:
    """Replace each invalid item, in every condition, and return their number.

    A replacement has the same stratum and `balance` group, and satisfies the role's `ids` and `where`.

    If the sample uses every instance, invalid trials are dropped, and invalid practice and teaching items are replaced
    by trial items.
    """
    require_draft(study)
    if find_running_job(study):
        raise BadInput("The explanations are still being computed.", code="explanations_in_progress")
    invalid_items = list(dict.fromkeys(issue.item for issue in find_explanation_issues(study)))
    replacements: list[Item] = []
    for dataset_config in study.config.datasets:
        if dataset_items := [item for item in invalid_items if item.dataset.name == dataset_config.name]:
            used_items = [*study.items.all(), *replacements]
            replacements += _select_replacements(study, dataset_config, dataset_items, used_items)
    _save_replacements(study, invalid_items, replacements)
    return len(invalid_items)


@transaction.atomic
def _save_replacements(study: Study, invalid_items: list[Item], replacements: list[Item]) -> None:
    require_draft(Study.objects.select_for_update().get(pk=study.pk))
    for batch in split_into_batches([item.pk for item in invalid_items]):
        study.items.filter(pk__in=batch).update(role=Item.Role.REPLACED)
    for item in replacements:
        item.study = study
    # A conflict means that a trial item becomes a practice or teaching item.
    Item.objects.bulk_create(
        replacements, update_conflicts=True, unique_fields=["study", "instance"], update_fields=["role"]
    )
    shapes = study.get_dataset_shapes()
    if not all(shape.item_count for shape in shapes):
        raise BadInput(
            "Every item of a dataset is faulty, so replacing them would leave nothing to show.", code="no_valid_items"
        )
    validate_design(study.config, shapes)
    validate_questions(study.config, list(study.conditions.all()), study.shown_items)


def _select_replacements(
    study: Study, dataset_config: DatasetConfig, invalid_items: list[Item], used_items: list[Item]
) -> list[Item]:
    """Return unsaved items for `invalid_items`, which all belong to the dataset of `dataset_config`."""
    dataset = invalid_items[0].dataset
    pools = ItemPools(dataset, dataset_config)
    unused_ids = _group_candidates(_find_unused_candidates(study, dataset, dataset_config, used_items), pools)
    can_drop_trials = dataset_config.sample.size is None and not dataset_config.sample.balance
    trial_ids = _group_candidates(
        _find_valid_trials(study, dataset, set(invalid_items)) if can_drop_trials else [], pools
    )
    roles: dict[int, str] = {}
    errors = []
    for item in invalid_items:
        stratum = _build_candidate(item).stratum
        key = (item.role, stratum, pools.get_group(item.instance_id, item.role))
        instance_id = _pop_unassigned_id(unused_ids[key], roles)
        if instance_id is None and item.role != Item.Role.TRIAL:
            instance_id = _pop_unassigned_id(trial_ids[key], roles)
        if instance_id is not None:
            roles[instance_id] = item.role
        elif not (item.role == Item.Role.TRIAL and can_drop_trials):
            errors.append(_build_no_replacement_error(item, stratum, pools.sections[item.role].is_chosen))
    if errors:
        raise BadInput(*errors)
    return build_items(dataset, roles)


def _find_unused_candidates(
    study: Study, dataset: Dataset, dataset_config: DatasetConfig, used_items: list[Item]
) -> list[Candidate]:
    required_fields = study.config.get_required_fields(dataset_config)
    explanation_sets = [condition.explanations for condition in study.conditions.filter(dataset=dataset)]
    candidates, _ = find_eligible_candidates(
        dataset, dataset_config, study.config.seed, used_items, required_fields, explanation_sets
    )
    return candidates


def _find_valid_trials(study: Study, dataset: Dataset, invalid_items: set[Item]) -> list[Candidate]:
    trials = study.items.filter(dataset=dataset, role=Item.Role.TRIAL).select_related("instance")
    return [_build_candidate(item) for item in trials if item not in invalid_items]


def _build_candidate(item: Item) -> Candidate:
    return Candidate(item.instance_id, item.instance.prediction, item.instance.label)


def _group_candidates(candidates: list[Candidate], pools: ItemPools) -> defaultdict[ReplacementKey, deque[int]]:
    instance_ids: defaultdict[ReplacementKey, deque[int]] = defaultdict(deque)
    for role in pools.sections:
        for candidate in pools.filter_candidates(candidates, role):
            instance_ids[role, candidate.stratum, candidate.group].append(candidate.id)
    return instance_ids


def _pop_unassigned_id(instance_ids: deque[int], roles: dict[int, str]) -> int | None:
    """An instance may be queued for several roles, so skip those that `roles` already holds."""
    while instance_ids:
        instance_id = instance_ids.popleft()
        if instance_id not in roles:
            return instance_id
    return None


def _build_no_replacement_error(item: Item, stratum: Stratum, is_chosen: bool) -> ErrorDetail:
    if stratum.label is None:
        description = "no label"
    else:
        description = f"label {stratum.label!r} and a {'wrong' if stratum.is_misclassified else 'right'} prediction"
    if is_chosen:
        description += " that fits `ids`, `where` and `balance`"
    return ErrorDetail(
        f"Item {item.instance.key} cannot be replaced: no instance with {description} is left.",
        "no_replacement",
        params={"item": item.instance.key, **stratum._asdict()},
    )
