"""Stratified sampling of a study's items, following the heuristics of Feldhus et al. 2023, appendix D."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from annotation.config_sections.items import SampleConfig
from corpus.exceptions import BadInput


class Stratum(NamedTuple):
    label: str | None
    is_misclassified: bool


class Candidate(NamedTuple):
    id: int  # The instance's primary key.
    prediction: str
    label: str | None
    group: tuple[str, ...] = ()  # Its values in the `balance` columns.

    @property
    def stratum(self) -> Stratum:
        return Stratum(self.label, self.label not in (None, self.prediction))


def sample_candidates(shuffled: Sequence[Candidate], sample: SampleConfig) -> list[Candidate]:
    """Return the first candidates that satisfy `sample`. Without `sample.size`, return as many as possible."""
    unlabelled_count = sum(candidate.label is None for candidate in shuffled)
    if unlabelled_count and (sample.equal_labels or sample.model_wrong is not None):
        raise BadInput(
            f"`equal_labels` and `model_wrong` need true labels, and {unlabelled_count:,} instances have none.",
            code="labels_required",
            count=unlabelled_count,
        )
    strata = [_get_constrained_stratum(candidate, sample) for candidate in shuffled]
    if sample.size:
        quotas = _compute_quotas(Counter(strata), sample.size, sample)
    else:
        quotas = _compute_largest_quotas(Counter(strata), sample)
    selected = []
    for candidate, stratum in zip(shuffled, strata, strict=True):
        if quotas[stratum]:
            quotas[stratum] -= 1
            selected.append(candidate)
    return selected


def sample_balanced_candidates(shuffled: Sequence[Candidate], sample: SampleConfig) -> list[Candidate]:
    """Take equally many from each `balance` group. The other keys of `sample` apply within each group."""
    if not sample.balance or not shuffled:
        return sample_candidates(shuffled, sample)
    groups = _split_into_groups(shuffled)

    def sample_groups(group_size: int) -> list[Candidate]:
        group_sample = sample.model_copy(update={"size": group_size})
        return [candidate for group in groups for candidate in sample_candidates(group, group_sample)]

    if sample.size:
        return sample_groups(_compute_group_size(groups, sample.size))
    for group_size in range(min(len(sample_candidates(group, sample)) for group in groups), 1, -1):
        try:
            return sample_groups(group_size)
        except BadInput:
            continue
    return sample_groups(1)


def sample_balanced_examples(shuffled: Sequence[Candidate], count: int) -> list[Candidate]:
    """Return up to `count` candidates, equally many from each `balance` group."""
    groups = _split_into_groups(shuffled)
    group_size = _compute_group_size(groups, count) if len(groups) > 1 else count
    return [candidate for group in groups for candidate in sample_examples(group, group_size)]


def _split_into_groups(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[candidate.group].append(candidate)
    return list(groups.values())


def _compute_group_size(groups: list[list[Candidate]], size: int) -> int:
    group_size, remainder = divmod(size, len(groups))
    if remainder:
        raise BadInput(
            f"`balance` needs a size that is divisible by the {len(groups)} combinations of values, got {size}.",
            code="size_not_divisible_by_groups",
            size=size,
            group_count=len(groups),
        )
    for group in groups:
        _require_available(group_size, len(group), "balance", f"instances with {', '.join(map(repr, group[0].group))}")
    return group_size


def sample_examples(shuffled: Sequence[Candidate], count: int) -> list[Candidate]:
    """Return up to `count` practice or teaching candidates, round-robin over the predicted classes."""
    class_counts: Counter[str] = Counter()

    def rank_within_class(candidate: Candidate) -> int:
        class_counts[candidate.prediction] += 1
        return class_counts[candidate.prediction]

    return sorted(shuffled, key=rank_within_class)[:count]


def _get_constrained_stratum(candidate: Candidate, sample: SampleConfig) -> Stratum:
    """Collapse the dimensions that `sample` does not constrain, so that they follow the dataset's distribution."""
    label, is_misclassified = candidate.stratum
    if sample.equal_labels is False:
        label = None
    if sample.model_wrong is None:
        is_misclassified = False
    return Stratum(label, is_misclassified)


def _compute_largest_quotas(available: Counter[Stratum], sample: SampleConfig) -> Counter[Stratum]:
    """Return the quotas of the largest feasible size. If none is feasible, raise the error of the smallest."""
    error_rate = sample.model_wrong or 0
    sizes = list(range(1, available.total() + 1))
    if 0 < error_rate < 1:  # Skip sizes at which the right or the wrong predictions would round to zero.
        sizes = [size for size in sizes if 0 < round(size * error_rate) < size]
    for size in reversed(sizes[1:]):
        try:
            return _compute_quotas(available, size, sample)
        except BadInput:
            continue
    return _compute_quotas(available, sizes[0] if sizes else max(available.total(), 1), sample)


def _compute_quotas(available: Counter[Stratum], size: int, sample: SampleConfig) -> Counter[Stratum]:
    """Return the number of candidates to take from each stratum. The lists below have one entry for each label."""
    _require_available(size, available.total(), "size", "instances")
    labels = list(dict.fromkeys(stratum.label for stratum in available))
    right_available = [available[Stratum(label, False)] for label in labels]
    wrong_available = [available[Stratum(label, True)] for label in labels]
    label_available = [right + wrong for right, wrong in zip(right_available, wrong_available, strict=True)]
    if sample.equal_labels:
        _require_equal_labels(size, dict(zip(labels, label_available, strict=True)))
    zeros = [0] * len(labels)
    label_quotas = _distribute_evenly(size, zeros, label_available)

    # The bounds on each label's wrong predictions, given `label_quotas`.
    min_wrong = [max(0, quota - right) for quota, right in zip(label_quotas, right_available, strict=True)]
    max_wrong = [min(quota, wrong) for quota, wrong in zip(label_quotas, wrong_available, strict=True)]
    wrong_count = round(size * (sample.model_wrong or 0))
    right_count = size - wrong_count
    _require_available(wrong_count, sum(wrong_available), "model_wrong", "wrong predictions")
    _require_available(right_count, sum(right_available), "model_wrong", "right predictions")
    if sample.equal_labels:
        _require_available(wrong_count, sum(max_wrong), "model_wrong", "wrong predictions among equal labels")
        _require_available(right_count, size - sum(min_wrong), "model_wrong", "right predictions among equal labels")

    if sum(min_wrong) <= wrong_count <= sum(max_wrong):
        wrong_quotas = _distribute_evenly(wrong_count, min_wrong, max_wrong)
    else:  # `equal_labels` is not required, so `model_wrong` takes precedence over the balance of labels.
        if wrong_count < sum(min_wrong):
            wrong_quotas = _distribute_evenly(wrong_count, zeros, min_wrong)
        else:
            wrong_quotas = _distribute_evenly(wrong_count, max_wrong, wrong_available)
        max_label_quotas = [wrong + right for wrong, right in zip(wrong_quotas, right_available, strict=True)]
        label_quotas = _distribute_evenly(size, wrong_quotas, max_label_quotas)

    quotas: Counter[Stratum] = Counter()
    for label, label_quota, wrong_quota in zip(labels, label_quotas, wrong_quotas, strict=True):
        quotas[Stratum(label, False)] = label_quota - wrong_quota
        quotas[Stratum(label, True)] = wrong_quota
    return quotas


def _require_equal_labels(size: int, available_by_label: dict[str | None, int]) -> None:
    label_count = len(available_by_label)
    label_quota, remainder = divmod(size, label_count)
    for label, available in available_by_label.items():
        _require_available(label_quota, available, "equal_labels", f"instances labelled {label!r}")
    if remainder:
        raise BadInput(
            f"`equal_labels` needs a size that is divisible by the {label_count} labels, got {size}.",
            code="size_not_divisible",
            size=size,
            label_count=label_count,
        )


def _require_available(required: int, available: int, key: str, description: str) -> None:
    """`key` is the constraint in `sample`, and `description` is a plural noun phrase for what it counts."""
    if required > available:
        raise BadInput(
            f"`{key}` needs {required:,} {description}, but there are {available:,}: {required - available:,} too few.",
            code="too_few_instances",
            key=key,
            description=description,
            required=required,
            available=available,
        )


def _distribute_evenly(total: int, lower_bounds: list[int], upper_bounds: list[int]) -> list[int]:
    """Return integers that sum to `total` and are as equal as their bounds allow (water-filling)."""

    def clamp_level(level: int) -> list[int]:
        return [min(max(level, lower), upper) for lower, upper in zip(lower_bounds, upper_bounds, strict=True)]

    level = bisect_right(range(total + 1), total, key=lambda level: sum(clamp_level(level))) - 1
    counts, next_counts = clamp_level(level), clamp_level(level + 1)
    incrementable = [index for index, count in enumerate(counts) if next_counts[index] > count]
    for index in incrementable[: total - sum(counts)]:
        counts[index] += 1
    return counts
