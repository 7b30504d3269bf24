"""Predictions and attributions of a Hugging Face text classifier. This module needs the `models` extra."""

import os
import re
from bisect import bisect_right
from typing import Any

import torch
from captum.attr import InputXGradient, IntegratedGradients, Occlusion
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from corpus.attribution.options import DEFAULT_METHOD, ExplainOptions
from corpus.exceptions import BadInput
from corpus.readers.record_fields import Record
from corpus.tokenization.token_styles import ANGLED_SPECIAL_TOKENS, SQUARE_SPECIAL_TOKENS

BATCH_TOKENS = 2048  # Bounds the memory of the gradients.
MAX_SEQUENCE_LENGTH = 8192
DEFAULT_SEQUENCE_LENGTH = 512  # For a model whose configuration has none.
UNSUPPORTED_PROBLEM_TYPES = ("multi_label_classification", "regression")
TEXT_KEYS = ("text", "text_pair")
KNOWN_SPECIAL_TOKENS = SQUARE_SPECIAL_TOKENS | ANGLED_SPECIAL_TOKENS


def load_model(name: str) -> tuple[Any, Any]:
    """Return a trained single-label classifier and its tokenizer, without running any code from the repository."""
    # Otherwise the library asks the Hub to convert a model that has no safetensors weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # Pickled weights can run code, and so can a configuration that names its own classes or attention kernel.
        model, loading_info = AutoModelForSequenceClassification.from_pretrained(
            name,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, split_special_tokens=True)
    except Exception as error:  # The library's exceptions have no common base class.
        reason = str(error).strip().partition("\n")[0]
        raise BadInput(
            f"Could not load the model {name!r}: {reason}",
            "It must be a text classifier, on the Hugging Face Hub or in a directory, with safetensors weights and no "
            "custom code.",
            code="model_load_failed",
            model=name,
        ) from None
    if loading_info["missing_keys"]:
        raise BadInput(
            f"{name} has not been trained to classify texts, so its predictions would be random.",
            code="untrained_model",
            model=name,
        )
    config = model.config
    if config.is_encoder_decoder or config.num_labels < 2 or config.problem_type in UNSUPPORTED_PROBLEM_TYPES:
        raise BadInput(
            f"{name} cannot be explained: it must be a single-label classifier of several classes, without a decoder.",
            code="unsupported_model",
            model=name,
        )
    return model, tokenizer


def count_positions(model: Any) -> int:
    """Return how many tokens the position embeddings cover, or a value below 1 if the configuration does not say."""
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(embeddings, "padding_idx", None)
    reserved_count = 0 if padding_index is None else padding_index + 1  # RoBERTa has 514 positions for 512 tokens.
    return getattr(model.config, "max_position_embeddings", 0) - reserved_count


class TransformerClassifier:
    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load_model(name)
        config = self.model.config
        self.classes = [str(config.id2label[index]) for index in range(config.num_labels)]
        max_length = min(self.tokenizer.model_max_length, count_positions(self.model), MAX_SEQUENCE_LENGTH)
        self.max_length = max_length if max_length > 0 else DEFAULT_SEQUENCE_LENGTH
        candidate_ids = (self.tokenizer.pad_token_id, self.tokenizer.unk_token_id, self.tokenizer.eos_token_id, 0)
        self.baseline_token_id = next(token_id for token_id in candidate_ids if token_id is not None)
        config.pad_token_id = self.baseline_token_id
        self.model.to("cuda" if torch.cuda.is_available() else "cpu").eval().requires_grad_(False)

    def encode_text(self, record: Record) -> Any:
        texts = self._get_input_texts(record)
        inputs = self.tokenizer(
            *texts, truncation=True, max_length=self.max_length, return_special_tokens_mask=True, return_tensors="pt"
        )
        return inputs.to(self.model.device)

    def _get_input_texts(self, record: Record) -> list[str]:
        """A tokenizer without offsets cannot report what it truncates, so its texts are cut to whole words first."""
        texts = [record["text"], *filter(None, [record.get("text_pair")])]

        def count_tokens(candidates: list[str]) -> int:
            return len(self.tokenizer(*candidates)["input_ids"])

        if self.tokenizer.is_fast or count_tokens(texts) <= self.max_length:
            return texts
        # A run without spaces, as in Chinese, may be cut every 20 characters.
        word_lists = [re.findall(r"\s*\S{1,20}", text) for text in texts]

        def keep_words(count: int) -> list[str]:
            kept = slice(-count, None) if self.tokenizer.truncation_side == "left" else slice(count)
            return ["".join(words[kept]).strip() for words in word_lists]

        counts = range(1, max(map(len, word_lists)) + 1)
        max_count = bisect_right(counts, self.max_length, key=lambda count: count_tokens(keep_words(count)))
        return keep_words(max(max_count, 1))

    def _get_visible_texts(self, record: Record, inputs: Any) -> list[str]:
        """Return the part of each text that the model has read, for truncation on either side."""
        texts = self._get_input_texts(record)
        if not self.tokenizer.is_fast or not inputs.encodings[0].overflowing:
            return texts
        encoding = inputs.encodings[0]
        for index, text in enumerate(texts):
            spans = [
                span for span, owner in zip(encoding.offsets, encoding.sequence_ids, strict=True) if owner == index
            ]
            if spans:
                is_left = self.tokenizer.truncation_side == "left"
                texts[index] = text[spans[0][0] :].lstrip() if is_left else text[: spans[-1][1]]
        return texts

    def compute_logits(self, embeddings: Any, inputs: Any) -> Any:
        other_inputs = {
            key: value.expand(len(embeddings), -1)
            for key, value in inputs.items()
            if key not in ("input_ids", "special_tokens_mask")
        }
        return self.model(inputs_embeds=embeddings, **other_inputs).logits

    def compute_probabilities(self, inputs: Any) -> Any:
        embeddings = self.model.get_input_embeddings()(inputs["input_ids"])
        return self.compute_logits(embeddings, inputs)[0].softmax(0)

    def predict_class(self, record: Record) -> int:
        return int(self.compute_probabilities(self.encode_text(record)).argmax())

    def compute_attributions(self, record: Record, options: ExplainOptions) -> Record:
        """Return the fields to add to `record`: `confidence`, `tokens`, `scores` and, if truncated, the kept text."""
        inputs = self.encode_text(record)
        confidence, prediction = self.compute_probabilities(inputs).max(0)
        tokens = self.tokenizer.convert_ids_to_tokens(inputs["input_ids"][0].tolist())
        for index, is_special in enumerate(inputs["special_tokens_mask"][0].tolist()):
            if is_special and tokens[index] not in KNOWN_SPECIAL_TOKENS:
                tokens[index] = ""  # The reader treats an empty token as a special token.
        score_sets = {
            method: self._compute_scores(inputs, int(prediction), method, options.steps)
            for method in options.methods or [DEFAULT_METHOD]
        }

        sequence_ids = inputs.sequence_ids() if self.tokenizer.is_fast else []
        if 1 in sequence_ids:
            second_start = sequence_ids.index(1)
            if sequence_ids[second_start - 1] == 0:  # GPT-2 puts no separator between the texts of a pair.
                tokens.insert(second_start, "[SEP]")
                for set_scores in score_sets.values():
                    set_scores.insert(second_start, 0.0)

        scores = score_sets if options.methods else score_sets[DEFAULT_METHOD]
        fields: Record = {"confidence": round(float(confidence), 4), "tokens": tokens, "scores": scores}
        for key, visible_text in zip(TEXT_KEYS, self._get_visible_texts(record, inputs), strict=False):
            if visible_text != record[key]:  # Annotators must see only the text that the model saw.
                fields |= {key: visible_text, "truncated": True}
        return fields

    def _compute_scores(self, inputs: Any, prediction: int, method: str, steps: int) -> list[float]:
        """Attribute the log-odds of `prediction` to the tokens. The baseline, where `method` has one, is padding.

        The log-odds are used because a class's logit can rise while its probability falls.
        """
        other_classes = [index for index in range(len(self.classes)) if index != prediction]

        def compute_log_odds(embeddings: Any) -> Any:
            logits = self.compute_logits(embeddings, inputs)
            return logits[:, prediction] - logits[:, other_classes].logsumexp(1)

        token_ids = inputs["input_ids"]
        embedding_layer = self.model.get_input_embeddings()
        is_special = inputs["special_tokens_mask"].bool()
        embeddings = embedding_layer(token_ids).requires_grad_()
        baselines = embedding_layer(torch.where(is_special, token_ids, self.baseline_token_id))
        batch_size = max(1, BATCH_TOKENS // token_ids.shape[1])
        if method == "occlusion":
            window_shape = (1, embeddings.shape[2])
            attributions = Occlusion(compute_log_odds).attribute(
                embeddings.detach(), window_shape, baselines=baselines, perturbations_per_eval=batch_size
            )
            scores = attributions[0].mean(1)  # Each dimension of a token holds the effect of the whole token.
        elif method == "gradient-x-input":
            scores = InputXGradient(compute_log_odds).attribute(embeddings)[0].sum(1)
        else:
            attributions = IntegratedGradients(compute_log_odds).attribute(
                embeddings, baselines, n_steps=steps, internal_batch_size=batch_size
            )
            scores = attributions[0].sum(1)
        return [round(score, 6) + 0.0 for score in scores.tolist()]  # Adding 0.0 turns -0.0 into 0.0.
