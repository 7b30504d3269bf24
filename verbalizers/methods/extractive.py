"""The methods that cite words of the text by their scores, as a list or in sentences. They need no model."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from corpus.instances import Instance, Meta
from verbalizers.base import Explanation, ExplanationKind, MultilingualVerbalizer, Verbalizer, draw
from verbalizers.methods import phrase_search
from verbalizers.methods.score_matrix import Mask, Matrix, Phrases, ScoreMatrix, build_score_matrices, compute_coverages
from verbalizers.methods.sentence_templates import Phrasebook, add_quotation_marks, get_phrasebook
from verbalizers.methods.translated_sentences import build_translated_phrasebook
from verbalizers.registry import normalize_keyword
from verbalizers.translation import mark_translatable

PhraseBounds = list[tuple[int, int]]  # The first and last position of each phrase, by descending weight.
QUANTILE_DESCRIPTION = "From 0, which cites every phrase, to 1, which cites the best."


class ExtractiveVerbalizer(Verbalizer):
    @abstractmethod
    def select_phrases(self, matrix: ScoreMatrix) -> Phrases:
        """The phrases to cite: at least one per text that has a positive score."""

    @abstractmethod
    def format_text(
        self, phrasebook: Phrasebook, instance: Instance, quotes: list[str], bounds: PhraseBounds
    ) -> str: ...

    def get_phrasebook(self, meta: Meta) -> Phrasebook:
        return get_phrasebook(meta)

    def context(self, meta: Meta) -> Any:
        return asdict(self.get_phrasebook(meta))

    def explain(self, instances: Sequence[Instance], meta: Meta) -> list[Explanation]:
        phrasebook = self.get_phrasebook(meta)
        explanations: dict[int, Explanation] = {}
        for indices, matrix in build_score_matrices(instances):
            bounds_by_row = _group_bounds_by_row(self.select_phrases(matrix), len(indices))
            positions_by_row = [
                [position for first, last in sorted(bounds) for position in range(first, last + 1)]
                for bounds in bounds_by_row
            ]
            coverages = compute_coverages([instances[index] for index in indices], positions_by_row)
            for index, bounds, positions, coverage in zip(
                indices, bounds_by_row, positions_by_row, coverages, strict=True
            ):
                instance = instances[index]
                quotes = [instance.phrase(first, last) for first, last in bounds]
                text = self.format_text(phrasebook, instance, quotes, bounds) if bounds else phrasebook.no_support
                explanations[index] = Explanation(text, quotes, coverage, details={"positions": positions})
        return [explanations[index] for index in range(len(instances))]


def _group_bounds_by_row(phrases: Phrases, row_count: int) -> list[PhraseBounds]:
    bounds_by_row: list[PhraseBounds] = [[] for _ in range(row_count)]
    columns = phrases.rows.tolist(), phrases.first_positions.tolist(), phrases.last_positions.tolist()
    for row, first, last in zip(*columns, strict=True):
        bounds_by_row[row].append((first, last))
    return bounds_by_row


class Rationale(ExtractiveVerbalizer):
    name = "rationale"
    kind = "list"
    guide = mark_translatable(
        "Below the text are the words that counted most towards the model's prediction, the strongest first."
    )

    k: int = Field(5, ge=1, le=100, description="The most words listed.")

    def select_phrases(self, matrix: ScoreMatrix) -> Phrases:
        return matrix.group_phrases(phrase_search.select_top_words(matrix, self.k), merge_adjacent=False)

    def format_text(self, phrasebook: Phrasebook, instance: Instance, quotes: list[str], bounds: PhraseBounds) -> str:
        return ", ".join(map(add_quotation_marks, quotes))


class SentenceVerbalizer(ExtractiveVerbalizer, MultilingualVerbalizer):
    kind: ClassVar[ExplanationKind] = "verbalization"
    guide = mark_translatable(
        "Below the text, a sentence or two quote the parts that counted most towards the model's prediction."
    )

    seed: int = Field(0, description="Chooses the sentences, never the words cited.")

    def get_phrasebook(self, meta: Meta) -> Phrasebook:
        return get_phrasebook(meta) if self.language == "en" else build_translated_phrasebook(meta, self.language)

    def format_text(self, phrasebook: Phrasebook, instance: Instance, quotes: list[str], bounds: PhraseBounds) -> str:
        return phrasebook.compose_text(quotes, [last > first for first, last in bounds], draw(self.seed, instance))


class WindowSearch(SentenceVerbalizer):
    window: int = Field(5, ge=3, le=11, description="Words that are searched at a time, from 3 to 11.")
    k: int = Field(5, ge=1, le=50, description="Candidate phrases from each search.")
    metric: Annotated[Literal["weighted-average", "quantile"], BeforeValidator(normalize_keyword)] = Field(
        "weighted-average", description="A phrase must beat the mean of the top scores; with quantile, deviations too."
    )
    top_share: float = Field(0.4, gt=0, le=1, description="The share of a text's scores that are its top scores.")
    deviations: float = Field(3.0, ge=0, le=1000, description="For quantile: standard deviations to exceed.")
    q: float = Field(0.0, ge=0, le=1, description=QUANTILE_DESCRIPTION)

    @abstractmethod
    def search_windows(self, matrix: ScoreMatrix, thresholds: Matrix) -> Mask: ...

    def select_phrases(self, matrix: ScoreMatrix) -> Phrases:
        thresholds = phrase_search.compute_top_means(matrix, self.top_share)
        if self.metric == "quantile":
            thresholds = np.maximum(thresholds, self.deviations * phrase_search.compute_standard_deviations(matrix))
        cited = self.search_windows(matrix, thresholds)
        # If no candidate passes, cite the top word, because claiming that no word supports would be false.
        is_empty = ~cited.any(axis=1)
        if is_empty.any():
            cited[is_empty] = phrase_search.select_top_words(matrix, 1)[is_empty]
        return phrase_search.filter_by_quantile(matrix.group_phrases(cited), self.q)


class Convolution(WindowSearch):
    name = "convolution"

    def search_windows(self, matrix: ScoreMatrix, thresholds: Matrix) -> Mask:
        return phrase_search.search_convolution(matrix, self.window, thresholds, self.k)


class Span(WindowSearch):
    name = "span"

    window: int = Field(5, ge=1, le=51, description="The longest run of words, up to 51.")

    def search_windows(self, matrix: ScoreMatrix, thresholds: Matrix) -> Mask:
        return phrase_search.search_spans(matrix, self.window, thresholds, self.k)


class Template(WindowSearch):
    name = "template"

    q: float = Field(0.75, ge=0, le=1, description=QUANTILE_DESCRIPTION)

    def search_windows(self, matrix: ScoreMatrix, thresholds: Matrix) -> Mask:
        return (
            phrase_search.search_convolution(matrix, self.window, thresholds, self.k)
            | phrase_search.search_spans(matrix, self.window, thresholds, self.k)
            | phrase_search.select_top_words(matrix, self.k)
        )


class Concise(SentenceVerbalizer):
    name = "concise"

    words: int = Field(7, ge=1, le=50, description="The most words cited in all.")
    phrases: int = Field(3, ge=1, le=10, description="The most phrases that they may form.")

    def select_phrases(self, matrix: ScoreMatrix) -> Phrases:
        return matrix.group_phrases(phrase_search.select_optimal_phrases(matrix, self.words, self.phrases))
