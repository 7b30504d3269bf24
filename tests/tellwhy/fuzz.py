"""Fuzz the readers of users' files: each must return or raise BadInput. Needs `pip install atheris`.

    python -m tests.tellwhy.fuzz SECONDS

An input's first byte selects the reader. Add each failing input to test_fuzz_findings.py.
"""

# ruff: noqa: PLC0415  # atheris is optional, and instruments only the modules that are imported after it.

import json
import random
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

RECORD = {
    "id": "7",
    "tokens": ["[CLS]", "un", "##fit", "Ġ.", "[SEP]"],
    "scores": [0, 0.2, -0.5, 0.1, 0],
    "prediction": "a",
}
LINES = json.dumps(RECORD) + "\n" + json.dumps(RECORD | {"id": 8, "prediction": "b", "label": "a", "text": "unfit ."})
SEEDS = {
    "data.jsonl": LINES,
    "data.json": f"[{LINES.replace(chr(10), ',')}]",
    "data.csv": 'id,tokens,scores,prediction,label\n1,"[""a"", ""b""]","[0.1, 2]",x,y\n2,c d,1 -2,y,y\n',
    "answers.csv": "annotator;item;condition;prediction;guess;ease;seconds\nA;1;none;x;y;3;1,5\nB;1;none;x;x;;2\n",
    "explanations.csv": 'item,condition,explanation\n7,own,"The word ""unfit"" matters."\n',
    "meta.yaml": "classes:\n  - {name: a, synonyms: [x]}\n  - b\ntask: &t Sort\nnoun: *t\n",
    "study.yaml": "name: s\ndatasets:\n  - name: d\n    conditions: [none, {method: span}]\n    sample: {size: 8}\n",
    "light.model": "SVM-light Version V6.02\n0 # k\n3\n1\n1\n1\nempty#\n3\n2\n3\n0.5\n1 qid:1 1:1 3:.5 #a\n-1 2:1 #\n",
    "lib.model": "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 3\nrho 0 1 2\nlabel 1 2 3\nnr_sv 1 1 1\nSV\n"
    "1 1 1:1\n-1 1 2:1 3:2\n-1 -1 3:1\n",
}

EDGE_CASE_VALUES = r"""
    null true [] {} [[]] [null] {"a":1} "" " ' "\ud800" "\u0000" "\n" "[CLS]" "[SEP]" "##" "Ġ" "▁" =1
    -1 0 0.5 1e308 -1e308 1e999 1e-320 NaN inf ٣ ² _ 999999999 99999999999999999999999
    ~ *t &t !!binary !!set !!float ? <<: 2020-13-45
"""
VALUE_PATTERN = re.compile(rb'"[^"]*"|\[[^][]*\]|[-\w.]+')


def mutate_input(data, max_size, seed):
    """Replace a value with an edge case in half of the calls: byte mutations mostly cause syntax errors."""
    import atheris

    rng = random.Random(seed)
    if rng.random() < 0.5 or not (values := list(VALUE_PATTERN.finditer(data, 1))):
        return atheris.Mutate(data, max_size)
    start, end = rng.choice(values).span()
    return (data[:start] + rng.choice(EDGE_CASE_VALUES.split()).encode() + data[end:])[:max_size]


def get_readers():
    """Return the reader for each file name in `SEEDS`."""
    from annotation.config import StudyConfig
    from corpus.io.validation import validate_model
    from corpus.io.yaml_files import read_yaml
    from corpus.metadata import parse_meta
    from corpus.readers.dataset_reader import read_instances
    from corpus.svm.model_readers import read_svm
    from evaluation.readers.answers import read_answers
    from verbalizers.importers.readers import read_explanations

    return {
        **dict.fromkeys(["data.jsonl", "data.json", "data.csv"], read_instances),
        "answers.csv": read_answers,
        "explanations.csv": read_explanations,
        "meta.yaml": lambda path: parse_meta(read_yaml(path), path.name),
        "study.yaml": lambda path: validate_model(StudyConfig, read_yaml(path), path.name),
        **dict.fromkeys(["light.model", "lib.model"], lambda path: read_svm(path, ["one", "two", "three"])),
    }


def main(seconds):
    import atheris

    with atheris.instrument_imports(include=["annotation", "corpus", "evaluation", "verbalizers", "yaml"]):
        from corpus.exceptions import BadInput

        readers = get_readers()
    warnings.simplefilter("error", RuntimeWarning)
    directory, names = Path(tempfile.mkdtemp(prefix="tellwhy-fuzz-")), list(SEEDS)
    (seed_directory := directory / "seeds").mkdir()
    for number, name in enumerate(names):
        (seed_directory / name).write_bytes(bytes([number]) + SEEDS[name].encode())

    def fuzz_reader(data):
        path = directory / names[data[0] % len(names) if data else 0]
        path.write_bytes(data[1:])
        with suppress(BadInput):
            readers[path.name](path)

    options = [f"-max_total_time={seconds}", "-max_len=600", "-timeout=30", f"-artifact_prefix={directory}/"]
    atheris.Setup([sys.argv[0], *options, str(seed_directory)], fuzz_reader, custom_mutator=mutate_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1])
