"""Match scored words to a text that they do not spell out: by the word, its stem or its pieces, never by position."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpus.tokenization.atom_matching import MAX_PIECE_COUNT, AtomMatches, match_atoms
from corpus.tokenization.atoms import FOLDING_TABLE, Atoms
from corpus.tokenization.detokenization import IndexArray
from corpus.tokenization.stemming import is_english, stem_words
from corpus.tokenization.subword_merging import ScoredWords

MIN_MATCHED_FRACTION = 0.5  # Of the words. With fewer, the text is taken for another one.
MAX_LOST_FRACTION = 0.01  # Of the sum of the absolute scores.

type Keys = tuple[Sequence[str], Sequence[str]]  # Comparison keys of the source's atoms and of the text's atoms.
type Occurrences = list[list[range]]  # For each word, the runs of text atoms that share its score.


class MatchedSpans(NamedTuple):
    spans: IndexArray  # In the folded text, ascending.
    scores: np.ndarray


class Mismatch(NamedTuple):
    missing_words: list[str]  # Those that the text lacks, by descending absolute score.
    lost_fraction: float  # Their fraction of the sum of the absolute scores.
    is_other_text: bool


def match_words(words: ScoredWords, text: str, language: str | None) -> MatchedSpans | Mismatch:
    matcher = WordMatcher(words, text, language)
    occurrences = matcher.find_occurrences()
    is_missing = np.array(
        [bool(atoms and not runs) for atoms, runs in zip(matcher.word_atoms, occurrences, strict=True)]
    )
    magnitudes = np.abs(words.scores)
    lost_fraction = float(magnitudes[is_missing].sum() / (magnitudes.sum() or 1))
    is_other_text = not any(occurrences) or is_missing.mean() > 1 - MIN_MATCHED_FRACTION
    if is_other_text or lost_fraction > MAX_LOST_FRACTION:
        missing_spans = words.spans[is_missing][np.argsort(-magnitudes[is_missing], kind="stable")].tolist()
        missing_words = list(dict.fromkeys(words.text[start:end] for start, end in missing_spans))
        return Mismatch(missing_words, lost_fraction, bool(is_other_text))

    # Multiplying by 0 keeps a NaN, which the caller reports.
    scores_by_run: dict[tuple[int, int], float] = defaultdict(float)
    last_run = next(runs[0] for runs in occurrences if runs)
    for runs, score in zip(occurrences, (words.scores * ~is_missing).tolist(), strict=True):
        for run in runs or [last_run]:
            scores_by_run[run.start, run.stop] += score / max(len(runs), 1)
            last_run = run
    atom_spans = sorted(scores_by_run)
    spans = np.array(matcher.text.edges)[np.array(atom_spans)]
    spans[:, 1] = np.maximum.accumulate(spans[:, 1])  # A listed phrase may contain a listed word.
    return MatchedSpans(spans, np.array([scores_by_run[span] for span in atom_spans]))


class WordMatcher:
    def __init__(self, words: ScoredWords, text: str, language: str | None) -> None:
        self.scores, self.language = words.scores, language
        self.source, self.text = Atoms(words.text, words.spans[:, 0].tolist()), Atoms(text)
        atom_ranges = np.searchsorted(self.source.starts, words.spans).tolist()
        self.word_atoms = [range(start, stop) for start, stop in atom_ranges]

    def find_occurrences(self) -> Occurrences:
        """Try the words in order, then as stems, then as a bag of words. A later reading must match more words."""
        exact_keys = self.source.folded, self.text.folded
        ordered = self._match_in_order(exact_keys)
        is_ranked = self._is_ranked_by_score()
        if all(ordered) and (not is_ranked or _is_prefix(ordered)):
            return ordered
        algorithms = (self.language, "porter") if is_english(self.language) else (self.language,)
        stem_keys = [self._build_stem_keys(algorithm) for algorithm in algorithms]
        ordered = max(ordered, *map(self._match_in_order, stem_keys), key=_count_matched)
        spellings = [tuple(self.source.spellings[atoms.start : atoms.stop]) for atoms in self.word_atoms]
        if not is_ranked and len(set(spellings)) < len(spellings):
            return ordered
        unordered = self._match_as_bag([(self.source.spellings, self.text.spellings), exact_keys, *stem_keys])
        candidates = (unordered, ordered) if is_ranked and not _is_prefix(ordered) else (ordered, unordered)
        return max(candidates, key=_count_matched)

    def _is_ranked_by_score(self) -> bool:
        """Whether the words are sorted by descending score or absolute score, as LIME lists them."""
        is_descending = any((np.diff(values) <= 0).all() for values in (self.scores, np.abs(self.scores)))
        return is_descending and 2 * len(np.unique(self.scores)) > len(self.scores) + 1

    def _build_stem_keys(self, algorithm: str | None) -> Keys:
        """A text atom's key is its stem. A source atom may be a stem already, and stemming is not idempotent."""

        def stem_atoms(atoms: Atoms) -> list[str]:
            return [stem.translate(FOLDING_TABLE) for stem in stem_words(atoms.spellings, algorithm)]

        text_keys = stem_atoms(self.text)
        keys_by_form = dict(zip(self.text.folded, text_keys, strict=True)) | {key: key for key in text_keys}
        source_stems = stem_atoms(self.source)
        source_keys = [
            keys_by_form.get(atom, stem) for atom, stem in zip(self.source.folded, source_stems, strict=True)
        ]
        return source_keys, text_keys

    def _match_in_order(self, keys: Keys) -> Occurrences:
        matches = match_atoms(self.source, self.text, *keys)
        return [self._join_matches(atoms, matches) for atoms in self.word_atoms]

    def _join_matches(self, atoms: range, matches: AtomMatches) -> list[range]:
        """A word is matched if its alphanumeric atoms are, and no other word of the text lies between them."""
        if any(index not in matches and self.source.folded[index][0].isalnum() for index in atoms):
            return []
        runs = [matches[index] for index in atoms if index in matches]
        for previous_run, next_run in pairwise(runs):
            if any(map(str.isalnum, self.text.folded[previous_run.stop : next_run.start])):
                return []
        return [range(runs[0].start, runs[-1].stop)] if runs else []

    def _match_as_bag(self, key_levels: list[Keys]) -> Occurrences:
        """Find all occurrences of each word, with the strictest keys under which it has any."""
        occurrences: Occurrences = [[] for _ in self.word_atoms]
        lengths = {len(atoms) for atoms in self.word_atoms if 0 < len(atoms) <= MAX_PIECE_COUNT}
        for source_keys, text_keys in key_levels:
            runs_by_keys: dict[tuple[str, ...], list[range]] = defaultdict(list)
            for length in lengths:
                for start in range(len(text_keys) - length + 1):
                    runs_by_keys[tuple(text_keys[start : start + length])].append(range(start, start + length))
            indices_by_keys: dict[tuple[str, ...], list[int]] = defaultdict(list)
            for index, atoms in enumerate(self.word_atoms):
                if not occurrences[index]:
                    indices_by_keys[tuple(source_keys[atoms.start : atoms.stop])].append(index)
            for keys, indices in indices_by_keys.items():
                runs = runs_by_keys.get(keys, [])
                # If a word is listed twice and occurs twice, neither score has a known position.
                if len(indices) == 1 or len(runs) == 1:
                    for index in indices:
                        occurrences[index] = runs
        return occurrences


def _count_matched(occurrences: Occurrences) -> int:
    return sum(1 for runs in occurrences if runs)


def _is_prefix(occurrences: Occurrences) -> bool:
    """Whether the words are the start of the text, with none missing or skipped."""
    if not all(occurrences) or occurrences[0][0].start:
        return False
    return all(previous[0].stop >= following[0].start for previous, following in pairwise(occurrences))
