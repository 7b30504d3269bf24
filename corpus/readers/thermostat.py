"""Convert Thermostat records, which have token ids, attributions for the predicted class, logits and a label index."""

import math
from pathlib import Path
from typing import Any

import orjson

from corpus.exceptions import BadInput
from corpus.io.json_readers import NumberedRecords
from corpus.io.text_files import read_text
from corpus.readers.record_fields import Record

VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json")
# The models whose logits are not in the order of MNLI's and XNLI's labels, as in Thermostat's additional_configs.py.
OUTPUT_ORDERS = {
    "prajjwal1/albert-base-v2-mnli": ("contradiction", "entailment", "neutral"),
    "textattack/bert-base-uncased-mnli": ("contradiction", "entailment", "neutral"),
    "textattack/roberta-base-mnli": ("contradiction", "neutral", "entailment"),
    "textattack/xlnet-base-cased-mnli": ("contradiction", "entailment", "neutral"),
}


def get_config_value(record: Record, section: str, key: str) -> Any:
    return record[section].get(key) if isinstance(record.get(section), dict) else None


def get_label_names(record: Record) -> list[str]:
    names = get_config_value(record, "dataset", "label_names") or record.get("label_names")
    return [str(name) for name in names] if isinstance(names, list) else []


def get_label_index(record: Record, output_index: int) -> int:
    """Convert an index into the logits to an index into the label names, for a model in `OUTPUT_ORDERS`."""
    outputs = OUTPUT_ORDERS.get(str(get_config_value(record, "model", "name")).lower(), ())
    label_names = [name.lower() for name in get_label_names(record)]
    if output_index >= len(outputs) or sorted(outputs) != sorted(label_names):
        return output_index
    return label_names.index(outputs[output_index])


def load_vocabulary(tokenizer: str, base_directory: Path | None) -> dict[int, str]:
    """Return the tokens by id, without running any of the tokenizer's code.

    `tokenizer` is a repository on the Hugging Face Hub or, with `base_directory`, a path relative to that.
    """
    path = _find_vocabulary_file(tokenizer, base_directory)
    if path is None:
        raise BadInput(
            f"The tokenizer {tokenizer!r} has none of {', '.join(VOCABULARY_FILES)}, or could not be downloaded. "
            "Set `tokenizer` in the meta file to one that has, such as that of the base model, or to a file's path.",
            code="tokenizer_not_found",
            tokenizer=tokenizer,
        )
    if path.suffix == ".txt":
        return dict(enumerate(read_text(path).removesuffix("\n").split("\n")))
    try:
        content = orjson.loads(path.read_bytes())
        return _index_tokens(content) if path.name == "vocab.json" else _read_tokenizer_json(content)
    except AttributeError, KeyError, TypeError, ValueError:
        raise BadInput(
            f"{path.name} of the tokenizer {tokenizer!r} is not a vocabulary.",
            code="invalid_tokenizer",
            tokenizer=tokenizer,
        ) from None


def _find_vocabulary_file(tokenizer: str, base_directory: Path | None) -> Path | None:
    if base_directory is not None:
        local_path = base_directory / Path(tokenizer).expanduser()
        if local_path.exists():
            candidates = [local_path, *(local_path / name for name in VOCABULARY_FILES)]
            return next((path for path in candidates if path.is_file()), None)
    return download_vocabulary(tokenizer)


def _index_tokens(token_ids: dict[str, int]) -> dict[int, str]:
    return {int(token_id): token for token, token_id in token_ids.items()}


def _read_tokenizer_json(content: dict[str, Any]) -> dict[int, str]:
    """`model.vocab` maps tokens to ids, except in a Unigram model, which lists [token, score] in the order of ids."""
    vocab = content["model"]["vocab"]
    tokens = dict(enumerate(token for token, _ in vocab)) if isinstance(vocab, list) else _index_tokens(vocab)
    return tokens | {added["id"]: added["content"] for added in content.get("added_tokens", [])}


def download_vocabulary(repository: str) -> Path | None:
    from huggingface_hub import hf_hub_download  # noqa: PLC0415  # Slow to load.
    from huggingface_hub.errors import EntryNotFoundError  # noqa: PLC0415  # Slow to load.

    for file_name in VOCABULARY_FILES:
        try:
            return Path(hf_hub_download(repository, file_name))
        except EntryNotFoundError:
            continue
        except OSError, ValueError:
            break
    return None


def convert_records(records: NumberedRecords, vocabulary: dict[int, str], has_outputs: bool) -> NumberedRecords:
    """`has_outputs` is whether the meta file states the output order, which then overrides the built-in one."""
    for index, (line_number, record) in enumerate(records):
        try:
            yield (
                line_number,
                convert_record(record, index, vocabulary, has_outputs) if isinstance(record, dict) else record,
            )
        except BadInput as error:
            yield line_number, error


def convert_record(record: Record, index: int, vocabulary: dict[int, str], has_outputs: bool) -> Record:
    logits = record.get("predictions")
    if not (isinstance(logits, list) and logits and all(map(_is_finite_number, logits))):
        raise BadInput("`predictions` must be a list with a number for each class.", code="invalid_logits")
    try:
        tokens = [vocabulary[token_id] for token_id in record["input_ids"]]
    except KeyError, TypeError:
        raise BadInput(
            "`input_ids` is not a list of this tokenizer's ids. Set the correct `tokenizer` in the meta file.",
            code="unknown_token_id",
        ) from None
    output_index = logits.index(max(logits)) if len(logits) > 1 else int(logits[0] > 0)
    return {
        "id": record.get("id", index),  # Zero-based, as in Thermostat's loader. `index_running` is not unique.
        "tokens": tokens,
        "scores": record.get("scores"),
        "prediction": output_index if has_outputs else get_label_index(record, output_index),
        "label": record.get("label"),
    }


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
