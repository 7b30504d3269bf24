import pytest

from annotation.offline.rich_text import convert_html_to_runs
from annotation.screens.stimuli import build_attention_check_stimulus
from corpus.instances import Meta
from verbalizers.registry import create_verbalizer


@pytest.mark.parametrize("name", ["C ##x", "a@@ b", "a ▁b", "left - wing"])
def test_attention_check_preserves_class_name(name):
    html = build_attention_check_stimulus(name, [create_verbalizer("heatmap")], Meta()).explanations[0].html
    assert f"reading, choose “{name}” as your" in "".join(text for _, text in convert_html_to_runs(html))
