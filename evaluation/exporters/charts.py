"""Draw a report's figures. A chart consists of rows of panels; the narrow layout stacks them in one column."""

import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pandas import DataFrame

from annotation.task_types.measures import LIKERT_SCALE, PERCENT_SCALE, Measure
from corpus.exceptions import BadInput
from corpus.io.excel import replace_illegal_xml_characters
from evaluation.report.analysis import Report
from evaluation.report.formatting import format_number, get_provenance_warning, truncate_middle
from evaluation.statistics.estimators import ALPHA

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEXT_COLOR, MUTED_COLOR, LINE_COLOR, ACCENT_COLOR, WARNING_COLOR = "#1c2329", "#56616b", "#d9dee2", "#1d4e6b", "#7a4b00"
NEUTRAL_COLOR = "#dfe2e4"
DIVERGING_COLORS = {  # By the number of points on each side of the centre.
    1: ["#e08a2e", "#5b9fd6"],
    2: ["#b85f00", "#f3b26b", "#8fc0e6", "#1d5f99"],
    3: ["#9c4f00", "#e08a2e", "#f7cf9f", "#b3d4ee", "#5b9fd6", "#1d5f99"],
    4: ["#6b3600", "#b85f00", "#e89c4a", "#f7cf9f", "#b3d4ee", "#74aedd", "#2f78b5", "#123f66"],
}
MAX_PANELS_PER_ROW = 4
MAX_PAIRS_PER_PANEL = 15  # Above this, a panel shows only the comparisons with the first condition.
FONTS = ["DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"]
STYLE = {
    "text.parse_math": False,  # A condition name such as $x$ is plain text.
    "font.size": 8,
    "text.color": TEXT_COLOR,
    "axes.edgecolor": LINE_COLOR,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#eceff1",
    "xtick.color": LINE_COLOR,
    "xtick.labelcolor": MUTED_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "ytick.major.size": 0,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    "legend.frameon": False,
    "legend.handlelength": 0.9,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 0.9,
    "svg.fonttype": "none",
    "svg.hashsalt": "tellwhy",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
_matplotlib_lock = threading.Lock()  # Matplotlib's rcParams are process-global.


class Panel(NamedTuple):
    title: str
    lines: list[tuple[str, ...]]  # One per y tick: a condition or a pair of conditions.
    plot: Callable[[Axes, list[int]], None]  # Receives the y position of each of `lines`.


class Chart(NamedTuple):
    rows: list[list[Panel]]
    caption: str  # Explains the marks.
    scale_labels: Sequence[str] = ()  # The legend labels of a diverging scale.


def get_diverging_palette(point_count: int) -> list[str]:
    half = point_count // 2
    colors = DIVERGING_COLORS[half]
    return [*colors[:half], NEUTRAL_COLOR, *colors[half:]] if point_count % 2 else colors


def _build_panels(
    report: Report, table: DataFrame, line_columns: list[str], plot: Callable[..., None]
) -> list[list[Panel]]:
    """Return rows of panels, one per dataset and measure. `plot` takes (measure, rows, axes, positions)."""
    panel_rows: list[list[Panel]] = []
    for dataset, dataset_rows in table.groupby("dataset", sort=False):
        prefix = f"{truncate_middle(dataset, 28)}\n" if len(report.conditions) > 1 else ""
        panels = []
        for measure in report.measures.values():
            rows = dataset_rows[dataset_rows["measure"] == measure.name]
            if len(rows):
                lines = list(dict.fromkeys(rows[line_columns].itertuples(index=False, name=None)))
                panels.append(Panel(prefix + textwrap.fill(measure.label, 32), lines, partial(plot, measure, rows)))
        row_length = MAX_PANELS_PER_ROW if len(panels) <= MAX_PANELS_PER_ROW else MAX_PANELS_PER_ROW - 1
        panel_rows += map(list, batched(panels, row_length, strict=False))
    return panel_rows


def build_means_chart(report: Report) -> Chart:
    marked = next((baseline for baseline in report.analysis.baselines if baseline.is_reported), None)
    marked_rows = report.baselines[report.baselines["strategy"] == (marked.name if marked else "")]
    baseline_means = marked_rows.set_index(["dataset", "condition"])["mean"].dropna()

    def plot_panel(measure: Measure, rows: DataFrame, axes: Axes, positions: list[int]) -> None:
        _plot_intervals(measure, rows, "mean", axes, positions)
        if measure.has_baselines:
            keys = zip(rows["dataset"], rows["condition"], strict=True)
            baselines = [baseline_means.get(key, np.nan) for key in keys]
            axes.plot(baselines, positions, "|", color="#e08a2e", markersize=9, markeredgewidth=1.5, clip_on=False)
        if measure.is_signed:
            axes.axvline(0, color=MUTED_COLOR, linewidth=0.8)
        elif measure.scale == PERCENT_SCALE:
            axes.set_xlim(np.clip(axes.get_xlim()[0] // 10 * 10, 0, 50), 100)
        elif measure.is_rating:
            axes.set(xlim=(measure.scale.low, measure.scale.high), xticks=measure.scale.points)
        else:
            axes.set_xlim(measure.scale.low, measure.scale.high)

    caption = "Means with 95% intervals."
    if marked and len(baseline_means):
        caption += f" Orange marks: {marked.label}."
    return Chart(
        _build_panels(report, report.cells.query("subset == 'all' and n > 0"), ["condition"], plot_panel), caption
    )


def build_differences_chart(report: Report) -> Chart:
    def plot_panel(measure: Measure, rows: DataFrame, axes: Axes, positions: list[int]) -> None:
        axes.axvline(0, color=MUTED_COLOR, linewidth=0.8)
        _plot_intervals(measure, rows, "difference", axes, positions)
        axes.locator_params(axis="x", nbins=4)

    pairs = report.contrasts.query("subset == 'all'").dropna(subset="difference")
    caption = "Differences with 95% intervals. A filled dot is significant at 5% after Holm's adjustment."
    reference_conditions = pairs.groupby(["dataset", "measure"])["b"]
    if reference_conditions.size().max() > MAX_PAIRS_PER_PANEL:
        pairs = pairs[pairs["b"] == reference_conditions.transform("first")]
        caption += " The tables have the other pairs."
    return Chart(_build_panels(report, pairs, ["a", "b"], plot_panel), caption)


def build_ratings_chart(report: Report) -> Chart:
    def plot_panel(measure: Measure, rows: DataFrame, axes: Axes, positions: list[int]) -> None:
        _plot_diverging_bars(rows["count"].to_numpy().reshape(len(positions), -1), axes, positions)

    panels = _build_panels(report, report.ratings, ["condition"], plot_panel)
    scales = {report.measures[name].scale for name in report.ratings["measure"].unique()}
    if len(scales) != 1:
        return Chart(panels, "Shares of the ratings, from the lowest (orange) to the highest (blue).")
    (scale,) = scales
    lowest, *middle, highest = (format_number(point, 0) for point in scale.points)
    caption = f"Shares of the ratings, centred on {(scale.low + scale.high) / 2:g}."
    return Chart(panels, caption, [f"{lowest} lowest", *middle, f"{highest} highest"])


def build_questionnaire_chart(report: Report) -> Chart:
    points = [f"count_{point}" for point in LIKERT_SCALE.points]
    panels = [
        Panel(
            textwrap.fill(truncate_middle(rows["statement"].iloc[0], 120), 38),
            [(name,) for name in rows["condition"]],
            partial(_plot_diverging_bars, rows[points].to_numpy()),
        )
        for _, rows in report.questionnaire.groupby("question", sort=False)
    ]
    rows = [list(pair) for pair in batched(panels, 2, strict=False)]
    return Chart(rows, "Shares of the answers, centred on 3.", ["1 disagree", *"234", "5 agree"])


CHART_BUILDERS = {
    "means": build_means_chart,
    "differences": build_differences_chart,
    "ratings": build_ratings_chart,
    "questionnaire": build_questionnaire_chart,
}


def list_available_charts(report: Report) -> list[str]:
    return [name for name, chart in CHART_BUILDERS.items() if chart(report).rows]


def _plot_intervals(measure: Measure, rows: DataFrame, column: str, axes: Axes, positions: list[int]) -> None:
    signed, decimal_places = column == "difference", measure.decimal_places
    face_colors = np.where(rows["p_adjusted"] < ALPHA, ACCENT_COLOR, "#ffffff") if signed else ACCENT_COLOR
    axes.hlines(positions, rows["low"], rows["high"], color=ACCENT_COLOR, linewidth=1.4, clip_on=False)
    axes.scatter(
        rows[column], positions, s=24, c=face_colors, edgecolors=ACCENT_COLOR, linewidths=1.1, zorder=3, clip_on=False
    )
    label_box = {"facecolor": "white", "linewidth": 0, "pad": 0.3}
    for position, value in zip(positions, rows[column], strict=True):
        axes.text(
            value, position - 0.24, format_number(value, decimal_places, signed), ha="center", size=7, bbox=label_box
        )
    axes.grid(axis="x")


def _plot_diverging_bars(counts: np.ndarray, axes: Axes, positions: list[int]) -> None:
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True)
    points, starts = percentages.shape[1], percentages.cumsum(axis=1) - percentages
    starts -= (starts + percentages / 2 if points % 2 else starts)[:, [points // 2]]
    for point, color in enumerate(get_diverging_palette(points)):
        axes.barh(positions, percentages[:, point], 0.62, starts[:, point], color=color)
    axes.axvline(0, color=MUTED_COLOR, linewidth=0.8)
    axes.set_xlim(-100, 100)
    axes.set_xticks([-100, -50, 0, 50, 100], ["100%", "50", "0", "50", "100%"])


def _format_tick_label(names: tuple[str, ...], line_width: int) -> str:
    separator = " − " if len("".join(names)) < line_width else "\n− "
    return replace_illegal_xml_characters(
        separator.join(textwrap.fill(truncate_middle(name, 100), line_width) for name in names)
    )


def _build_figure(chart: Chart, warning: str, narrow: bool) -> Figure:
    from matplotlib.figure import Figure  # noqa: PLC0415  # Slow to load.
    from matplotlib.layout_engine import ConstrainedLayoutEngine  # noqa: PLC0415  # Slow to load.
    from matplotlib.patches import Patch  # noqa: PLC0415  # Slow to load.

    rows = [[panel] for row in chart.rows for panel in row] if narrow else chart.rows
    lines = [list(dict.fromkeys(line for panel in row for line in panel.lines)) for row in rows]
    labels = [[_format_tick_label(line, 16 if narrow else 24) for line in entries] for entries in lines]
    plot_heights = [
        len(entries) * max(0.31, *(0.14 * label.count("\n") + 0.17 for label in entries)) + 0.1 for entries in labels
    ]
    column_count = max(map(len, rows))
    full_width = 8 if column_count < 4 else 10  # In inches, close to a paper's page width.
    width = 3.5 if narrow else full_width
    caption, warning = (textwrap.fill(text, int(width * 15)) for text in (chart.caption, warning))
    title_height = sum(0.15 * max(panel.title.count("\n") for panel in row) + 0.6 for row in rows)
    height = sum(plot_heights) + title_height + 0.3
    if warning:
        height += 0.25
    if chart.scale_labels:
        height += 0.3
    figure = Figure((width, height), layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.07, wspace=0, hspace=0))
    grid = figure.add_gridspec(len(rows), column_count, height_ratios=plot_heights)
    for row_index, (row, entries) in enumerate(zip(rows, lines, strict=True)):
        for column, panel in enumerate(row):
            axes = figure.add_subplot(grid[row_index, column])
            panel.plot(axes, [entries.index(line) for line in panel.lines])
            axes.set_title(replace_illegal_xml_characters(panel.title))
            axes.set_yticks(range(len(entries)), labels[row_index])
            axes.tick_params(labelleft=not column)
            axes.set_ylim(len(entries) - 0.5, -0.7)
    if chart.scale_labels:
        patches = [Patch(color=color) for color in get_diverging_palette(len(chart.scale_labels))]
        legend = figure.legend(
            patches, chart.scale_labels, loc="outside lower center", ncols=len(patches), title=caption
        )
        legend.get_title().set_color(MUTED_COLOR)
    else:
        figure.supxlabel(caption, color=MUTED_COLOR, size=8)
    if warning:
        figure.suptitle(warning, color=WARNING_COLOR, size=8)
    return figure


def write_chart(report: Report, path: Path, name: str = "means", narrow: bool = False) -> None:
    """Write the figure `name` in the format that the suffix of `path` names: .svg, .pdf or .png."""
    from matplotlib import font_manager, style  # noqa: PLC0415  # Slow to load.

    if name not in CHART_BUILDERS:
        raise BadInput(
            f"There is no figure {name!r}. There are: {', '.join(CHART_BUILDERS)}.", code="unknown_figure", figure=name
        )
    if not (chart := CHART_BUILDERS[name](report)).rows:
        raise BadInput(f"These answers hold nothing for the figure {name!r} to show.", code="empty_figure", figure=name)
    file_format = path.suffix.lower()[1:]
    fonts = [font for font in FONTS if font in font_manager.get_font_names()]
    with (
        _matplotlib_lock,
        warnings.catch_warnings(),
        style.context(["default", STYLE | {"font.family": [*fonts, "sans-serif"]}]),
    ):
        if file_format == "svg":  # SVG text is rendered with the viewer's fonts.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
        _build_figure(chart, get_provenance_warning(report), narrow).savefig(
            path, format=file_format, dpi=200, metadata=metadata
        )
