import pytest
from click.testing import CliRunner

from jobs.models import Job
from tellwhy.cli.main import main
from tests.studies import (
    create_open_study,
    load_test_dataset,
    write_study_file,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def run_study_command(monkeypatch):
    monkeypatch.setattr("tellwhy.server.bootstrap.initialize_django", lambda: None)
    return lambda *arguments: CliRunner().invoke(main, ["study", *map(str, arguments)])


def test_export_commands_reject_misleading_output_files(run_study_command, tmp_path):
    for name in ("first", "second"):
        create_open_study(["none"], name=name)

    def run_export(*arguments, output_name):
        return run_study_command(*arguments, "--out", tmp_path / output_name).output

    assert run_export("workbooks", "first", output_name="box").endswith("A001.xlsx\n")
    assert "A001.xlsx is not of this study" in run_export("workbooks", "second", output_name="box")
    assert run_export("workbooks", "second", "--count", "0", output_name="other").endswith("A001.xlsx\n")
    assert "cannot be written as pay.xlsx" in run_export("payments", "first", output_name="pay.xlsx")
    assert "Listed 1 annotator in" in run_export("payments", "first", output_name="pay.csv")


def test_command_rejects_non_utf8_argument(run_study_command):
    assert "is not valid UTF-8" in run_study_command("status", "caf\udce9").output


@pytest.mark.parametrize("command", ["compute", "replace"])
def test_draft_command_rejects_open_study(run_study_command, command):
    study = create_open_study()

    result = run_study_command(command, study.name)

    assert (result.exit_code, "is frozen" in result.stderr) == (1, True)
    assert list(Job.objects.all()) == [study.job]


@pytest.mark.parametrize(("annotators_per_item", "has_warning"), [(2, True), (3, False)])
def test_create_and_status_warn_of_too_few_annotators(run_study_command, tmp_path, annotators_per_item, has_warning):
    load_test_dataset()
    path = write_study_file(tmp_path / "study.yaml", ["none", "heatmap"], annotators_per_item=annotators_per_item)

    for result in (run_study_command("create", path), run_study_command("status", "study")):
        assert result.exit_code == 0
        assert f"{2 * annotators_per_item} annotators with 8 trials each" in result.stdout
        assert ("this design gives a condition only 4" in result.stderr) == has_warning
