"""The verbalizer of an imported set. `verbalizers.services.imports` stores its explanations."""

from collections.abc import Sequence
from typing import Any

from corpus.exceptions import BadInput
from corpus.instances import Instance, Meta
from verbalizers.base import Explanation, Verbalizer
from verbalizers.translation import mark_translatable


class Imported(Verbalizer):
    kind = "verbalization"
    unmasked_guide = mark_translatable("Below the text is an explanation of the model's prediction.")
    guide = mark_translatable(
        "Below the text is an explanation of the model's prediction. Any class's name is hidden as {placeholder}."
    )
    instant = False

    name: str = "imported"  # type: ignore[misc]  # A study gives the set's name as its method.

    def context(self, meta: Meta) -> Any:
        raise BadInput(
            "Import explanations with `tellwhy import`, then give the name of their set as the method.",
            code="imported_set_required",
        )

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        """Called only for instances that the imported table has no row for."""
        return [Explanation(error=f"The table imported as {self.name!r} has no row for this item.") for _ in instances]
