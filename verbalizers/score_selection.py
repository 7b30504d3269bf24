"""Select the attribution set that a method explains, and refuse a method that needs scores where there are none."""

from collections.abc import Sequence

from corpus.exceptions import BadInput
from corpus.instances import Instance
from verbalizers.base import Verbalizer


def needs_scores(verbalizer_class: type[Verbalizer]) -> bool:
    """Every computed explanation is derived from a saliency map. Imported sets are not computed."""
    return verbalizer_class.kind != "none"


def require_scores(verbalizer: Verbalizer, has_scores: bool) -> None:
    if not has_scores and needs_scores(type(verbalizer)):
        raise BadInput(
            f"The method {verbalizer.name} needs attribution scores, and the dataset has none. "
            "Use `none` or imported explanations, or load a file with `tokens` and `scores`.",
            code="scores_required",
            method=verbalizer.name,
        )


def select_scores(instances: Sequence[Instance], verbalizer: Verbalizer, scores: str | None) -> Sequence[Instance]:
    """Return a file's `instances` with the attribution set named `scores`, or by default the first."""
    require_scores(verbalizer, all(instance.has_scores for instance in instances[:1]))
    return [instance.select_scores(scores) for instance in instances] if scores else instances
