import json
import subprocess
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation.exporters import charts, detail_tables, latex, text_tables
from evaluation.exporters.registry import write_report
from evaluation.report import findings
from evaluation.report.analysis import analyze
from evaluation.report.answer_filters import AnswerFilter, filter_answers
from evaluation.serialization import load_report, save_report
from tellwhy.cli.main import main
from tests.assertions import assert_bad_input
from tests.evaluation.factories import assert_reports_equal, make_answers
from tests.prerequisites import require_program

pytestmark = pytest.mark.integration

SPECIAL_NAMES = ["$x^2$ & 50%", "[a]_{b}\\input{c}#~", "<i>é--中😀\x07"]


@pytest.fixture(scope="module")
def special_names_report():
    answers = make_answers(5, 4, SPECIAL_NAMES).assign(
        simulated=True, excluded=lambda table: table["annotator"] == "A0"
    )
    statements = pd.DataFrame({"annotator": "A1", "condition": SPECIAL_NAMES, "question": "*Is $5 `much'?", "value": 4})
    return analyze(answers, questionnaire=statements, facts={"name": "R&D_1"})


def run_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def assert_latex_compiles(directory, source):
    (directory / "tables.tex").write_text(source)
    command = [require_program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "tables.tex"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert "too large" not in result.stdout


@pytest.mark.integration
def test_latex_compiles_and_marks_simulated_tables(special_names_report, tmp_path):
    source = latex.render_document(special_names_report)

    assert_latex_compiles(tmp_path, source)
    assert r"\$x\textasciicircum{}2\$ \& 50\%" in source
    assert source.count(r"\caption{Simulated answers") == source.count(r"\begin{tabular}") == 7


@pytest.mark.integration
def test_latex_compiles_with_any_character_and_many_conditions(tmp_path):
    characters = "\n\n".join(
        latex.escape_latex(f"{chr(exit_code)}x{chr(exit_code)}")
        for exit_code in [*range(0x500), *range(0x2000, 0x2200)]
    )
    source = latex.render_document(analyze(make_answers(2, 2, [f"method {number}" for number in range(14)])))
    assert_latex_compiles(tmp_path, source.replace(r"\end{document}", characters + r"\end{document}"))


@pytest.mark.parametrize("figure", charts.CHART_BUILDERS)
def test_figure_shows_names_verbatim_and_marks_simulation(special_names_report, figure, tmp_path):
    write_report(special_names_report, tmp_path / "figure.svg", figure)

    svg_text = " ".join(ElementTree.parse(tmp_path / "figure.svg").getroot().itertext())
    assert SPECIAL_NAMES[0] in svg_text and "<i>é--中😀␇" in svg_text
    assert "Simulated answers" in svg_text


def test_figure_aligns_intervals_with_conditions():
    report = analyze(make_answers())
    names, _, ease = charts._build_figure(charts.build_means_chart(report), "", narrow=False).axes
    labels = [label.get_text() for label in names.get_yticklabels()]

    drawn = {labels[int(low[1])]: (low[0], high[0]) for low, high in ease.collections[0].get_segments()}
    cells = report.cells.query("subset == 'all' and measure == 'ease' and n > 0")
    assert drawn == {cell.condition: (cell.low, cell.high) for cell in cells.itertuples()}


def test_failed_export_keeps_existing_file(tmp_path):
    (path := tmp_path / "figure.pdf").write_text("old")
    with assert_bad_input("empty_figure", figure="questionnaire"):
        write_report(analyze(make_answers(2, 2)), path, "questionnaire")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_saved_report_round_trips(special_names_report, tmp_path):
    save_report(special_names_report, tmp_path / "report")
    assert load_report(tmp_path / "report").to_json() == special_names_report.to_json()
    assert_reports_equal(analyze(load_report(tmp_path / "report").answers), analyze(special_names_report.answers))


def test_filter_answers_selects_answers_of_each_cell():
    report = analyze(make_answers(3, 8).assign(excluded=lambda table: table["annotator"] == "A0"))
    for cell in report.cells.query("measure == 'accuracy' and condition == 'heatmap'").to_dict("records"):
        cell_answers = filter_answers(
            report, AnswerFilter(dataset=cell["dataset"], condition=cell["condition"], subset=cell["subset"])
        )
        assert (len(cell_answers), 100 * cell_answers["correct"].mean()) == pytest.approx(
            (cell["n"], cell["pooled_mean"])
        )


@settings(max_examples=6)
@given(
    st.integers(0, 70),
    st.sets(st.sampled_from(["label", "coverage", "helpfulness", "ease", "text", "seconds"])),
    st.sampled_from(["", "A0", "A0 A1 A2 A3 A4"]),
    st.booleans(),
)
def test_exporters_accept_any_partial_table(tmp_path_factory, rows, missing, excluded, two_datasets):
    answers = make_answers(5, 5).sample(rows, random_state=rows).drop(columns=list(missing))
    answers["excluded"] = answers["annotator"].isin(excluded.split())
    answers["dataset"] = answers["condition"].eq("template").map({False: "a", True: "ab"[two_datasets]})
    report = analyze(answers)

    write_report(report, tmp_path_factory.mktemp("drawn") / "report.xlsx")
    table_builders = (
        detail_tables.build_annotators_table,
        detail_tables.build_baselines_table,
        text_tables.build_ordinal_table,
        text_tables.build_excluded_comparisons_table,
        detail_tables.build_confusion_table,
    )
    texts = [
        findings.format_findings(report),
        latex.render_document(report),
        *(str(build_table(report).split_rows()) for build_table in table_builders),
    ]
    assert "nan" not in " ".join(texts).lower()
    assert ("means" in charts.list_available_charts(report)) == (not answers["excluded"].all())


def test_analyze_command_reads_external_sheets_and_pseudonymizes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, guesses in {"Marguerite": ["cat", "dog"], "Bartholomew": ["cat", "bird"]}.items():
        sheet = {"ID": [1, 2], "Shown": "heatmap", "Your guess?": guesses, "Email": f"{name}@example.org"}
        pd.DataFrame(sheet).to_excel(f"{name}.xlsx", index=False)
    (tmp_path / "columns.yaml").write_text("condition: Shown\nguess: Your guess\n")
    (tmp_path / "model.csv").write_text("item,prediction\n1,cat\n2,dog\n")
    sheets = ["Marguerite.xlsx", "Bartholomew.xlsx", "--columns", "columns.yaml", "--predictions", "model.csv"]

    assert "Bartholomew.xlsx, row 3: the guess 'bird'" in run_command("analyze", *sheets, exit_code=1).stderr
    assert "Accuracy was 75.0% with heatmap." in run_command("analyze", *sheets, "--class", "bird").stdout
    run_command("analyze", *sheets, "--class", "bird", "--out", "all.zip", "--out", "all.json")
    run_command("analyze", "all.zip", "--out", "again.json")

    with ZipFile("all.zip") as archive:
        assert not any(b"Marguerite" in archive.read(name) for name in archive.namelist())
        recomputed = json.loads((tmp_path / "again.json").read_text())
        assert recomputed == json.loads(archive.read("report.json"))
    assert recomputed["cells"] == json.loads((tmp_path / "all.json").read_text())["cells"]


def test_supplement_keeps_breakdown_and_hides_name_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = make_answers(8, 2, ["none"]).assign(site=lambda table: table["item"].map({"000": "Rome", "001": "Oslo"}))
    answers["seconds"] = answers["annotator"].str[1:].astype(int)  # Identifies the annotator behind a pseudonym.
    answers.assign(annotator="Person " + answers["annotator"]).to_csv("answers.csv", index=False)

    run_command("analyze", "answers.csv", "--by", "Site", "--out", "all.zip", "--out", "all.json")
    run_command("analyze", "all.zip", "--out", "again.json")

    with ZipFile("all.zip") as archive:
        published, readme = pd.read_csv(archive.open("answers.csv")), archive.read("README.txt").decode()
        archived_report = json.loads(archive.read("report.json"))
    annotators = published.drop_duplicates("annotator")
    assert annotators["annotator"].tolist() == [f"A00{number}" for number in range(1, 9)]
    assert annotators["seconds"].tolist() != sorted(annotators["seconds"]) == list(range(8))
    assert "data_*" in readme and "consent text" in readme
    assert archived_report == json.loads((tmp_path / "again.json").read_text())
    original_report = json.loads((tmp_path / "all.json").read_text())
    assert [cell["n"] for cell in archived_report["cells"] if cell["breakdown"] == "site"] == [8, 8]
    assert [cell["mean"] for cell in archived_report["cells"]] == pytest.approx(
        [cell["mean"] for cell in original_report["cells"]]
    )


def test_separate_questionnaire_uses_names_and_exclusions_of_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_answers(3, 1, ["heatmap"]).assign(excluded=["", "", "late"]).to_csv("answers.csv", index=False)
    rows = "Annotator;Condition;Question;Value\nA0;heatmap;clear;4\nA1;Heatmap ;Clear;5\na2;heatmap;clear;1\n"
    (tmp_path / "closing.csv").write_text(rows)

    run_command("analyze", "answers.csv", "--questionnaire", "closing.csv", "--out", "report.json")

    [row] = json.loads((tmp_path / "report.json").read_text())["questionnaire"]
    assert (row["question"], row["condition"], row["mean"], row["n"]) == ("clear", "heatmap", 4.5, 2)
    (tmp_path / "closing.csv").write_text(rows + "A1;heatmap;;3\n")
    assert (
        "row 5: a value needs"
        in run_command("analyze", "answers.csv", "--questionnaire", "closing.csv", exit_code=1).stderr
    )


def test_analyze_command_rejects_invalid_inputs_and_outputs(tmp_path):
    make_answers(2, 2).to_csv(answers := tmp_path / "answers.csv", index=False)
    (broken := tmp_path / "broken.zip").write_text("no archive")

    assert "is also an input" in run_command("analyze", answers, "--out", answers, exit_code=2).stderr
    assert (
        "End its name in one of: .xlsx"
        in run_command("analyze", answers, "--out", tmp_path / "r.doc", exit_code=1).stderr
    )
    assert "broken.zip is not a supplement" in run_command("analyze", broken, exit_code=1).stderr
