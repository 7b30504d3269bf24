"""Arrange the means by measure, condition and subset, for the results page, the workbook and LaTeX."""

import math
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

from annotation.task_types.measures import Measure
from evaluation.report.analysis import Report
from evaluation.report.formatting import (
    build_legend,
    format_interval,
    format_number,
    get_dataset_label,
    get_subset_label,
)
from evaluation.statistics.encoding import order_conditions

MAX_MEASURES_PER_PART = 4


class SummaryColumn(NamedTuple):
    measure: Measure
    condition: str


class SummaryCell(NamedTuple):
    dataset: str
    subset: str
    condition: str
    mean: float
    n: int
    text: str  # The formatted mean.
    interval: str
    reason: str
    is_pretest: bool


class SummaryRow(NamedTuple):
    subset: str
    label: str
    cells: list[SummaryCell | None]  # One per column.


class DatasetBlock(NamedTuple):
    label: str
    kappa: float
    rows: list[SummaryRow]

    @property
    def has_kappa(self) -> bool:
        return math.isfinite(self.kappa)

    @property
    def kappa_text(self) -> str:
        return format_number(self.kappa, 3)


class SummaryTable(NamedTuple):
    """Table 2 of Feldhus et al. (2023): a column per measure and condition, and a row per dataset and subset."""

    columns: list[SummaryColumn]
    blocks: list[DatasetBlock]
    notes: list[str]
    shows_kappa: bool  # False if the task has no answer that names a class.

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each measure's label and its number of columns."""
        return [(label, len(list(group))) for label, group in groupby(column.measure.label for column in self.columns)]

    @property
    def group_starts(self) -> list[int]:
        """The index of each measure's first column."""
        return list(accumulate((span for _, span in self.column_groups[:-1]), initial=0))

    @property
    def parts(self) -> list[SummaryTable]:
        """The table split by columns, with at most `MAX_MEASURES_PER_PART` measures in each part."""
        bounds = [*self.group_starts[::MAX_MEASURES_PER_PART], len(self.columns)]
        return [self._select_columns(slice(start, end)) for start, end in pairwise(bounds)]

    def _select_columns(self, column_slice: slice) -> SummaryTable:
        blocks = [
            block._replace(rows=[row._replace(cells=row.cells[column_slice]) for row in block.rows])
            for block in self.blocks
        ]
        return self._replace(columns=self.columns[column_slice], blocks=blocks)


def build_summary_table(report: Report, breakdown: str = "paper") -> SummaryTable:
    cells, measures = report.cells[report.cells["breakdown"] == breakdown], report.measures
    measured = set(report.cells.loc[report.cells["n"] > 0, ["measure", "condition"]].itertuples(index=False, name=None))
    conditions = order_conditions(cells["condition"], set().union(*report.controls.values()))
    response_column, included_names = report.analysis.response_column, set(cells["measure"])
    columns = [
        SummaryColumn(measure, condition)
        for measure in measures.values()
        for condition in conditions
        if not measure.is_optional or (measure.name, condition) in measured
        if measure.name in included_names or cells.empty
    ]
    kappas = report.agreement.query("condition == 'all' and statistic == 'fleiss_kappa'")
    kappas = kappas[kappas["measure"] == response_column].set_index("dataset")
    blocks = []
    notes = [build_legend(report)] if breakdown == "paper" else []
    for dataset, dataset_cells in cells.groupby("dataset", sort=False):
        block = DatasetBlock(get_dataset_label(report, dataset), kappas["value"].get(dataset, math.nan), [])
        for subset, subset_cells in dataset_cells.groupby("subset", sort=False):
            by_column = {
                (cell.measure, cell.condition): _format_cell(cell, measures[cell.measure])
                for cell in subset_cells.itertuples()
            }
            row_cells = [by_column.get((measure.name, condition)) for measure, condition in columns]
            row = SummaryRow(subset, get_subset_label(report, subset), row_cells)
            block.rows.append(row)
            notes += [f"{row.label}: {cell.reason}" for cell in row.cells if cell and cell.reason]
        blocks.append(block)
        if response_column and not block.has_kappa:
            suffix = f" for {block.label}" if block.label else ""
            notes.append(f"Fleiss' κ is undefined{suffix}. {kappas.loc[dataset, 'reason']}")
    return SummaryTable(columns, blocks, list(dict.fromkeys(notes)), bool(response_column))


def _format_cell(row: Any, measure: Measure) -> SummaryCell:
    """`row` is a row of `Report.cells`, as a named tuple."""
    if row.subset == measure.zero_subset and row.n:
        text, interval, reason = "n.a.", "", ""
    else:
        text, reason = format_number(row.mean), row.reason
        interval = "" if math.isnan(row.low) else format_interval(row.low, row.high, measure.decimal_places)
    return SummaryCell(
        row.dataset, row.subset, row.condition, row.mean, row.n, text, interval, reason, measure.is_pretest
    )
