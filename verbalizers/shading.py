"""The discrete colour levels of heatmaps and bar charts."""

from collections.abc import Sequence

import numpy as np

LEVEL_COUNT = 10


def quantize_shading(shading: Sequence[float]) -> list[int]:
    """Round each value to a level from -`LEVEL_COUNT` (against the prediction) to `LEVEL_COUNT` (for it)."""
    return np.rint(np.clip(shading, -1, 1) * LEVEL_COUNT).astype(int).tolist()
