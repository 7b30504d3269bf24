"""Write a dataset for timing, with texts about as long as IMDb's reviews.

    python benchmarks/texts.py COUNT [SEED] > texts.jsonl

Each text strings together the demo's reviews, mostly of one prediction, and swaps a fifth of their words for invented
ones, so that the vocabulary grows as a real one does.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

REVIEWS_PATH = Path(__file__).parents[1] / "fixtures" / "reviews.jsonl"
CLASSES = ["negative", "positive"]
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def generate_records(count: int, seed: int = 1) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    invented = np.array(["".join(parts) for parts in rng.choice(SYLLABLES, (100_000, 3))], dtype=object)
    reviews = sorted(map(orjson.loads, REVIEWS_PATH.read_bytes().splitlines()), key=lambda review: review["prediction"])
    tokens = [np.array(review["tokens"][1:-1], dtype=object) for review in reviews]
    scores = [np.array(review["scores"][1:-1]) for review in reviews]
    for number in range(count):
        side, length = rng.integers(2), int(np.clip(rng.lognormal(5.45, 0.62), 20, 510))
        parts = (rng.beta(1 + side, 2 - side, length // 8) * len(reviews)).astype(int)
        words, weights = (np.concatenate([each[part] for part in parts])[:length] for each in (tokens, scores))
        swapped = rng.random(len(words)) < 0.2
        words[swapped] = invented[rng.zipf(1.2, swapped.sum()) % len(invented)]
        yield {
            "id": str(number),
            "tokens": ["[CLS]", *words, "[SEP]"],
            "scores": [0, *(weights * rng.uniform(0.3, 1.7, len(weights))).round(6).tolist(), 0],
            "prediction": CLASSES[side],
            "label": CLASSES[side ^ (rng.random() < 0.15)],
        }


if __name__ == "__main__":
    for instance in generate_records(*map(int, sys.argv[1:])):
        sys.stdout.buffer.write(orjson.dumps(instance, option=orjson.OPT_APPEND_NEWLINE))
