"""The standard columns and reserved names of an answers table."""

from annotation.task_types.measures import RATING_MEASURES
from annotation.task_types.registry import BUILT_IN_ANALYSES

_ANALYSES = BUILT_IN_ANALYSES.values()

REQUIRED_COLUMNS = ("annotator", "item", "condition")  # In every task.
TASK_COLUMNS = tuple(dict.fromkeys(name for task in _ANALYSES for name in (*task.required_columns, *task.columns)))
RESPONSE_COLUMNS = tuple(dict.fromkeys(name for task in _ANALYSES for name in task.response_columns))
CLASS_COLUMNS = {name for task in _ANALYSES for name in (*task.item_class_columns, *task.response_columns)}
RATING_COLUMNS = tuple(measure.name for measure in RATING_MEASURES)
NUMERIC_COLUMNS = (*RATING_COLUMNS, "coverage", "words", "seconds", "position")
TRIAL_KEY_COLUMNS = ["dataset", "annotator", "item", "condition", "other_condition", "phase", "position"]
KNOWN_COLUMNS = (
    *REQUIRED_COLUMNS,
    *TASK_COLUMNS,
    *NUMERIC_COLUMNS,
    "dataset",
    "text",
    "explanation",
    "high_coverage",
    "phase",
    "excluded",
    "simulated",
    "simulated_by",
)
DEFAULT_DATASET = "all"  # The dataset name for a table without one.
CONTROL_CONDITION = "none"  # The name of the control in a table that gives no methods.
