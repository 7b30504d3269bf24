import re
from dataclasses import replace
from html import unescape

import pytest
from hypothesis import given

from corpus.readers.dataset_reader import read_instances
from tests.prerequisites import ROOT
from tests.verbalizers.factories import META, generate_instances, make_instance
from verbalizers.base import Explanation
from verbalizers.registry import create_verbalizer
from verbalizers.rendering import render_explanation

METHODS = ["none", "heatmap", "bars", "random", "rationale", "convolution", "span", "template", "concise"]
REVEALING_WORDS = "none|heatmap|bars|random|rationale|template|concise|llm|tree|positive|negative"
GRADIENT_INSTANCE = make_instance([f"w{step}" for step in range(21)], range(-10, 11))


def render_method(method, instance):
    verbalizer = create_verbalizer(method)
    return render_explanation(instance, verbalizer.explain([instance], META)[0], verbalizer.kind, META.noun)


def extract_passages(html):
    matches = re.findall(r'<p class="passage" dir="\w+">(.*?)</p>', html, re.DOTALL)
    return [unescape(re.sub("<.*?>", "", passage)) for passage in matches]


@pytest.mark.parametrize("method", METHODS)
@given(instance=generate_instances())
def test_rendering_preserves_text_and_hides_method_and_class(method, instance):
    html = render_method(method, instance)
    assert extract_passages(html) == instance.text.split("\n\n")
    assert not re.search(f"{REVEALING_WORDS}|<b>|style", html + create_verbalizer(method).guide, re.IGNORECASE)
    assert html == render_method(method, replace(instance, id="other", prediction="negative", label=None))


def test_placebo_markup_matches_heatmap():
    heatmap, placebo = create_verbalizer("heatmap"), create_verbalizer("random")
    assert (placebo.kind, placebo.guide) == (heatmap.kind, heatmap.guide)
    shuffled = replace(GRADIENT_INSTANCE, scores=placebo.get_scores(GRADIENT_INSTANCE))
    assert (
        render_method("random", GRADIENT_INSTANCE)
        == render_method("heatmap", shuffled)
        != render_method("heatmap", GRADIENT_INSTANCE)
    )


def test_heatmap_shades_words_and_lists_them_for_screen_readers():
    html = render_method("heatmap", make_instance(["🎬\u00a0", "<fine>", "dull"], [0, 2, -1]))
    assert '<span class="pro s10">&lt;fine&gt;</span> <span class="con s5">dull</span>' in html
    assert "What speaks against the prediction. Strength 5 of 10: <bdi>“dull”</bdi>." in html


def test_text_pair_is_split_at_second_text():
    assert extract_passages(render_method("bars", make_instance(["a\n\nb", "c", "d"], [1, 1, 1], second=2))) == [
        "a\n\nb c",
        "d",
    ]


def test_quotes_are_isolated_and_escaped():
    explanation = Explanation('A start: "art", » רע מאוד « and “a.” <script>', ["art", "רע מאוד", "a"])
    expected = "A start: &quot;<bdi>art</bdi>&quot;, » <bdi>רע מאוד</bdi> « and “<bdi>a</bdi>.” &lt;script&gt;"
    html = render_explanation(GRADIENT_INSTANCE, explanation, "verbalization", "<i>")
    assert expected in html and "<i>" not in html


def compute_luminance(channels):
    linear = [
        channel / 255 / 12.92 if channel <= 10 else ((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in channels
    ]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def load_html(page, html):
    page.set_content(f"<style>{(ROOT / 'tellwhy/static/tellwhy/tellwhy.css').read_text()}</style>{html}")


def test_shading_is_proportional_and_has_sufficient_contrast(page):
    load_html(page, render_method("heatmap", GRADIENT_INSTANCE))
    styles = page.eval_on_selector_all(
        ".passage span", "words => words.map(w => getComputedStyle(w)).map(s => [s.color, s.backgroundColor])"
    )
    for level, style in zip(range(-10, 11), styles, strict=True):
        text_colour, (*hue, alpha) = ([*map(float, re.findall(r"[\d.]+", colour)), 1][:4] for colour in style)
        background = [255 + (channel - 255) * alpha for channel in hue]
        full_colour = (240, 148, 40) if level > 0 else (86, 164, 226)  # Orange and blue.
        assert background == pytest.approx([255 + (channel - 255) * abs(level) / 10 for channel in full_colour], abs=1)
        assert (compute_luminance(background) + 0.05) / (compute_luminance(text_colour) + 0.05) >= 4.5


@pytest.mark.parametrize("method", ["heatmap", "bars"])
def test_right_to_left_text_keeps_word_order(page, method):
    load_html(page, render_method(method, make_instance("סרטונים Star Wars רע", [1, 2, 3, -4])))
    x_by_word = {word.text_content(): word.bounding_box()["x"] for word in page.locator(".passage span").all()}
    assert sorted(x_by_word, key=x_by_word.get) == ["רע", "Star", "Wars", "סרטונים"]


@pytest.mark.parametrize("method", ["none", "heatmap"])
def test_direction_follows_most_letters(page, method):
    instances, _ = read_instances(ROOT / "tests/word_cases/arabic-after-handle.jsonl")
    instances.append(make_instance("رائع is what he said", [1, 2, 3, 4, 5]))
    for instance, expected in zip(instances, ["rtl", "rtl", "ltr"], strict=True):
        load_html(page, render_method(method, instance))
        assert page.locator(".passage").evaluate("element => getComputedStyle(element).direction") == expected
