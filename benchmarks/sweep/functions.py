"""Each public function in a running process, after a first call on little input has paid for the imports."""

import json
from itertools import islice
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from lime.lime_text import LimeTextExplainer

import tellwhy
from benchmarks.texts import CLASSES


def build_attributions(text: str, count: int) -> dict[str, Any]:
    """`count` copies of one text's attributions, in each library's format."""
    tokens = [f"{word} " for word in text.split()]
    scores = np.linspace(-1, 1, len(tokens))
    captum = SimpleNamespace(raw_input_ids=tokens, word_attributions=scores, pred_class=1, true_class=1, attr_class=1)
    shap = {"data": tokens, "values": np.c_[-scores, scores], "base_values": [0, 1]}
    lime = LimeTextExplainer().explain_instance(text, lambda texts: np.full((len(texts), 2), 0.5), num_samples=50)
    return {
        "from_captum": [captum] * count,
        "from_shap": SimpleNamespace(**{name: [value] * count for name, value in shap.items()}),
        "from_lime": [lime] * count,
    }


def measure_timings() -> dict[str, float]:
    times = {}

    def time_call(name: str, *arguments: Any, **options: Any) -> Any:
        start_time = perf_counter()
        result = getattr(tellwhy, name)(*arguments, **options)
        times[f"tellwhy.{name}"] = perf_counter() - start_time
        return result

    with Path("data.jsonl").open() as lines:
        Path("little.jsonl").write_text("".join(islice(lines, 80)))
    for data, rows in (("little.jsonl", 80), ("data.jsonl", None)):
        time_call("read_instances", data)
        with Path(data).open() as lines:
            time_call("write_dataset", map(json.loads, lines), "written.jsonl")
        explanations = time_call("verbalize", data)
        time_call("audit_summary", time_call("audit", data, explanations))
        time_call("simulatability", data, explanations)
        texts = pd.read_csv("texts.csv", nrows=rows)
        typical = texts["text"][(texts["text"].str.len() - texts["text"].str.len().mean()).abs().idxmin()]
        for name, results in build_attributions(typical, len(texts)).items():
            time_call(name, results, CLASSES)
        time_call("feature_trees", time_call("train_svm", texts["text"], texts["label"]))
        report = time_call("analyze", time_call("read_answers", "answers.csv")[:rows])
        time_call("theme_views", report.answers)
        time_call("write", report, "written.xlsx")
        time_call("power", 10)
    untimed_names = (name for name in tellwhy.__all__ if name.islower() and f"tellwhy.{name}" not in times)
    print("Functions not timed:", *untimed_names)
    return times
