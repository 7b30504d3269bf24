"""Find the missing or leaking explanations that block a draft from opening."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from annotation.models import Condition, Item, Study
from corpus.exceptions import BadInput, ErrorDetail, Location
from verbalizers.masking.replacement import find_leaks
from verbalizers.services import get_set_verbalizer, load_instances

LARGE_INSTANCE_FIELDS = ["text", "spans", "scores", "extra"]


class IssueCode(StrEnum):
    MISSING = "explanation_missing"
    NOT_IMPORTED = "explanation_not_imported"
    LEAK = "explanation_leak"


class Defect(NamedTuple):
    code: IssueCode
    message: str
    is_pending: bool = False


class ExplanationIssue(NamedTuple):
    item: Item
    condition: str
    code: IssueCode
    message: str
    is_pending: bool  # No attempt to compute the explanation is stored.

    @property
    def is_computable(self) -> bool:
        """Whether computing the explanations again may resolve the issue."""
        return self.code == IssueCode.MISSING

    def to_error_detail(self) -> ErrorDetail:
        key, dataset_name = self.item.instance.key, self.item.dataset.name
        location = Location(f"Item {key} of {dataset_name}, in {self.condition}")
        params = {"item": key, "dataset": dataset_name, "condition": self.condition}
        return ErrorDetail(self.message, self.code, location, params)


def require_valid_explanations(study: Study) -> None:
    if issues := find_explanation_issues(study):
        raise BadInput(
            f"{study.name!r} cannot open: {len(issues)} explanations are missing or leak. "
            "Compute them again, or have their items replaced.",
            *(issue.to_error_detail() for issue in issues),
            code="invalid_explanations",
            count=len(issues),
        )


def find_explanation_issues(study: Study) -> list[ExplanationIssue]:
    """Return the issues ordered by condition, then by item."""
    conditions = study.conditions.select_related("explanations", "dataset")
    defects_by_condition = {condition: dict(_find_defects(study, condition)) for condition in conditions}
    if not any(defects_by_condition.values()):
        return []
    deferred_fields = [f"instance__{field}" for field in LARGE_INSTANCE_FIELDS]
    items = list(study.explained_items.select_related("instance", "dataset").defer(*deferred_fields))
    return [
        ExplanationIssue(item, condition.name, *defects[item.instance_id])
        for condition, defects in defects_by_condition.items()
        for item in items
        if item.instance_id in defects
    ]


def _find_defects(study: Study, condition: Condition) -> Iterator[tuple[int, Defect]]:
    """Yield each invalid explanation of `condition` with its instance id."""
    explanation_set = condition.explanations
    instance_ids = study.explained_items.filter(dataset=condition.dataset_id).values_list("instance", flat=True)
    explanations = explanation_set.explanations.filter(instance__in=instance_ids.order_by())
    errors = dict(explanations.values_list("instance", "error"))
    for instance_id in instance_ids:
        error = errors.get(instance_id)  # None if it was never computed, and empty if it was computed successfully.
        if error != "":
            yield instance_id, _describe_missing_explanation(explanation_set.method, error)

    # A self-contained method has no access to class names, so its explanations need not be loaded.
    task = study.config.get_condition_task(condition.dataset.name, condition.name)
    if study.config.hides_prediction(task) and not get_set_verbalizer(explanation_set).self_contained():
        meta = condition.dataset.meta
        texts = dict(explanations.filter(error="").values_list("instance", "text"))
        for (instance_id, text), instance in zip(texts.items(), load_instances(list(texts)), strict=True):
            if leaks := find_leaks(text, instance, meta):
                yield instance_id, Defect(IssueCode.LEAK, f"the explanation leaks {', '.join(map(repr, leaks))}")


def _describe_missing_explanation(method: str, error: str | None) -> Defect:
    if method == "imported":
        return Defect(IssueCode.NOT_IMPORTED, "the explanation is missing from the imported table")
    if error:
        return Defect(IssueCode.MISSING, f"the explanation is missing ({error.rstrip('.')})")
    return Defect(IssueCode.MISSING, "the explanation is missing", is_pending=True)
