"""Render a report's main tables as one LaTeX document. Each table is self-contained, for pasting into a paper."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from corpus.io.excel import replace_illegal_xml_characters
from evaluation.exporters import detail_tables, text_tables
from evaluation.exporters.summary_table import build_summary_table
from evaluation.report.analysis import Report
from evaluation.report.findings import describe_sample_size
from evaluation.report.formatting import MISSING_TEXT, get_provenance_warning, get_report_title, truncate_middle

PREAMBLE = r"""% A paper that takes these tables needs booktabs, graphicx and T1 fonts.
\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx,iftex}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\begin{document}"""
MAX_COLUMNS = 16
MAX_ROWS = 42  # A longer table is split, because longtable does not work in two-column papers.

ESCAPE_SEQUENCES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{
        character: f"{{{character}}}" for character in "[]*`"
    },  # Unbraced, these can be parsed as part of a command or a ligature.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "…": r"\dots{}"},
    **{"–": "--{}", "—": "---{}", "−": "$-$", "κ": r"$\kappa$", "α": r"$\alpha$"},
}
# The characters that pdfLaTeX supports: Latin-1, most of Latin Extended-A, and quotation marks.
PDFLATEX_CHARACTER = re.compile(r"(?![ĦħĸĿŀŉŦŧſ])[ -~¡-ſ‘’‚“”„€]")


def escape_latex(text: str) -> str:
    """Escape `text`. Other scripts need XeLaTeX or LuaLaTeX and a font; pdfLaTeX prints their code points."""

    def escape_character(character: str) -> str:
        if character in ESCAPE_SEQUENCES or PDFLATEX_CHARACTER.match(character):
            return ESCAPE_SEQUENCES.get(character, character)
        code = f"{{[U+{ord(character):04X}]}}"
        return rf"\ifdefined\Umathchar {character}\else{code}\fi{{}}" if character.isprintable() else code

    characters = list(unicodedata.normalize("NFC", " ".join(replace_illegal_xml_characters(text).split())))
    # Break the ligatures of doubled hyphens, commas and apostrophes.
    separators = [
        "{}" if character == next_character and character in "-,'" else ""
        for character, next_character in zip(characters, [*characters[1:], ""], strict=False)
    ]
    return "".join(
        escape_character(character) + separator for character, separator in zip(characters, separators, strict=True)
    )


def _render_row(cells: Sequence[str]) -> str:
    return " & ".join(escape_latex(truncate_middle(cell, 210)) for cell in cells) + r" \\"


def _render_table(
    report: Report, label: str, caption: Sequence[str], align: str, header: list[str], body: list[str]
) -> str:
    return "\n".join(
        [
            r"\begin{table*}[!htbp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{align}}}",
            *(r"\toprule", *header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\caption{{{escape_latex(truncate_middle(' '.join([get_provenance_warning(report), *caption]), 2400))}}}",
            rf"\label{{tab:{label}}}",
            r"\end{table*}",
        ]
    )


def _split_range(end: int, max_length: int, first: int = 0) -> list[slice]:
    return [slice(start, min(start + max_length, end)) for start in range(first, end, max_length)]


def _render_wrapped_header(name: str) -> str:
    lines = [escape_latex(row) for row in textwrap.wrap(truncate_middle(name, 100), 14)]
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _render_summary_tables(report: Report) -> Iterator[str]:
    summary = build_summary_table(report)
    spans = [slice(0, len(summary.columns))]
    if len(summary.columns) > MAX_COLUMNS:  # Split by measure.
        measures = pairwise([*summary.group_starts, len(summary.columns)])
        spans = [span for start, end in measures for span in _split_range(end, MAX_COLUMNS, start)]
    parts = [(column_slice, row_slice) for column_slice in spans for row_slice in _split_range(len(summary.blocks), 8)]
    for number, (column_slice, row_slice) in enumerate(parts, 1):
        table_part, first_column, groups, rules = summary._replace(columns=summary.columns[column_slice]), 3, [], []
        for heading, span in table_part.column_groups:
            groups.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(heading)}}}")
            rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + span - 1}}}")
            first_column += span
        names = [_render_wrapped_header(name) for _, name in table_part.columns]
        header = [" & ".join(["", "", *groups]) + r" \\", "".join(rules), " & ".join(["", "Subset", *names]) + r" \\"]
        body = []
        for block in summary.blocks[row_slice]:
            block_labels = filter(None, [block.label, f"κ = {block.kappa_text}" if summary.shows_kappa else ""])
            for row in block.rows:
                texts = [cell.text if cell else MISSING_TEXT for cell in row.cells[column_slice]]
                body.append(_render_row([next(block_labels, ""), row.label, *texts]))
            body.append(r"\midrule")
        caption = [f"{report.analysis.summary_title}, from {describe_sample_size(report)}"]
        if summary.shows_kappa:
            caption.append(f"κ is Fleiss' kappa of each {report.analysis.response_column}.")
        label = "results" if number == 1 else f"results-{number}"
        yield _render_table(report, label, caption + summary.notes, "ll" + "r" * len(names), header, body[:-1])


def _render_text_tables(report: Report, label: str, text_table: text_tables.TextTable) -> Iterator[str]:
    label_count, value_count = text_table.label_count, len(text_table.headers) - text_table.label_count
    parts = [
        (column_range, row_range)
        for column_range in _split_range(value_count, MAX_COLUMNS)
        for row_range in _split_range(len(text_table.rows), MAX_ROWS)
    ]
    for number, (column_slice, row_slice) in enumerate(parts, 1):
        header = [*text_table.headers[:label_count], *text_table.headers[label_count:][column_slice]]
        rows = [
            [*names, *values[column_slice]]
            for names, values in replace(text_table, rows=text_table.rows[row_slice]).split_rows()
        ]
        title, part_label = (
            (text_table.title, label) if number == 1 else (f"{text_table.title} (continued)", f"{label}-{number}")
        )
        caption = [f"{title}.", text_table.description, *text_table.notes]
        align = "l" * label_count + "r" * (len(header) - label_count)
        yield _render_table(report, part_label, caption, align, [_render_row(header)], [*map(_render_row, rows)])


def render_document(report: Report) -> str:
    tables = list(_render_text_tables(report, "hypotheses", text_tables.build_hypotheses_table(report)))
    tables += _render_summary_tables(report)
    text_tables_by_label = {
        "means": text_tables.build_means_table(report),
        "comparisons": text_tables.build_comparisons_table(report),
        "preferences": text_tables.build_preferences_table(report),
        "side-bias": text_tables.build_side_bias_table(report),
        "baselines": detail_tables.build_baselines_table(report),
        "agreement": text_tables.build_agreement_table(report),
        "questionnaire": text_tables.build_questionnaire_table(report),
        "exclusions": text_tables.build_exclusions_table(report),
    }
    for label, text_table in text_tables_by_label.items():
        tables += _render_text_tables(report, label, text_table)
    # Flush every tenth table, because LaTeX's queue of unplaced floats is limited.
    tables = [table + "\n\n\\clearpage" if number % 10 == 0 else table for number, table in enumerate(tables, 1)]
    opening = (
        rf"\section*{{{escape_latex(get_report_title(report))}}}"
        + f"\n{escape_latex(f'{get_provenance_warning(report)} {describe_sample_size(report)}')}"
    )
    return "\n\n".join([PREAMBLE, opening, *tables, r"\end{document}"]) + "\n"
