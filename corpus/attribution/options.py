"""What `explain` computes for each text. This module imports nothing, so that the command line starts quickly."""

from collections.abc import Sequence
from typing import NamedTuple

DEFAULT_METHOD = "integrated-gradients"
ATTRIBUTION_METHODS = (DEFAULT_METHOD, "gradient-x-input", "occlusion")
DEFAULT_STEPS = 25


class ExplainOptions(NamedTuple):
    methods: Sequence[str] = ()  # Each gives an attribution set of its name. Without any, there is one unnamed set.
    counterfactuals: bool = False
    steps: int = DEFAULT_STEPS  # Of Integrated Gradients.


DEFAULT_EXPLAIN_OPTIONS = ExplainOptions()
