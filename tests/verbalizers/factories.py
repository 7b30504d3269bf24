"""Instances, records and a fake paid method for the tests of this app."""

import json
import re
from typing import ClassVar

import numpy as np
from hypothesis import strategies as st

from corpus.exceptions import BadInput
from corpus.instances import PAIR_SEPARATOR, Instance, Meta
from verbalizers.base import Explanation, Verbalizer

META = Meta(classes=("negative", "positive"), noun="film review")
SENTIMENT_META = Meta(("Negative sentiment", "Positive sentiment"), task="sentiment analysis", noun="film review")


def make_instance(words, scores, second=None, prediction="positive", id="1"):
    text, spans = "", []
    for position, word in enumerate(words.split(" ") if isinstance(words, str) else words):
        if position:
            text += PAIR_SEPARATOR if position == second else " "
        spans.append((len(text), len(text) + len(word)))
        text += word
    return Instance(id, text, np.array(spans, np.int32), np.array(scores, float), prediction, prediction, second)


def make_scored_instance(text, prediction="Positive sentiment", id="1", **scores):
    """`scores` maps a word to its score, or to a list with a score per occurrence. All other words score 0."""
    words = list(re.finditer(r"\w+(?:['’]\w+)?|\S", text))
    score_iterators = {word: iter(np.atleast_1d(score).tolist()) for word, score in scores.items()}
    values = [next(score_iterators.get(word[0], iter([])), 0.0) for word in words]
    return Instance(id, text, np.array([word.span() for word in words], np.int32), np.array(values), prediction)


@st.composite
def generate_instances(draw, max_length=16):
    """Short texts and pairs, with many ties. The scores are multiples of a power of two, so their sums are exact."""
    low, high = draw(st.sampled_from([(-2, 3), (1, 2), (-5, 0), (-1000, 1000), (-300, 1000)]))
    length = draw(st.integers(1, max_length))
    integer_scores = draw(st.lists(st.integers(low, high), min_size=length, max_size=length))
    vocabulary = st.sampled_from(["good", "dull", "a", "film", "!", ",", "10", "café", "🎬", "映画", "רע", '"', "<b>"])
    words = draw(st.lists(vocabulary, min_size=length, max_size=length))
    second = draw(st.none() | st.integers(1, length - 1)) if length > 1 else None
    return make_instance(words, np.ldexp(integer_scores, draw(st.sampled_from([0, -10, -900, 1000]))), second)


def make_records(count):
    return [
        {
            "id": f"r{index}",
            "tokens": ["a", "gem", "dull", f"w{index}"],
            "scores": [-1, 3, -2, 1],
            "prediction": "xy"[index % 2],
        }
        for index in range(count)
    ]


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


class PaidVerbalizer(Verbalizer):
    """A fake language model: it has a cost, streams in reverse order, fails at `fail_id` and aborts at `abort_id`."""

    name = "paid"
    kind = "verbalization"
    guide = ""
    instant = False
    local_options: ClassVar = {"fail_id", "abort_id"}
    requested_ids: ClassVar = []

    fail_id: str = ""
    abort_id: str = ""

    def estimate(self, instances, meta):
        return f"{len(instances)} requests"

    def explain(self, instances, meta):
        ids = [instance.id for instance in instances]
        self.requested_ids.extend(ids)
        return [Explanation(error="Refused.") if id == self.fail_id else Explanation(id) for id in ids]

    def stream(self, instances, meta):
        for index in reversed(range(len(instances))):
            if instances[index].id == self.abort_id:
                raise BadInput("No credit.", code="llm_no_credit")
            yield index, self.explain([instances[index]], meta)[0]
