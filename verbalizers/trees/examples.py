"""For each word of a tree, find a sentence in which it occurs with its ancestors (the paper's Table 1)."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from corpus.svm.features import count_vocabulary_words, normalize_word
from corpus.svm.model import Svm
from corpus.tokenization.word_boundaries import find_word_spans, split_words
from verbalizers.trees.construction import Tree

SENTENCE_END_PATTERN = re.compile(r"(?<=[.!?。])\s+|\s*(?:<br ?/?>|\n)\s*")
MAX_EXCERPT_LENGTH = 220  # Characters.
MAX_LISTED_WORDS = 20  # For a support vector without a text.

Example = list[str]  # Parts of a text. Those at odd indices are the word or its ancestors.


def find_examples(svm: Svm, tree: Tree, texts: Sequence[str] | None = None) -> list[Example]:
    """An example for each word, empty if there is none. They come from `texts`, or else from the support vectors."""
    if texts is None:
        contains_word = svm.vectors[:, tree.features] != 0
        tree_sign = np.sign(tree.scores[:1].sum())
        is_same_class = svm.coefficients * tree_sign > 0
        lengths = np.diff(svm.vectors.indptr)
    else:
        contains_word = count_vocabulary_words(texts, tree.words) != 0
        is_same_class = np.ones(len(texts), bool)
        lengths = np.array([len(text) for text in texts])
    columns = contains_word.tocsc()
    rows_by_rank = np.split(columns.indices, columns.indptr[1:-1])
    examples: list[Example] = []
    for rank in range(len(tree.words)):
        rows = rows_by_rank[rank]
        if not len(rows):
            examples.append([])
            continue
        path = tree.get_path_to_root(rank)
        has_path_word = np.array([np.isin(rows, rows_by_rank[ancestor], kind="table") for ancestor in path])
        # Prefer the tree's own class, then a text with the parent, then more words of the path, then a shorter text.
        sort_keys = (-lengths[rows], has_path_word.sum(axis=0), has_path_word[:2].all(axis=0), is_same_class[rows])
        best_row = rows[np.lexsort(sort_keys)[-1]]
        path_words = [tree.words[ancestor] for ancestor in path]
        if texts is not None:
            examples.append(_build_excerpt(texts[best_row], path_words))
        else:
            excerpt = _build_excerpt(svm.texts[best_row], path_words) if svm.texts else []
            examples.append(excerpt or _list_vector_words(svm, best_row, path_words))
    return examples


def _build_excerpt(text: str, path_words: list[str]) -> Example:
    """A sentence with the first of `path_words`, and a sentence with its parent unless the first has both."""
    path_words = [normalize_word(word) for word in path_words]
    sentences = SENTENCE_END_PATTERN.split(text)
    sentence_words = [set(map(normalize_word, split_words(sentence))) for sentence in sentences]
    selected: dict[int, str] = {}
    for word in path_words[:2]:
        matching_indices = [index for index, words in enumerate(sentence_words) if word in words]
        if not matching_indices:
            break
        if selected.keys().isdisjoint(matching_indices):
            index = max(matching_indices, key=lambda index: [each in sentence_words[index] for each in path_words])
            selected[index] = _truncate_around_word(sentences[index], word)
    if not selected:
        return []
    excerpt = " … ".join(selected[index] for index in sorted(selected))
    highlights = [
        (start, end) for start, end in find_word_spans(excerpt) if normalize_word(excerpt[start:end]) in path_words
    ]
    offsets = [0, *(offset for span in highlights for offset in span), len(excerpt)]
    return [excerpt[start:end] for start, end in pairwise(offsets)]


def _truncate_around_word(sentence: str, word: str) -> str:
    """Shorten `sentence` to about `MAX_EXCERPT_LENGTH` characters around `word`, at word boundaries."""
    spans = find_word_spans(sentence)
    word_start = next(start for start, end in spans if normalize_word(sentence[start:end]) == word)
    window_start = max(0, min(word_start - MAX_EXCERPT_LENGTH // 2, len(sentence) - MAX_EXCERPT_LENGTH))
    kept = [span for span in spans if window_start <= span[0] < window_start + MAX_EXCERPT_LENGTH]
    start = 0 if kept[0] == spans[0] else kept[0][0]
    end = len(sentence) if kept[-1] == spans[-1] else kept[-1][1]
    prefix = "… " if start > 0 else ""
    suffix = " …" if end < len(sentence) else ""
    return prefix + sentence[start:end] + suffix


def _list_vector_words(svm: Svm, row: int, path_words: list[str]) -> Example:
    words = [svm.words[column] for column in svm.vectors[[row]].nonzero()[1]]
    other_words = [word for word in words if word not in path_words]
    highlighted_parts = [part for word in reversed(path_words) if word in words for part in (", ", word)]
    remainder = "".join(f", {word}" for word in other_words[:MAX_LISTED_WORDS])
    if len(other_words) > MAX_LISTED_WORDS:
        remainder += ", …"
    return ["A support vector: ", *highlighted_parts[1:], remainder]
