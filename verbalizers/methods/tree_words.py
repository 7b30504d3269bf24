"""The `tree` condition: a text's strongest words under the Themes SVM, each with its neighbours in the tree."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, PrivateAttr

from corpus.exceptions import BadInput
from corpus.instances import Instance, Meta
from corpus.tokenization.text_normalization import find_pattern_spans
from corpus.tokenization.word_boundaries import find_word_spans
from verbalizers.base import Explanation, MultilingualVerbalizer
from verbalizers.masking.class_patterns import get_class_pattern
from verbalizers.masking.quote_matching import QuoteMatcher
from verbalizers.methods.score_matrix import compute_coverage
from verbalizers.methods.translated_sentences import NO_TREE_WORDS_TEXT, TREE_WORDS_TEXT
from verbalizers.translation import Language, Translator, fill_fields, mark_translatable

if TYPE_CHECKING:
    from verbalizers.trees.forest import Forest


def _format_sentence(neighbours_by_word: dict[str, list[str]], language: Language) -> str:
    get_text = Translator(language).get_text
    if not neighbours_by_word:
        return get_text(NO_TREE_WORDS_TEXT)
    parts = [
        f"“{word}” ({', '.join(neighbours)})" if neighbours else f"“{word}”"
        for word, neighbours in neighbours_by_word.items()
    ]
    return fill_fields(get_text(TREE_WORDS_TEXT), {"words": "; ".join(parts)})


class TreeWords(MultilingualVerbalizer):
    name = "tree"
    kind = "verbalization"
    guide = mark_translatable(
        "Below the text are those of its words that the model usually reacts to most, strongest first. They may "
        "speak for different answers. After each, in brackets, are words that play a like part in other texts."
    )
    instant = False
    learns = True

    words: int = Field(5, ge=1, le=50, description="The most words of the text that are shown.")
    neighbours: int = Field(3, ge=0, le=20, description="Related words shown after each.")
    top: int = Field(1000, ge=1, le=3000, description="Words in each tree.")

    _forest: Forest | None = PrivateAttr(None)

    def context(self, meta: Meta) -> Any:
        return {
            key: value for key, value in super().context(meta).items() if key in ("classes", "synonyms", "language")
        }

    def fit(self, dataset: Callable[[], Iterable[Instance]], meta: Meta) -> Self:
        from verbalizers.trees.forest import Forest  # noqa: PLC0415  # Loads SciPy.

        fitted = self.model_copy()
        fitted._forest = Forest.fit(((instance.text, instance.prediction) for instance in dataset()), self.top)
        return fitted

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        if self._forest is None:
            raise BadInput("The method `tree` learns from a whole dataset: call `fit` first.", code="not_fitted")
        strengths = self._forest.compute_strengths([instance.text for instance in instances])
        explanations = []
        for instance, (start, end) in zip(instances, pairwise(strengths.indptr), strict=True):
            nodes = strengths.indices[start:end]
            nodes_by_strength = nodes[np.lexsort((nodes, -strengths.data[start:end]))]
            explanations.append(self._explain_instance(instance, meta, self._forest, nodes_by_strength))
        return explanations

    def demonstrate(self, instance: Instance, meta: Meta) -> Explanation:
        """A synthetic instance is in no tree, so it supplies its own neighbours in `extra["related"]`."""
        neighbours_by_word = {word: related[: self.neighbours] for word, related in instance.extra["related"].items()}
        return Explanation(_format_sentence(neighbours_by_word, self.language), list(neighbours_by_word))

    def _explain_instance(self, instance: Instance, meta: Meta, forest: Forest, nodes: Iterable[int]) -> Explanation:
        from corpus.svm.features import normalize_word  # noqa: PLC0415  # Loads SciPy.

        neighbours_by_word = self._select_words(forest, nodes, instance, meta)
        matcher = QuoteMatcher(instance, get_class_pattern(instance, meta))
        spellings: dict[str, str] = {}  # The first spelling of each selected word in the text.
        cited_positions = set()
        for start, end in find_word_spans(instance.text):
            word = normalize_word(instance.text[start:end])
            if word in neighbours_by_word:
                spellings.setdefault(word, instance.text[start:end])
                cited_positions.update(matcher.get_word_positions((start, end)))
        positions = sorted(cited_positions)
        return Explanation(
            text=_format_sentence(
                {spellings[word]: neighbours for word, neighbours in neighbours_by_word.items()}, self.language
            ),
            quotes=[spellings[word] for word in neighbours_by_word],
            coverage=compute_coverage(instance, positions),
            details={"positions": positions},
        )

    def _select_words(
        self, forest: Forest, nodes: Iterable[int], instance: Instance, meta: Meta
    ) -> dict[str, list[str]]:
        """The words of the first `nodes`, each with its neighbours. Class mentions are skipped, as they would leak."""

        def is_displayable(word: str) -> bool:
            return not find_pattern_spans(get_class_pattern(instance, meta, word), word)

        neighbours_by_word: dict[str, list[str]] = {}
        for node in nodes:
            if len(neighbours_by_word) == self.words:
                break
            tree, rank = forest.nodes[node]
            word = tree.words[rank]
            if word not in neighbours_by_word and is_displayable(word):
                neighbours = (tree.words[neighbour] for neighbour in tree.iterate_neighbours(rank))
                neighbours_by_word[word] = list(islice(filter(is_displayable, neighbours), self.neighbours))
        return neighbours_by_word
