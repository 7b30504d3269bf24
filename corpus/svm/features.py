"""Turn texts into sparse rows of word counts and TF-IDF values."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
from scipy.sparse import csr_array, diags_array

from corpus.svm.model import FloatArray
from corpus.tokenization.word_boundaries import split_words

# scikit-learn's list includes some content words, and lacks the fragments of "don ' t" and "<br />".
NOT_STOP_WORDS = {"bill", "computer", "cry", "fire", "interest", "mill", "system"}
MORE_STOP_WORDS = {"br", "did", "does", "doing", "having", "just", "don", "didn", "doesn", "isn", "wasn", "ll", "ve"}


@lru_cache(2**16)
def normalize_word(word: str) -> str:
    """Return the feature name of `word`: lowercase, NFC, and with a straight apostrophe."""
    return unicodedata.normalize("NFC", word.lower().replace("’", "'"))


def get_english_stop_words() -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # noqa: PLC0415  # Slow to load.

    words = (ENGLISH_STOP_WORDS - NOT_STOP_WORDS) | MORE_STOP_WORDS | {*"bcdefghjklmnopqrstuvwxyz0123456789"}
    suffixes = ("", "'s", "'d", "'ll", "'m", "'re", "'ve", "n't")
    return {word + suffix for word in words for suffix in suffixes} | {"can't", "won't"}


def count_words(texts: Iterable[str]) -> tuple[list[str], csr_array]:
    """Return the sorted vocabulary and the texts × words count matrix."""
    # `str.split` is several times faster than word segmentation, which then runs once per distinct chunk.
    chunks, chunks_by_text = _build_count_matrix(text.split() for text in texts)
    words, words_by_chunk = _build_count_matrix(map(normalize_word, split_words(chunk)) for chunk in chunks)
    order = sorted(range(len(words)), key=words.__getitem__)
    return [words[index] for index in order], (chunks_by_text @ words_by_chunk[:, order]).sorted_indices()


def count_vocabulary_words(texts: Iterable[str], words: Sequence[str]) -> csr_array:
    """Return a count matrix with one column per entry of `words`."""
    text_words, counts = count_words(texts)
    columns = {word: column for column, word in enumerate(text_words)}
    counts.resize(counts.shape[0], len(text_words) + 1)  # An empty column for the words that no text has.
    return counts[:, [columns.get(normalize_word(word), len(text_words)) for word in words]]


def _build_count_matrix(rows: Iterable[Iterable[str]]) -> tuple[list[str], csr_array]:
    columns: defaultdict[str, int] = defaultdict(count().__next__)
    indices: list[int] = []
    starts = [0]
    for row in rows:
        indices.extend(map(columns.__getitem__, row))
        starts.append(len(indices))
    arrays = np.ones(len(indices)), np.array(indices, np.int32), np.array(starts, np.int32)
    return list(columns), csr_array(arrays, shape=(len(starts) - 1, len(columns)))


@dataclass(frozen=True, eq=False)
class TfidfFeatures:
    """Counts times inverse document frequency, with each text scaled to length 1."""

    words: list[str]
    idf: FloatArray

    @classmethod
    def fit_transform(
        cls, texts: Sequence[str], stop_words: Collection[str] = (), min_texts: int = 1
    ) -> tuple[TfidfFeatures, csr_array]:
        """Return the fitted features and the TF-IDF matrix of `texts`."""
        words, counts = count_words(texts)
        document_frequencies = np.bincount(counts.indices, minlength=len(words))
        stop_keys = set(map(normalize_word, stop_words))
        kept_columns = [
            column
            for column, word in enumerate(words)
            if document_frequencies[column] >= min_texts and word not in stop_keys
        ]
        features = cls(
            [words[column] for column in kept_columns],
            np.log((1 + len(texts)) / (1 + document_frequencies[kept_columns])) + 1,
        )
        return features, normalize_rows(csr_array(counts[:, kept_columns].multiply(features.idf)))

    def transform(self, texts: Iterable[str]) -> csr_array:
        return normalize_rows(csr_array(count_vocabulary_words(texts, self.words).multiply(self.idf)))


def normalize_rows(rows: csr_array) -> csr_array:
    norms = np.sqrt(rows.power(2).sum(axis=1))
    return csr_array(diags_array(1 / np.where(norms > 0, norms, 1)) @ rows)
