"""Notes on a report as a whole."""

from collections.abc import Iterator

from pandas import DataFrame

from annotation.task_types.analysis import TaskAnalysis

MAX_POOLED_MEAN_GAP = 0.03  # As a fraction of the scale. A larger gap between `mean` and `pooled_mean` gets a note.


def describe_exclusions(answers: DataFrame) -> Iterator[str]:
    for reason, count in answers["excluded"].value_counts().drop("", errors="ignore").sort_index().items():
        suffix = "" if reason == "excluded" else f" ({reason})"
        yield f"Answers marked as excluded{suffix}: {count:,}."


def get_all_excluded_reason(answers: DataFrame) -> str:
    is_unfinished = answers["excluded"] == "unfinished"
    if not is_unfinished.any():
        return "Every answer is excluded."
    exception_clause = "" if is_unfinished.all() else " except those who are excluded"
    return f"Nobody has finished yet{exception_clause}, and an annotator's answers count only once they have."


def describe_pooled_means(cells: DataFrame, analysis: TaskAnalysis) -> Iterator[str]:
    """Yield a note for each measure whose pooled mean is far from its mean, with the condition where it is farthest."""
    main_cells = cells[cells["subset"] == "all"]
    for measure in analysis.measures:
        rows = main_cells[main_cells["measure"] == measure.name]
        gaps = (rows["pooled_mean"] - rows["mean"]).abs()
        if gaps.max() > MAX_POOLED_MEAN_GAP * (measure.scale.high - measure.scale.low):
            row = rows.loc[gaps.idxmax()]
            location = f" in {row['dataset']}" if main_cells["dataset"].nunique() > 1 else ""
            mean, pooled_mean = (f"{row[name]:.{measure.decimal_places}f}" for name in ("mean", "pooled_mean"))
            yield (
                f"With {row['condition']}{location}, {measure.noun} is {mean}{measure.mean_unit} as the mean of the "
                f"annotators' means, but {pooled_mean}{measure.mean_unit} over all answers (pooled_mean), since "
                "annotators with more answers differ from those with fewer."
            )
