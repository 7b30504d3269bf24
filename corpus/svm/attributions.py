"""Predictions and exact attributions from SVMs trained on the texts themselves."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from corpus.instances import PAIR_SEPARATOR
from corpus.svm.features import normalize_word
from corpus.svm.training import TrainingSet, compute_decision_values, get_class_weights
from corpus.tokenization.word_boundaries import split_tokens

SEPARATOR_TOKEN = "[SEP]"
MAX_INVERSE_TEMPERATURE = 20  # Bounds the confidence if every held-out prediction is correct.

type CounterfactualAdder = Callable[[dict[str, Any], Callable[..., list[str]]], dict[str, Any]]


def explain_texts(
    records: Sequence[Mapping[str, Any]], add_counterfactual: CounterfactualAdder | None = None
) -> tuple[Iterator[dict[str, Any]], float]:
    """Add `tokens`, `scores`, `prediction` and `confidence`, and return the records with the accuracy (0 to 1).

    An SVM overfits its training texts, so each labelled text is explained by the model of the fold that holds it out.
    Unlabelled texts are explained by a model that is trained on all labelled texts.
    A text's scores add up to the predicted class's decision value, apart from the bias.
    `add_counterfactual` is called with each record, and a function that predicts edited texts with the same model.
    """
    is_labelled = np.array([record.get("label") not in (None, "") for record in records], bool)
    labelled_indices, unlabelled_indices = np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled)
    pairs = [[record["text"], *filter(None, [record.get("text_pair")])] for record in records]
    texts = [PAIR_SEPARATOR.join(pair) for pair in pairs]
    training = TrainingSet.from_texts(
        [texts[i] for i in labelled_indices], [records[i]["label"] for i in labelled_indices.tolist()]
    )
    predictions = np.zeros(len(records), np.intp)
    decision_values = np.zeros((len(records), len(training.classes)))
    parameters_by_record: dict[int, tuple[Any, Any]] = {}  # By record index: its model's weights and biases.
    contributions_by_record = {}  # By record index: its feature columns and their contributions to the decision value.

    def iter_partitions() -> Iterator[tuple[Any, Any, Any]]:
        for held_out_indices, machines in training.iter_folds():
            yield labelled_indices[held_out_indices], training.rows[held_out_indices], machines
        if len(unlabelled_indices):
            yield (
                unlabelled_indices,
                training.features.transform(texts[i] for i in unlabelled_indices),
                training.fit_machines(),
            )

    for indices, rows, machines in iter_partitions():
        decision_values[indices] = compute_decision_values(machines, rows)
        predictions[indices] = decision_values[indices].argmax(axis=1)
        weights, biases = get_class_weights(machines)
        parameters_by_record |= dict.fromkeys(indices, (weights, biases))
        for index, start, end in zip(indices, rows.indptr, rows.indptr[1:], strict=False):
            columns = rows.indices[start:end]
            contributions_by_record[index] = columns, rows.data[start:end] * weights[predictions[index], columns]

    inverse_temperature = _fit_inverse_temperature(decision_values[labelled_indices], training.codes)
    confidences = softmax(inverse_temperature * decision_values, axis=1).max(axis=1).round(4).tolist()

    def predict_edits(weights: Any, biases: Any, edits: Sequence[Mapping[str, Any]]) -> list[str]:
        rows = training.features.transform(edit["text"] for edit in edits)
        return [training.classes[code] for code in (rows @ weights.T - biases).argmax(axis=1)]

    def iter_records() -> Iterator[dict[str, Any]]:
        words = np.array(training.features.words, object)
        for index, record in enumerate(records):
            tokens = [token for text in pairs[index] for token in (SEPARATOR_TOKEN, *split_tokens(text))][1:]
            features = list(map(normalize_word, tokens))
            feature_counts = Counter(features)
            columns, contributions = contributions_by_record[index]
            token_scores = {
                word: contribution / feature_counts[word]
                for word, contribution in zip(words[columns], contributions.tolist(), strict=True)
            }
            scores = [token_scores.get(word, 0.0) for word in features]
            explained = {
                **record,
                "tokens": tokens,
                "scores": scores,
                "prediction": training.classes[predictions[index]],
                "confidence": confidences[index],
            }
            if add_counterfactual:
                explained = add_counterfactual(explained, partial(predict_edits, *parameters_by_record[index]))
            yield explained

    return iter_records(), float(np.mean(predictions[labelled_indices] == training.codes))


def _fit_inverse_temperature(decision_values: Any, codes: Any) -> float:
    """Temperature scaling (Guo et al. 2017): the factor whose softmax gives held-out labels the highest likelihood."""

    def compute_loss(factor: float) -> float:
        return -log_softmax(factor * decision_values, axis=1)[np.arange(len(codes)), codes].mean()

    return minimize_scalar(compute_loss, bounds=(0, MAX_INVERSE_TEMPERATURE), method="bounded").x
