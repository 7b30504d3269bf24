"""An instance (a text with an attribution score per word) and the metadata of a dataset."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpus.exceptions import BadInput

PAIR_SEPARATOR = "\n\n"
READ_SETTINGS = (
    "columns",
    "encoding",
    "header",
    "class_map",
)  # Fields of `Meta` that describe a file, not its content.


def require_score_set(name: str, names: list[str]) -> str:
    """Return `name` if it is among a dataset's attribution sets, `names`."""
    if name not in names:
        hint = f"It has: {', '.join(names)}." if names else "It has no named sets."
        raise BadInput(f"The dataset has no attribution set {name!r}. {hint}", code="unknown_score_set", name=name)
    return name


class Counterfactual(NamedTuple):
    """An edit of an instance's text, and the model's prediction for it."""

    text: str
    prediction: str


@dataclass(frozen=True, slots=True, eq=False)
class Instance:
    id: str
    text: str  # As displayed. The two texts of a pair are joined by PAIR_SEPARATOR.
    spans: NDArray[np.int32]  # One row per word: its start and end offsets in `text`.
    scores: NDArray[np.float64]  # One per word. A positive score supports the prediction.
    prediction: str
    label: str | None = None
    second: int | None = None  # In a pair, the index of the second text's first word.
    extra: dict[str, Any] = field(default_factory=dict)
    # All attribution sets by name, the default first, if the file names them. Stored instances hold only `scores`.
    score_sets: dict[str, NDArray[np.float64]] | None = None
    has_scores: bool = True  # If not, `scores` are all 0.

    @property
    def words(self) -> list[str]:
        text = self.text
        return [text[start:end] for start, end in zip(*self.spans.T.tolist(), strict=True)]

    @property
    def confidence(self) -> float | None:
        """The model's probability for its prediction."""
        match self.extra.get("confidence"):
            case int() | float() as probability if 0 <= probability <= 1:
                return float(probability)
        return None

    @property
    def counterfactual(self) -> Counterfactual | None:
        match self.extra.get("counterfactual"):
            case {"text": str(text), "prediction": str(prediction)}:
                return Counterfactual(text, prediction)
        return None

    @property
    def choices(self) -> tuple[str, ...] | None:
        """The instance's own answer options, which replace the dataset's classes."""
        match self.extra.get("choices"):
            case [_, _, *_] as choices if all(isinstance(choice, str) for choice in choices):
                return tuple(choices)
        return None

    def select_scores(self, name: str | None) -> Self:
        """A copy whose `scores` are the attribution set `name`. None selects the default."""
        if not name:
            return self
        score_sets = self.score_sets or {}
        return replace(self, scores=score_sets[require_score_set(name, list(score_sets))])

    def phrase(self, first: int, last: int) -> str:
        """The substring of `text` from word index `first` to word index `last`, inclusive."""
        return self.text[self.spans[first, 0] : self.spans[last, 1]]


@dataclass(frozen=True)
class Meta:
    classes: tuple[str, ...] = ()  # In the order in which annotators see them.
    synonyms: dict[str, list[str]] = field(default_factory=dict)  # Additional words to mask, by class.
    task: str = "text classification"
    noun: str = "text"
    tokenizer: str | None = None
    wording: dict[str, list[str]] = field(default_factory=dict)  # Domain-specific phrases for the sentence templates.
    outputs: list[str] = field(default_factory=list)  # The classes in the model's output order, if that differs.
    language: str | None = None  # Selects the stemmer for masking, alignment and the audit. None is English.
    columns: dict[str, str | int] = field(default_factory=dict)  # By role: a header, a number from 1, or "" for none.
    encoding: str | None = None  # Of a file that is not UTF-8.
    header: bool | None = None  # Whether a table has a header row. None infers it.
    class_map: dict[str, str] = field(default_factory=dict)  # The class of a raw value, or "" for no label.

    def without_read_settings(self) -> Self:
        return replace(self, columns={}, encoding=None, header=None, class_map={})

    def to_dict(self) -> dict[str, Any]:
        """The fields that are stored and fingerprinted."""
        return {key: value for key, value in asdict(self).items() if key not in READ_SETTINGS}
