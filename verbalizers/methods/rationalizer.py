"""`learned-rationale`: the words that a small model attends to when it is trained to reproduce the predictions."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from math import ceil
from statistics import fmean
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from corpus.exceptions import BadInput
from corpus.instances import Instance, Meta
from verbalizers.base import Explanation, Verbalizer
from verbalizers.methods.extractive import Rationale
from verbalizers.methods.score_matrix import compute_coverage
from verbalizers.methods.sentence_templates import add_quotation_marks

if TYPE_CHECKING:
    from verbalizers.methods.attention import AttentionNetwork, WordIds

MIN_INSTANCES = 10
MAX_INSTANCES = 25_000  # A larger dataset is sampled for training.
MAX_VOCABULARY = 20_000
STEP_RANGE = (100, 2000)  # The bounds of the default for `steps`.
EPOCHS = 5


class LearnedRationale(Verbalizer):
    name = "learned-rationale"
    kind = "list"
    guide = Rationale.guide
    instant = False
    learns = True

    k: int = Field(5, ge=1, le=100, description="The most words listed.")
    size: int = Field(64, ge=2, le=512, description="The length of a word's vector.")
    steps: int | None = Field(None, ge=1, le=1_000_000, description="Of training. Unset: about five passes.")
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed trains the same model.")

    _vocabulary: dict[str, int] = PrivateAttr()
    _classes: list[str] = PrivateAttr()
    _network: AttentionNetwork = PrivateAttr()
    _note: str = PrivateAttr("")

    @model_validator(mode="after")
    def _require_torch(self) -> Self:
        if not find_spec("torch"):
            raise BadInput(
                'it needs the `models` extra: run `pip install ".[models]"` in Tellwhy\'s directory',
                code="missing_extra",
                extra="models",
            )
        return self

    def context(self, meta: Meta) -> None:
        return None

    def fit(self, dataset: Callable[[], Iterable[Instance]], meta: Meta) -> Self:
        instance_count = sum(1 for _ in dataset())
        rng = random.Random(self.seed)
        sampled_indices = set(rng.sample(range(instance_count), min(instance_count, MAX_INSTANCES)))
        instances = [instance for index, instance in enumerate(dataset()) if index in sampled_indices]
        class_count = len({instance.prediction for instance in instances})
        if instance_count < MIN_INSTANCES or class_count < 2:
            raise BadInput(
                f"{self.name} needs at least {MIN_INSTANCES} texts and 2 predicted classes, "
                f"got {instance_count} and {class_count}.",
                code="insufficient_training_data",
                instance_count=instance_count,
                class_count=class_count,
            )
        rng.shuffle(instances)

        # A second model, trained without a fifth of the texts, measures generalization as opposed to memorization.
        held_out_count = len(instances) // 5
        held_out = instances[:held_out_count]
        held_out_agreement = self.train_copy(instances[held_out_count:]).measure_agreement(held_out)
        majority_baseline = max(Counter(instance.prediction for instance in held_out).values()) / held_out_count
        fitted = self.train_copy(instances)
        fitted._note = (
            f"The rationalizer reproduces {fitted.measure_agreement(instances):.0%} of the {len(instances):,} "
            f"predictions that it learnt from. Trained without {held_out_count:,} of them, it reproduces "
            f"{held_out_agreement:.0%} of those, where always giving the commonest class would get "
            f"{majority_baseline:.0%}."
        )
        return fitted

    def train_copy(self, instances: Sequence[Instance]) -> Self:
        from verbalizers.methods.attention import BATCH_SIZE, AttentionNetwork  # noqa: PLC0415  # Loads PyTorch.

        document_frequencies = Counter(
            word for instance in instances for word in dict.fromkeys(casefold_words(instance))
        )
        # A word that occurs in a single text would only let the network memorize that text.
        words = [word for word, frequency in document_frequencies.most_common(MAX_VOCABULARY) if frequency > 1]
        fitted = self.model_copy()
        fitted._vocabulary = {word: word_id for word_id, word in enumerate(words, 1)}
        # Classes are ordered by first occurrence, so that their names do not affect the result.
        fitted._classes = list(dict.fromkeys(instance.prediction for instance in instances))
        fitted._network = AttentionNetwork(len(words), len(fitted._classes), self.size, self.seed)
        step_count = self.steps or int(np.clip(ceil(EPOCHS * len(instances) / BATCH_SIZE), *STEP_RANGE))
        targets = [fitted._classes.index(instance.prediction) for instance in instances]
        fitted._network.train_weights([fitted.encode_words(instance) for instance in instances], targets, step_count)
        return fitted

    def encode_words(self, instance: Instance) -> WordIds:
        vocabulary = self._vocabulary  # Pydantic's private attributes are slow to look up.
        return np.array([vocabulary.get(word, 0) for word in casefold_words(instance)], np.int64)

    def measure_agreement(self, instances: Sequence[Instance]) -> float:
        """The fraction of `instances` whose prediction the network reproduces."""
        matches = []
        for instance in instances:
            class_index, _ = self._network.classify_text(self.encode_words(instance))
            matches.append(self._classes[class_index] == instance.prediction)
        return fmean(matches)

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        return [self.explain_instance(instance) for instance in instances]

    def explain_instance(self, instance: Instance) -> Explanation:
        class_index, attention = self._network.classify_text(self.encode_words(instance))
        top_positions = np.argsort(-attention, kind="stable")[: self.k]
        positions = top_positions[attention[top_positions] > 0].tolist()
        quotes = [instance.phrase(position, position) for position in positions]
        is_reproduced = self._classes[class_index] == instance.prediction
        return Explanation(
            text=", ".join(map(add_quotation_marks, quotes)),
            quotes=quotes,
            coverage=compute_coverage(instance, positions),
            details={"positions": sorted(positions), "reproduced": is_reproduced, "note": self._note},
        )


def casefold_words(instance: Instance) -> list[str]:
    return [word.casefold() for word in instance.words]
