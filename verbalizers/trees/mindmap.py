"""Export a classifier's feature trees as JSON, SVG or a self-contained HTML page."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import cycle
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from corpus.exceptions import BadInput
from corpus.io.atomic_files import replace_file_atomically
from corpus.svm.model import Svm, SvmClassifier, convert_sklearn_model
from corpus.svm.model_readers import read_svm
from corpus.svm.vocabulary import VocabularySource
from verbalizers.trees.construction import Tree, build_trees
from verbalizers.trees.examples import find_examples
from verbalizers.trees.forest import DEFAULT_TREE_SIZE, Forest
from verbalizers.trees.svg import compute_relative_sizes, render_svg

SUFFIXES = (".json", ".svg", ".html")
PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<main>
<h1>{title}</h1>
<p class="muted">Each word hangs from the stronger word that it shares most support vectors with. {accuracy}</p>
<div class="mind-map"><script type="application/json">{data}</script></div>
</main>
<script>{script}</script>
</body>
</html>
"""


class NodeData(TypedDict):
    word: str
    parent: int  # A rank, or -1 for the root.
    weight: float
    score: float
    similarity: float | None
    size: float  # From 0 to 1.
    example: list[str]  # The parts at odd indices are highlighted.
    shade: NotRequired[str]  # A CSS class.
    remark: NotRequired[str]


class TreeData(TypedDict):
    name: str
    words: list[NodeData]


class MapData(TypedDict):
    title: str
    trees: list[TreeData]
    legend: NotRequired[list[tuple[str, str]]]  # CSS classes and their labels.


class MindMapData(TypedDict):
    """The input of mindmap.js."""

    note: NotRequired[str]
    maps: list[MapData]


@dataclass(frozen=True, eq=False)
class MindMap:
    classifier: SvmClassifier
    pairs: list[tuple[Tree, Tree]]  # The positive and the negative tree of each binary SVM.
    texts: Sequence[str] | None = None  # The source of the examples. None selects the support vectors.

    def to_json(self) -> str:
        models = []
        for positive, negative in self.pairs:
            names = {"for": positive.name, "against": negative.name} if len(self.pairs) > 1 else {}
            models.append({**names, "positive": positive.to_records(), "negative": negative.to_records()})
        document = models[0] if len(models) == 1 else {"models": models}
        return json.dumps(document, ensure_ascii=False, indent=1) + "\n"

    def to_svg(self) -> str:
        return render_svg(self.pairs)

    def serialize_maps(self) -> list[MapData]:
        return [
            MapData(
                title=f"{svm.positive} or {svm.negative}",
                trees=[serialize_tree(svm, tree, self.texts) for tree in pair],
            )
            for svm, pair in zip(self.classifier.machines, self.pairs, strict=True)
        ]

    def to_html(self, title: str = "Feature trees") -> str:
        held_out = self.classifier.held_out
        return PAGE_TEMPLATE.format(
            title=escape(title),
            accuracy=f"The model's accuracy is {held_out}." if held_out else "",
            data=json.dumps(MindMapData(maps=self.serialize_maps())).replace("<", "\\u003c"),
            style=(files("tellwhy") / "static/tellwhy/tellwhy.css").read_text("utf-8"),
            script=(files("verbalizers") / "static/verbalizers/mindmap.js").read_text("utf-8"),
        )

    def render(self, suffix: str, title: str = "Feature trees") -> str:
        check_suffix(suffix)
        match suffix.lower():
            case ".json":
                return self.to_json()
            case ".svg":
                return self.to_svg()
            case _:
                return self.to_html(title)

    def save(self, path: Path | str, title: str = "Feature trees") -> None:
        content = self.render(Path(path).suffix, title)
        with replace_file_atomically(Path(path)) as temporary_path:
            temporary_path.write_text(content, "utf-8")


def check_suffix(suffix: str) -> None:
    if suffix.lower() not in SUFFIXES:
        message = f"Trees are written as .json, .svg or .html, not as {suffix or 'a file without an extension'}."
        raise BadInput(message, code="unsupported_format", suffix=suffix)


def serialize_tree(svm: Svm, tree: Tree, texts: Sequence[str] | None = None) -> TreeData:
    sizes = compute_relative_sizes(tree)
    examples = find_examples(svm, tree, texts)
    nodes = [
        NodeData(
            word=record["word"],
            parent=int(tree.parents[rank]),
            weight=record["weight"],
            score=record["score"],
            similarity=record["similarity"],
            size=round(sizes[rank], 3),
            example=examples[rank],
        )
        for rank, record in enumerate(tree.to_records())
    ]
    return TreeData(name=tree.name, words=nodes)


def serialize_forest(forest: Forest) -> list[TreeData]:
    # With two classes, both trees belong to the only SVM. Otherwise each tree has its own.
    return [serialize_tree(svm, tree) for svm, tree in zip(cycle(forest.machines), forest.trees)]


def serialize_forest_map(forest: Forest) -> MindMapData:
    trees = serialize_forest(Forest.from_machines(forest.training, _orient_machines(forest)))
    note = f"The SVM agrees with the model's predictions: {forest.agreement}."
    return MindMapData(note=note, maps=[MapData(title="Trees", trees=trees)])


def build_forest_mind_map(forest: Forest) -> MindMap:
    return build_feature_trees(SvmClassifier(_orient_machines(forest), forest.agreement), top=DEFAULT_TREE_SIZE)


def _orient_machines(forest: Forest) -> list[Svm]:
    """Make the alphabetically later of two classes the positive one, as `train_svm` does."""
    first, *others = forest.machines
    if not others and first.positive < first.negative:
        return [-first]
    return forest.machines


def build_feature_trees(
    model: Any,
    vocabulary: VocabularySource = None,
    *,
    top: int = 100,
    similarity: str = "bounded",
    texts: Iterable[str] | None = None,
    first_feature: int | None = None,
) -> MindMap:
    """Build the trees of `model`: a model file, a fitted scikit-learn SVC or pipeline, or the result of `train_svm`.

    `top` is the maximum number of words per tree. Example sentences come from `texts`, if given.
    `first_feature` is a model file's feature number for the first word of `vocabulary`, 0 or 1.
    """
    if isinstance(model, Path | str):
        model = read_svm(model, vocabulary, first_feature)
    elif not isinstance(model, SvmClassifier):
        model = convert_sklearn_model(model, vocabulary)
    pairs = [build_trees(svm, top, similarity) for svm in model.machines]
    return MindMap(model, pairs, None if texts is None else list(texts))
