"""The methods that display a saliency map directly, and the two controls: no explanation and a placebo."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from corpus.instances import Instance, Meta
from verbalizers.base import Explanation, ExplanationKind, Verbalizer, draw
from verbalizers.translation import mark_translatable


class NoExplanation(Verbalizer):
    name = "none"
    kind = "none"
    guide = "The text comes without an explanation. Guess from the text alone."

    def context(self, meta: Meta) -> None:
        return None

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        return [Explanation() for _ in instances]


class Heatmap(Verbalizer):
    name = "heatmap"
    kind: ClassVar[ExplanationKind] = "picture"
    guide = mark_translatable(
        "Words in orange support the model's prediction, whichever that is, and words in blue speak against it. "
        "The stronger the colour, the more the word counted."
    )

    def context(self, meta: Meta) -> None:
        return None

    def get_scores(self, instance: Instance) -> NDArray[np.float64]:
        return instance.scores

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        explanations = []
        for instance in instances:
            scores = self.get_scores(instance)
            max_magnitude = np.abs(scores).max(initial=0) or 1
            explanations.append(Explanation(shading=(scores / max_magnitude).tolist()))
        return explanations


class Bars(Heatmap):
    name = "bars"
    kind = "chart"
    guide = mark_translatable(
        "Above each word is a small column. An orange one that rises supports the model's prediction, whichever that "
        "is, and a blue one that hangs down speaks against it. The longer the column, the more the word counted."
    )


class Placebo(Heatmap):
    """The heatmap with its scores shuffled among the words. Its markup and instructions are identical."""

    name = "random"

    seed: int = Field(0, description="Chooses the shuffle.")

    def get_scores(self, instance: Instance) -> NDArray[np.float64]:
        return np.random.default_rng(draw(self.seed, instance)).permutation(instance.scores)

    def demonstrate(self, instance: Instance, meta: Meta) -> Explanation:
        """The instructions show an unshuffled heatmap, so that they do not reveal the placebo."""
        return Heatmap().demonstrate(instance, meta)
