"""Random edits of a few words, about half of which change the prediction (Hase and Bansal 2020).

The search reads only predictions. An edit that followed the scores would favour the method that computed them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, islice, pairwise
from random import Random

from corpus.readers.record_fields import Record
from corpus.tokenization.word_boundaries import find_word_spans, split_words

MAX_EDITED_WORDS = 5
WORDS_PER_EDIT = 6
MIN_SUCCESSOR_COUNT = 10  # A word with fewer distinct successors would offer too few replacements.
BALANCE_GAIN = 0.25  # How much one missing flip raises the probability that the next edit is meant to flip.

type Predictor = Callable[[Sequence[Record]], list[str]]  # Returns the class of each record's texts.


class CounterfactualGenerator:
    """Replaces words by others of `texts`, preferring those that follow the same word there."""

    def __init__(self, texts: Iterable[str], max_candidates: int, batch_size: int) -> None:
        self.max_candidates, self.batch_size = max_candidates, batch_size
        self.edit_count = self.flip_count = 0
        successors: defaultdict[str, set[str]] = defaultdict(set)
        for text in texts:
            for previous, word in pairwise(["", *split_words(text.lower())]):
                successors[previous].add(word)
        self._vocabulary = sorted(set().union(*successors.values()))
        self._successors = {
            word: sorted(words) for word, words in successors.items() if len(words) >= MIN_SUCCESSOR_COUNT
        }

    def add_counterfactual(self, record: Record, predict: Predictor) -> Record:
        """Return `record` with `counterfactual`, or unchanged if its text has no word to replace."""
        rng = Random(record["text"])
        # Some texts cannot be flipped, so the following ones compensate for them.
        should_flip = rng.random() < 0.5 + BALANCE_GAIN * (self.edit_count / 2 - self.flip_count)
        counterfactual = None
        for candidate in self._iter_predicted_edits(record, predict, rng):
            counterfactual = candidate
            if (candidate["prediction"] != record["prediction"]) == should_flip:
                break
        if counterfactual is None:
            return record
        self.edit_count += 1
        if counterfactual["prediction"] != record["prediction"]:
            self.flip_count += 1
        return record | {"counterfactual": counterfactual}

    def _iter_predicted_edits(self, record: Record, predict: Predictor, rng: Random) -> Iterator[Record]:
        """Of a pair, the second text is edited."""
        texts = {key: record[key] for key in ("text", "text_pair") if record.get(key)}
        edited_key = list(texts)[-1]
        edits = islice(self._iter_edits(texts[edited_key], rng), self.max_candidates)
        for batch in batched(edits, self.batch_size, strict=False):
            candidates = [texts | {edited_key: edit} for edit in batch]
            for candidate, prediction in zip(candidates, predict(candidates), strict=True):
                yield candidate | {"prediction": prediction}

    def _iter_edits(self, text: str, rng: Random) -> Iterator[str]:
        """All edits replace the same number of words, so that an edit's size does not reveal whether it flips."""
        spans = find_word_spans(text)
        words = [text[start:end] for start, end in spans]
        edited_count = min(math.ceil(len(words) / WORDS_PER_EDIT), MAX_EDITED_WORDS)
        while words and len(self._vocabulary) > 1:
            edited = text
            for index in sorted(rng.sample(range(len(words)), edited_count), reverse=True):
                replacement = self._draw_replacement(words[index - 1] if index else "", words[index], rng)
                start, end = spans[index]
                edited = edited[:start] + replacement + edited[end:]
            yield edited

    def _draw_replacement(self, previous: str, word: str, rng: Random) -> str:
        first, second = rng.sample(self._successors.get(previous.lower(), self._vocabulary), 2)
        replacement = second if first == word.lower() else first
        return replacement.capitalize() if word[0].isupper() else replacement
