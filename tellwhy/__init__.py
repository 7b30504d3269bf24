"""Tellwhy's public Python interface. Each name is imported on first use, so the command line starts quickly."""

from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

_APPS = ("annotation", "corpus", "evaluation", "verbalizers")
_EXPORTS = {
    "BadInput": "corpus.exceptions:BadInput",
    "Explanation": "verbalizers.base:Explanation",
    "Meta": "corpus.instances:Meta",
    "ReadOptions": "corpus.io.column_roles:ReadOptions",
    "Verbalizer": "verbalizers.base:Verbalizer",
    "analyze": "evaluation.report.analysis:analyze",
    "audit": "verbalizers.audit.summary:audit_explanations",
    "audit_summary": "verbalizers.audit.summary:summarize_audit",
    "draw": "verbalizers.base:draw",
    "feature_trees": "verbalizers.trees.mindmap:build_feature_trees",
    "from_captum": "corpus.readers.attribution_adapters:from_captum",
    "from_lime": "corpus.readers.attribution_adapters:from_lime",
    "from_shap": "corpus.readers.attribution_adapters:from_shap",
    "power": "evaluation.power.sample_size:compute_power",
    "read_answers": "evaluation.readers.answers:read_answers",
    "read_instances": "corpus.readers.dataset_reader:read_instances",
    "read_svm": "corpus.svm.model_readers:read_svm",
    "simulatability": "verbalizers.audit.simulatability:measure_simulatability",
    "theme_views": "evaluation.exploratory.tables:build_exploratory_views",
    "train_svm": "corpus.svm.training:train_svm",
    "verbalize": "verbalizers.jsonl_export:verbalize",
    "write": "evaluation.exporters.registry:write_report",
    "write_dataset": "corpus.readers.attribution_adapters:write_dataset",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'tellwhy' has no attribute {name!r}")
    try:
        return resolve_name(_EXPORTS[name])
    except ModuleNotFoundError as error:
        app = (error.name or "").partition(".")[0]
        spec = find_spec(app) if app in _APPS else None
        if spec and spec.origin and Path(spec.origin).parents[1] != Path(__file__).parents[1]:
            raise ImportError(f"{spec.origin} hides Tellwhy's package {app!r}. Rename it.") from error
        raise


def __dir__() -> list[str]:
    return __all__
