"""The verbalizers by name. Other packages add theirs through the entry point group `tellwhy.verbalizers`."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from corpus.exceptions import BadInput
from corpus.io.validation import validate_model

if TYPE_CHECKING:
    from verbalizers.base import Verbalizer

BUILT_IN = {
    "none": "verbalizers.methods.heatmaps:NoExplanation",
    "heatmap": "verbalizers.methods.heatmaps:Heatmap",
    "bars": "verbalizers.methods.heatmaps:Bars",
    "random": "verbalizers.methods.heatmaps:Placebo",
    "rationale": "verbalizers.methods.extractive:Rationale",
    "learned-rationale": "verbalizers.methods.rationalizer:LearnedRationale",
    "convolution": "verbalizers.methods.extractive:Convolution",
    "span": "verbalizers.methods.extractive:Span",
    "template": "verbalizers.methods.extractive:Template",
    "concise": "verbalizers.methods.extractive:Concise",
    "llm": "verbalizers.llm.methods:Llm",
    "llm-grounded": "verbalizers.llm.methods:GroundedLlm",
    "tree": "verbalizers.methods.tree_words:TreeWords",
    "imported": "verbalizers.methods.imported:Imported",
}


@cache
def find_plugins() -> dict[str, str]:
    """The import path of each plug-in, by method name."""
    from importlib.metadata import entry_points  # noqa: PLC0415  # Slow to load, and unused by built-in methods.

    return {entry_point.name: entry_point.value for entry_point in entry_points(group="tellwhy.verbalizers")}


def list_method_names() -> list[str]:
    return list(BUILT_IN | find_plugins())


def normalize_keyword(value: object) -> str:
    """Convert `Weighted average` or `weighted_average` to `weighted-average`."""
    return "-".join(str(value).lower().replace("_", " ").split())


def find_verbalizer_class(method: str) -> type[Verbalizer] | None:
    import_path = BUILT_IN.get(normalize_keyword(method)) or find_plugins().get(method)
    return resolve_name(import_path) if import_path else None


def create_verbalizer(method: str, options: Mapping[str, Any] = {}) -> Verbalizer:
    """Instantiate `method`. The values of `options` may be strings, and None selects the default."""
    verbalizer_class = find_verbalizer_class(method)
    if verbalizer_class is None:
        message = f"There is no method named {method!r}. There are: {', '.join(list_method_names())}."
        raise BadInput(message, code="unknown_method", method=method)
    if normalize_keyword(method) not in BUILT_IN and verbalizer_class.name != method:
        raise BadInput(
            f"{find_plugins()[method]} is registered as {method!r}, but its `name` is {verbalizer_class.name!r}. "
            "They must be the same.",
            code="plugin_name_mismatch",
            method=method,
        )
    option_names = list(verbalizer_class.model_fields)
    name_by_keyword = {normalize_keyword(name): name for name in option_names}
    values = {
        name_by_keyword.get(normalize_keyword(key), str(key)): value
        for key, value in options.items()
        if value is not None
    }
    if unknown_names := sorted(values.keys() - option_names):
        hint = f"Its options are: {', '.join(option_names)}." if option_names else "It has no options."
        raise BadInput(
            f"The method {method} has no option {unknown_names[0]!r}. {hint}",
            code="unknown_option",
            method=method,
            option=unknown_names[0],
            allowed=option_names,
        )
    return validate_model(verbalizer_class, values, f"The options of {method}")
