"""Match the atoms of a token sequence to those of a text, in order and in linear time."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from corpus.tokenization.atoms import UNKNOWN_TOKEN, Atoms

WINDOW_SIZE = 4096  # Atoms per longest-common-subsequence call, which is quadratic.
MAX_PIECE_COUNT = 8  # Atoms that may be joined to match one word.

type IndexPairs = list[tuple[int, int]]  # Ascending indices of a source atom and its text atom.
type AtomMatches = dict[int, range]  # From a source atom's index to the indices of its text atoms.


def match_atoms(source: Atoms, text: Atoms, source_keys: Sequence[str], text_keys: Sequence[str]) -> AtomMatches:
    """Anchor the atoms with equal keys, then resolve pieces, truncated words and unknown tokens between the anchors."""
    pairs = close_gaps(find_common_subsequence(source_keys, text_keys), source_keys, text_keys)
    matches = {index: range(match, match + 1) for index, match in pairs}
    for match_gap in (match_pieces, match_truncated_word, match_unknown_tokens):
        for source_gap, text_gap in list(iter_gaps(matches, len(source), len(text))):
            matches |= match_gap(source, text, source_gap, text_gap)
    for index in find_ambiguous_atoms(matches, text_keys):
        del matches[index]
    return matches


def find_ambiguous_atoms(matches: AtomMatches, text_keys: Sequence[str]) -> list[int]:
    """Return the source atoms whose key occurs again between the matches of their two neighbours."""
    ordered = sorted(matches.items())
    ambiguous_indices = []
    for (_, previous_run), (index, run), (_, next_run) in zip(ordered, ordered[1:], ordered[2:], strict=False):
        skipped_keys = [*text_keys[previous_run.stop : run.start], *text_keys[run.stop : next_run.start]]
        if len(run) == 1 and text_keys[run.start] in skipped_keys:
            ambiguous_indices.append(index)
    return ambiguous_indices


def find_common_subsequence(source_keys: Sequence[str], text_keys: Sequence[str]) -> IndexPairs:
    """Return pairs of indices with equal keys. Long inputs are matched in half-overlapping windows."""
    from rapidfuzz.distance import LCSseq  # noqa: PLC0415  # Slow to load, and most datasets never need it.

    # Dropping the keys that only one side has keeps the windows from drifting apart.
    key_ids = {key: key_id for key_id, key in enumerate(set(source_keys) & set(text_keys))}
    source_indices = [index for index, key in enumerate(source_keys) if key in key_ids]
    text_indices = [index for index, key in enumerate(text_keys) if key in key_ids]
    source_ids = [key_ids[source_keys[index]] for index in source_indices]
    text_ids = [key_ids[text_keys[index]] for index in text_indices]
    pairs: IndexPairs = []
    source_start = text_start = 0
    while source_start < len(source_ids) and text_start < len(text_ids):
        source_end, text_end = source_start + WINDOW_SIZE, text_start + WINDOW_SIZE
        blocks = LCSseq.opcodes(source_ids[source_start:source_end], text_ids[text_start:text_end]).as_matching_blocks()
        window_pairs = [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
        is_last_window = source_end >= len(source_ids) and text_end >= len(text_ids)
        if not is_last_window:  # Matches near the end of a window depend on what follows it.
            window_pairs = [pair for pair in window_pairs if max(pair) < WINDOW_SIZE // 2]
        pairs += [(source_indices[source_start + i], text_indices[text_start + j]) for i, j in window_pairs]
        if is_last_window:
            break
        source_step, text_step = window_pairs[-1] if window_pairs else (-1, -1)
        if max(source_step, text_step) < WINDOW_SIZE // 8:  # Too few matches: skip text, so that the loop is linear.
            text_step = WINDOW_SIZE // 2 - 1
        source_start += source_step + 1
        text_start += text_step + 1
    return pairs


def close_gaps(pairs: IndexPairs, source_keys: Sequence[str], text_keys: Sequence[str]) -> IndexPairs:
    """Return an equally long subsequence with fewer gaps, if there is one.

    A common subsequence prefers early occurrences. It would scatter the first tokens of a left-truncated sequence over
    equal words in the part of the text that the model never read.
    """
    if not _count_gaps(pairs):
        return pairs
    joined_source, joined_text = ("\0".join(["", *keys, ""]) for keys in (source_keys, text_keys))
    offset = joined_text.find(joined_source)
    if offset >= 0:  # The source is an unbroken part of the text.
        start = joined_text.count("\0", 0, offset)
        return [(index, start + index) for index in range(len(source_keys))]
    before_last_pair = [*_shift_towards_anchor(pairs[:-1], pairs[-1], text_keys), pairs[-1]]
    before_text_end = _shift_towards_anchor(pairs, (len(source_keys), len(text_keys)), text_keys)
    return min(pairs, before_last_pair, before_text_end, key=_count_gaps)


def _count_gaps(pairs: IndexPairs) -> int:
    """Count the places where text atoms are skipped although no source atom is."""
    return sum(1 for (i, j), (next_i, next_j) in pairwise(pairs) if next_i == i + 1 and next_j > j + 1)


def _shift_towards_anchor(pairs: IndexPairs, anchor: tuple[int, int], text_keys: Sequence[str]) -> IndexPairs:
    """From the last pair to the first, move each to an equal text atom just before its successor's, if there is one."""
    shifted = [anchor]
    for source_index, text_index in reversed(pairs):
        next_source_index, next_text_index = shifted[-1]
        if next_source_index == source_index + 1:
            candidates = [next_text_index - 1]
        else:  # The unmatched source atoms in between stand for one text atom or a few.
            candidates = [next_text_index - 2 - offset for offset in range(MAX_PIECE_COUNT)]
        equal = (index for index in candidates if index >= text_index and text_keys[index] == text_keys[text_index])
        shifted.append((source_index, next(equal, text_index)))
    return shifted[:0:-1]


def iter_gaps(matches: AtomMatches, source_count: int, text_count: int) -> Iterator[tuple[range, range]]:
    """Yield each run of unmatched source atoms, with the unmatched text atoms between the same anchors."""
    anchors = [(-1, range(0)), *sorted(matches.items()), (source_count, range(text_count, text_count))]
    for (previous_index, previous_match), (next_index, next_match) in pairwise(anchors):
        if previous_index + 1 < next_index and previous_match.stop < next_match.start:
            yield range(previous_index + 1, next_index), range(previous_match.stop, next_match.start)


def _iter_joined_runs(atoms: Atoms, start: int, stop: int) -> Iterator[tuple[str, range]]:
    """Yield the concatenations of the atoms from `start` on, without their inner punctuation."""
    joined = ""
    for index in range(start, min(start + MAX_PIECE_COUNT, stop)):
        if atoms.folded[index][0].isalnum():
            joined += atoms.folded[index]
            yield joined, range(start, index + 1)
        elif not joined:
            return


def match_pieces(source: Atoms, text: Atoms, source_gap: range, text_gap: range) -> AtomMatches:
    """Match runs of atoms that spell the same letters, such as "un watch able" and "unwatchable", or "dont"."""
    text_runs: dict[str, list[range]] = defaultdict(list)  # In descending order.
    for start in reversed(text_gap):
        for joined, text_run in _iter_joined_runs(text, start, text_gap.stop):
            text_runs[joined].append(text_run)
    matches: AtomMatches = {}
    text_cursor = text_gap.start
    for start in source_gap:
        if start in matches:
            continue
        for joined, source_run in _iter_joined_runs(source, start, source_gap.stop):
            candidates = text_runs.get(joined, [])
            while candidates and candidates[-1].start < text_cursor:
                candidates.pop()
            if candidates:
                matches |= dict.fromkeys(source_run, candidates[-1])
                text_cursor = candidates[-1].stop
                break
    return matches


def match_truncated_word(source: Atoms, text: Atoms, source_gap: range, text_gap: range) -> AtomMatches:
    """Match a first or last word that the tokenizer's length limit has cut, if its neighbour is matched."""
    if len(source_gap) > 1 or len(source) == 1:
        return {}
    (index,) = source_gap
    if index == len(source) - 1 and text.folded[text_gap[0]].startswith(source.folded[index]):
        return {index: text_gap[:1]}
    if index == 0 and text.folded[text_gap[-1]].endswith(source.folded[index]):
        return {index: text_gap[-1:]}
    return {}


def match_unknown_tokens(source: Atoms, text: Atoms, source_gap: range, text_gap: range) -> AtomMatches:
    """Match unknown tokens if some segmentation of `text_gap` has exactly one unit for each of them."""
    unknown_indices = [index for index in source_gap if UNKNOWN_TOKEN.search(source.folded[index])]
    if not unknown_indices:
        return {}

    def is_bert_boundary(index: int) -> bool:
        categories = [unicodedata.category(text.folded[neighbour][0]) for neighbour in (index - 1, index)]
        return text.follows_space(index) or any(category[0] == "P" or category == "Lo" for category in categories)

    chunks = _split_range(text_gap, text.follows_space)
    bert_units = _split_range(text_gap, is_bert_boundary)
    for units in (_split_range(text_gap, lambda index: True), chunks, bert_units):
        if len(units) == len(source_gap) == len(unknown_indices):
            return dict(zip(unknown_indices, units, strict=True))
    gap_text = "".join(text.folded[text_gap.start : text_gap.stop])
    known_atoms = {source.folded[index] for index in set(source_gap).difference(unknown_indices)}
    is_truncated = source_gap.stop == len(source) and not known_atoms and len(bert_units) > len(unknown_indices)
    if is_truncated:
        return dict(zip(unknown_indices, bert_units, strict=False))
    if len(chunks) == 1 and len(known_atoms) <= MAX_PIECE_COUNT and all(atom in gap_text for atom in known_atoms):
        return dict.fromkeys(source_gap, text_gap)  # The pieces of one word, of which some are unknown.
    return {}


def _split_range(indices: range, is_boundary: Callable[[int], bool]) -> list[range]:
    boundaries = [indices.start, *filter(is_boundary, indices[1:]), indices.stop]
    return [range(start, stop) for start, stop in pairwise(boundaries)]
