import pytest

from evaluation.report.analysis import analyze
from tests.evaluation.factories import make_answers


@pytest.fixture(scope="module")
def answers():
    return make_answers()


@pytest.fixture(scope="module")
def report(answers):
    return analyze(answers)


@pytest.fixture
def write_file(tmp_path):
    def write_text_file(text, name="answers.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_text_file
