import pytest

from tellwhy import verbalize
from tests.assertions import assert_bad_input
from verbalizers import registry
from verbalizers.registry import create_verbalizer, list_method_names

PLUGIN = """
from verbalizers.base import Explanation, Verbalizer

class Strongest(Verbalizer):
    name = "strongest"
    kind = "verbalization"
    guide = "One word is named."
    verb: str = "stands out"

    def explain(self, instances, meta):
        return [Explanation(f"{instance.words[instance.scores.argmax()]} {self.verb}") for instance in instances]
"""


def test_create_verbalizer_normalizes_option_names_and_values():
    verbalizer = create_verbalizer("Template", {"K": "3", "top-share": "0.5", "metric": "Weighted average", "q": None})
    assert verbalizer == create_verbalizer("template", {"k": 3, "top_share": 0.5})


@pytest.mark.parametrize(
    ("method", "options", "code", "params"),
    [
        ("templat", {}, "unknown_method", {"method": "templat"}),
        ("rationale", {"n": 1}, "unknown_option", {"option": "n", "allowed": ["k"]}),
        ("heatmap", {"k": 1}, "unknown_option", {"option": "k", "allowed": []}),
    ],
)
def test_create_verbalizer_rejects_unknown_names(method, options, code, params):
    with assert_bad_input(code, **params):
        create_verbalizer(method, options)


@pytest.mark.parametrize(
    ("method", "option", "value", "code", "params"),
    [
        ("template", "q", "75", "less_than_equal", {"le": 1}),
        ("template", "q", "nan", "finite_number", {}),
        ("convolution", "window", 40, "less_than_equal", {"le": 11}),
        ("concise", "words", "many", "int_parsing", {}),
    ],
)
def test_create_verbalizer_rejects_invalid_values(method, option, value, code, params):
    with assert_bad_input(code, **params) as raised:
        create_verbalizer(method, {option: value})
    assert [error.location.keys for error in raised.value.errors] == [(option,)]


def test_entry_point_registers_plugin(tmp_path, monkeypatch, request):
    (tmp_path / "strongest.py").write_text(PLUGIN)
    (package := tmp_path / "strongest-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: strongest\nVersion: 1\n")
    entry_points = "[tellwhy.verbalizers]\nstrongest = strongest:Strongest\nmisnamed = strongest:Strongest\n"
    (package / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(tmp_path)
    registry.find_plugins.cache_clear()
    request.addfinalizer(registry.find_plugins.cache_clear)

    assert "strongest" in list_method_names()
    records = [{"tokens": ["a", "gem"], "scores": [0, 1], "prediction": "x"}]
    assert verbalize(records, "strongest", verb="wins")[0]["text"] == "gem wins"
    with assert_bad_input("plugin_name_mismatch", method="misnamed"):
        create_verbalizer("misnamed")
