"""Texts and model files for the tests of SVMs and their trees."""

import csv

from tests.prerequisites import ROOT

NEWS_PATH = ROOT / "fixtures" / "news.jsonl"
WORDS = ["café", "warm", "cold", "damp"]
VECTORS = ["1 1:1 2:2 # A warm, warm café.", "0.5 qid:7 2:1 3:1 #", "-1.5 3:1 4:1 # It was cold and damp"]


def read_news_records():
    with NEWS_PATH.with_suffix(".csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def split_texts_and_labels(records):
    return [record["text"] for record in records], [record["label"] for record in records]


def build_svm_light_model(vectors=VECTORS, kernel=0, highest=4, count=None):
    header = [kernel, 3, 1, 1, 1, "empty", highest, 9, len(vectors) + 1 if count is None else count, 0.25]
    return "\n".join(["SVM-light Version V6.02", *(f"{value} # a setting" for value in header), *vectors, ""])


def write_model(folder, model=None, words=WORDS, encoding="utf-8", newline="\n"):
    paths = folder / "svm.model", folder / "svm.words"
    for path, text in zip(
        paths, [build_svm_light_model() if model is None else model, "\n".join(words) + "\n"], strict=True
    ):
        path.write_text(text, encoding, newline=newline)
    return paths
