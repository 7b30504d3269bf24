"""The plug-in interface: `Verbalizer` and its result, `Explanation`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from corpus.instances import Instance, Meta
from verbalizers.registry import create_verbalizer, find_verbalizer_class
from verbalizers.translation import Language, get_translator

# How an explanation is rendered: not at all, as shaded words, as a bar per word, as its quotes, or as its text.
ExplanationKind = Literal["none", "picture", "chart", "list", "verbalization"]

# By kind, the instant method that `demonstrate` uses for a method that is not instant. The default is the heatmap.
DEMONSTRATION_METHODS = {"list": "rationale", "verbalization": "template"}


@dataclass(slots=True)
class Explanation:
    text: str = ""
    quotes: list[str] = field(default_factory=list)
    coverage: float | None = None
    shading: list[float] | None = None  # For pictures and charts: a value from -1 to 1 per word.
    details: dict[str, Any] = field(default_factory=dict)  # For researchers only: cited positions, prompt, raw reply.
    error: str = ""  # Why the explanation failed. A failed explanation is never shown to annotators.

    def unmask(self) -> Self:
        """The explanation with its class names, for a screen that shows the prediction."""
        return replace(self, text=self.details.get("unmasked", self.text))


class Verbalizer(BaseModel, ABC):
    """A method that presents saliency maps. Its pydantic fields are its options."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    kind: ClassVar[ExplanationKind]
    # The reading instructions for annotators. They must not name the method.
    guide: ClassVar[str]
    unmasked_guide: ClassVar[str] = ""  # Replaces a `guide` that mentions masking, where the prediction is shown.
    # True if it explains any instance immediately, from its words and scores alone. Such a method never reads the
    # prediction, so it cannot leak it, and it can explain the example in the instructions.
    instant: ClassVar[bool] = True
    # True if `fit` trains it on the whole dataset. Its explanations are then computed in a single work unit.
    learns: ClassVar[bool] = False
    # The options that do not affect the explanations, such as a timeout. They are excluded from the fingerprint.
    local_options: ClassVar[set[str]] = set()

    @classmethod
    def self_contained(cls) -> bool:
        """Whether it uses only the dataset's words and scores, and therefore is free and cannot name a class."""
        return cls.instant or cls.learns

    @property
    def parameters(self) -> dict[str, Any]:
        """The options that affect the explanations, including the defaults."""
        return self.model_dump(mode="json", exclude=self.local_options)

    def context(self, meta: Meta) -> Any:
        """The JSON-serializable part of `meta` that affects the explanations. If it changes, they are recomputed."""
        context = meta.to_dict() | {"classes": sorted(meta.classes)}
        if meta.language is None:  # Keeps the fingerprints of the sets that were stored before this key existed.
            del context["language"]
        return context

    def fit(self, dataset: Callable[[], Iterable[Instance]], meta: Meta) -> Self:
        """Return a verbalizer that is ready to explain `dataset`. Each call of `dataset` iterates from the start."""
        return self

    def estimate(self, instances: Sequence[Instance], meta: Meta) -> str:
        """Describe the cost of explaining `instances`, for the user to confirm. Empty if it is free."""
        return ""

    @abstractmethod
    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        """Return one explanation per instance. It must not depend on the other instances of the batch."""

    def demonstrate(self, instance: Instance, meta: Meta) -> Explanation:
        """Explain a synthetic `instance` for the instructions and attention checks, without `fit` or a request."""
        if self.instant:
            return self.explain([instance], meta)[0]
        method = DEMONSTRATION_METHODS.get(self.kind, "heatmap")
        verbalizer = create_verbalizer(method, get_language_options(method, get_translator().language))
        return verbalizer.explain([instance], meta)[0]

    def stream(self, instances: Sequence[Instance], meta: Meta) -> Iterator[tuple[int, Explanation]]:
        """Yield each instance's index and explanation as soon as it is available, in any order."""
        yield from enumerate(self.explain(instances, meta))


class MultilingualVerbalizer(Verbalizer):
    """A method that writes sentences. A study passes it its `language`."""

    # English is never serialized, which keeps the fingerprints of the sets that were stored before this option existed.
    language: Language = Field(
        "en",
        exclude_if=lambda language: language == "en",
        description="Of the sentences. A study in another language than English passes on its own.",
    )


def get_language_options(method: str, language: Language) -> dict[str, str]:
    """The options with which `method` writes in `language`. Empty if it writes no sentences, or by default does."""
    verbalizer_class = find_verbalizer_class(method)
    if language != "en" and verbalizer_class and issubclass(verbalizer_class, MultilingualVerbalizer):
        return {"language": language}
    return {}


def draw(seed: int, instance: Instance) -> int:
    """Return 256 pseudo-random bits that depend only on `seed` and the text, not on the batch or the prediction."""
    return int.from_bytes(sha256(f"{seed} {instance.text}".encode()).digest())
