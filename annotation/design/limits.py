"""Bounds on the size of a study."""

from typing import NamedTuple

MAX_TRIALS = 2_000_000
MAX_STIMULI = 200_000  # Items times conditions.
MIN_ANNOTATORS = 5  # In each condition, for a significance test.


class ItemLimit(NamedTuple):
    """The sizes that a dataset's sample can have: the multiples of `step` up to `max_count`."""

    max_count: int
    step: int = 1
