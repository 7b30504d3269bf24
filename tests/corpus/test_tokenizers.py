"""Real tokenizers, from the Hugging Face Hub. Their own offsets say which word each token belongs to."""

import json
from contextlib import suppress

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from corpus.readers.dataset_reader import read_instances
from corpus.readers.thermostat import load_vocabulary
from tests.assertions import assert_bad_input
from tests.prerequisites import require_resource

pytestmark = pytest.mark.integration

TEXTS = [
    "Unbelievably overwrought, but I didn't hate it (3.5/10).",
    "A naïve café\xa0romance 😀 with “charm” and crème brûlée!",
    "这部电影很好看。 Это прекрасный фильм.",
    "First line.\n\nSecond  line <br /> costs $5",
    "Unwatchable",
]
TOKENIZER_NAMES = [
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "openai-community/gpt2",
    "google-t5/t5-small",
]


def download_tokenizer(name):
    with suppress(LocalEntryNotFoundError):  # Neither the Hub nor its cache is there.
        return Tokenizer.from_pretrained(name)
    require_resource(False, "the Hugging Face Hub")


@pytest.fixture(scope="module", params=TOKENIZER_NAMES)
def tokenizer(request):
    return download_tokenizer(request.param)


def build_records(tokenizer, original):
    for text in TEXTS:
        # `Encoding.tokens` of SentencePiece has the text's own characters where the model gets <unk>.
        tokens = [tokenizer.id_to_token(number) for number in tokenizer.encode(text).ids]
        scores = list(range(1, len(tokens) + 1))
        yield {"tokens": tokens, "scores": scores, "prediction": "a", "text": text if original else None}


def test_word_scores_match_token_offsets(tokenizer):
    for text, instance in zip(TEXTS, read_instances(build_records(tokenizer, True))[0], strict=True):
        encoding = tokenizer.encode(text)
        expected = [0] * len(instance.scores)
        for score, ((start, end), special) in enumerate(
            zip(encoding.offsets, encoding.special_tokens_mask, strict=True), 1
        ):
            if not special:
                start = end - len(text[start:end].lstrip())
                expected[next(index for index, span in enumerate(instance.spans) if span[1] > start)] += score
        assert instance.text == text and "".join(instance.words) == "".join(text.split())
        if "<unk>" not in map(tokenizer.id_to_token, encoding.ids):
            assert instance.scores.tolist() == expected
        assert instance.scores.sum() == sum(expected)


def test_text_is_reconstructed_from_tokens(tokenizer):
    texts = [instance.text for instance in read_instances(build_records(tokenizer, False))[0]]
    assert texts[0].lower() == TEXTS[0].lower()
    if tokenizer.token_to_id("Ġthe"):  # Byte-level BPE loses nothing.
        assert texts == TEXTS


def test_padded_pair(tokenizer):
    if not (encoding := tokenizer.encode("It rains heavily.", "Streets are wet.")).special_tokens_mask[-1]:
        encoding = tokenizer.encode("It rains heavily.<|endoftext|>Streets are wet.")
    pad = next(name for name in ("[PAD]", "<pad>", "<|endoftext|>") if tokenizer.token_to_id(name) is not None)
    tokens = encoding.tokens + [pad] * 5
    (instance,), _ = read_instances([{"tokens": tokens, "scores": [1] * len(tokens), "prediction": "a"}])
    assert (instance.text.lower(), instance.second) == ("it rains heavily.\n\nstreets are wet.", 4)


WORDS = st.sampled_from(["Unwatchable", "naïve", "film", "the", "😀", "wow☃", "crème", "Это", "1999", "!", "a"])


@settings(max_examples=40)
@given(st.lists(WORDS, min_size=1, max_size=12), st.sampled_from([" ", "  ", "\n "]), st.data())
def test_token_score_reaches_its_word_with_any_padding(tokenizer, words, separator, data):
    text = separator.join(words)
    encoding = tokenizer.encode(text)
    tokens = [tokenizer.id_to_token(token_id) for token_id in encoding.ids]
    visible_indices = [index for index, (start, end) in enumerate(encoding.offsets) if text[start:end].strip()]
    index = data.draw(st.sampled_from(visible_indices))
    pad = data.draw(st.sampled_from(["[PAD]", "<pad>", "<|endoftext|>"]))
    left, right = data.draw(st.integers(0, 2)), data.draw(st.integers(0, 2))
    scores = [9] * left + [int(other == index) for other in range(len(tokens))] + [9] * right
    record = {"tokens": [pad] * left + tokens + [pad] * right, "scores": scores, "text": text, "prediction": "a"}
    (instance,), _ = read_instances([record])
    assert (instance.text, instance.second, instance.scores.sum()) == (text, None, 1)
    word_end = instance.spans[instance.scores.argmax(), 1]
    assert len(text[:word_end].split()) == len(text[: encoding.offsets[index][1]].split())


def test_load_vocabulary_matches_library(tokenizer, tmp_path):
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    expected = {token_id: token for token, token_id in tokenizer.get_vocab().items()}
    assert load_vocabulary("tokenizer.json", tmp_path) == expected


def test_thermostat_matches_dataset_format(reference):
    download_tokenizer(TOKENIZER_NAMES[0])  # The reader needs the Hub too.
    ours = read_instances(reference / "saliency/imdb-80.jsonl")[0][::4]
    theirs, meta = read_instances(reference / "saliency/imdb-20.thermostat.jsonl")
    assert meta.classes == ("neg", "pos") and [instance.id for instance in theirs] == list(map(str, range(20)))
    for instance, other in zip(ours, theirs, strict=True):
        assert (instance.text, instance.words, instance.scores.tolist()) == (
            other.text,
            other.words,
            other.scores.tolist(),
        )
        assert (instance.prediction[:3].lower(), instance.label[:3].lower()) == (other.prediction, other.label)


@pytest.fixture
def mnli_path(tmp_path):
    """A Thermostat file whose model is always right, with its logits in another order than its labels."""
    (tmp_path / "vocab.txt").write_text("[PAD]\n[CLS]\n[SEP]\nrain\n##s\nwet\n")
    (tmp_path / "mnli.meta.yaml").write_text("tokenizer: vocab.txt\n")
    common = {"dataset": {"label_names": ["entailment", "neutral", "contradiction"]}, "index_running": 0}
    common |= {"input_ids": [1, 3, 4, 2, 5, 2, 0], "attributions": [0, 1, 2, 0, 4, 0, 0]}
    lines = [
        json.dumps(common | {"idx": 100 + n, "label": n % 3, "predictions": [int(2 - n % 3 == k) for k in range(3)]})
        for n in range(30)
    ]
    (tmp_path / "mnli.jsonl").write_text("\n".join(lines))
    return tmp_path / "mnli.jsonl"


def test_permuted_logits_require_outputs(mnli_path):
    with assert_bad_input(
        "wrong_output_order", accuracy=1 / 3, suggested_outputs=["contradiction", "neutral", "entailment"]
    ):
        read_instances(mnli_path)
    mnli_path.with_suffix(".meta.yaml").write_text(
        "tokenizer: vocab.txt\noutputs: [contradiction, neutral, entailment]"
    )
    instances, meta = read_instances(mnli_path)
    assert all(instance.prediction == instance.label for instance in instances) and meta.classes[0] == "entailment"
    first = instances[0]
    assert (first.id, first.text, first.scores.tolist(), first.label) == ("100", "rains\n\nwet", [3, 4], "entailment")


@pytest.mark.parametrize("outputs_line", ["", "outputs: [contradiction, neutral, entailment]"])
def test_output_order_of_thermostat_model_is_built_in(mnli_path, outputs_line):
    model = {"model": {"name": "textattack/roberta-base-MNLI"}}
    mnli_path.write_text("\n".join(json.dumps(json.loads(line) | model) for line in mnli_path.read_text().splitlines()))
    mnli_path.with_suffix(".meta.yaml").write_text(f"tokenizer: vocab.txt\n{outputs_line}")
    instances, _ = read_instances(mnli_path)
    assert [instance.prediction for instance in instances] == ["entailment", "neutral", "contradiction"] * 10


def test_token_ids_require_matching_tokenizer(mnli_path):
    mnli_path.with_name("vocab.txt").write_text("[PAD]\n[CLS]\n")
    with assert_bad_input("unknown_token_id", number=1):
        read_instances(mnli_path)
    mnli_path.with_suffix(".meta.yaml").unlink()
    with assert_bad_input("missing_tokenizer"):
        read_instances(mnli_path)
