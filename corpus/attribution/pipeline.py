"""Turn plain texts into a dataset, with the predictions and attributions of a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from corpus.attribution.counterfactuals import CounterfactualGenerator
from corpus.attribution.options import ATTRIBUTION_METHODS, DEFAULT_EXPLAIN_OPTIONS, ExplainOptions
from corpus.class_labels import ClassResolver, get_class_key
from corpus.exceptions import BadInput, Location
from corpus.instances import Meta
from corpus.readers.plain_texts import read_texts, resolve_label_names
from corpus.readers.record_fields import Record

SVM_MODEL_NAME = "svm"
# The number of edits that are tried for one text, and how many are predicted at once.
SVM_EDIT_SEARCH = {"max_candidates": 1024, "batch_size": 64}
TRANSFORMER_EDIT_SEARCH = {"max_candidates": 200, "batch_size": 1}
# An input column with one of these names would pass for the output of the model.
RENAMED_INPUT_KEYS = ("confidence", "counterfactual", "counterfactual_prediction")


@dataclass
class ExplainedDataset:
    records: Iterable[Record]  # In the dataset format, and computed lazily.
    meta: Meta
    size: int
    accuracy: float | None  # On the labelled texts. For an SVM it is cross-validated.
    generator: CounterfactualGenerator | None  # Its counts are complete once `records` is exhausted.


def has_models_extra() -> bool:
    return all(map(find_spec, ("torch", "transformers", "captum")))


def validate_explain_options(model: str | None, options: ExplainOptions) -> None:
    if not model and (options.methods or options.counterfactuals):
        raise BadInput("Attribution methods and counterfactuals need a model.", code="model_required")
    for method in options.methods:
        if method not in ATTRIBUTION_METHODS:
            message = f"There is no attribution method {method!r}. There are: {', '.join(ATTRIBUTION_METHODS)}."
            raise BadInput(message, code="unknown_attribution_method", method=method)
    if options.methods and str(model).lower() == SVM_MODEL_NAME:
        message = "An SVM's scores are its words' exact contributions, so it takes no attribution method."
        raise BadInput(message, code="method_needs_transformer")


def explain_file(
    path: Path,
    model: str,
    *,
    meta: Meta | None = None,
    options: ExplainOptions = DEFAULT_EXPLAIN_OPTIONS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> ExplainedDataset:
    """`model` is "svm", or the name or directory of a Hugging Face classifier."""
    validate_explain_options(model, options)
    texts, meta = read_texts(path, meta, require_labels=model.lower() == SVM_MODEL_NAME)
    for text in texts:
        text |= {f"input_{key}": text.pop(key) for key in RENAMED_INPUT_KEYS if key in text}
    if model.lower() == SVM_MODEL_NAME:
        dataset = explain_with_svm(texts, meta, path.name, options)
    elif has_models_extra():
        dataset = explain_with_transformer(texts, meta, path.name, model, options, check_cancelled=lambda: progress(0))
    else:
        raise BadInput(
            'A Hugging Face model needs the `models` extra: run `pip install ".[models]"` in Tellwhy\'s directory. '
            'The model "svm" works without it.',
            code="missing_models_extra",
        )
    return replace(dataset, records=_report_progress(dataset.records, len(texts), progress))


def _report_progress(records: Iterable[Record], total: int, progress: Callable[[float], None]) -> Iterator[Record]:
    for record_count, record in enumerate(records, 1):
        progress(record_count / total)
        yield record


def resolve_labels(texts: Sequence[Record], resolver: ClassResolver, file_name: str) -> None:
    """Replace each text's `label` with its canonical class name, in place."""
    names = resolve_label_names(texts, resolver, file_name)
    for text in texts:
        text["label"] = names[text["label"]]
    resolver.is_zero_based = True  # Any further numbers are the model's outputs.


def _create_generator(
    texts: list[Record], options: ExplainOptions, search: dict[str, int]
) -> CounterfactualGenerator | None:
    if not options.counterfactuals:
        return None
    return CounterfactualGenerator((text.get("text_pair") or text["text"] for text in texts), **search)


def explain_with_svm(texts: list[Record], meta: Meta, file_name: str, options: ExplainOptions) -> ExplainedDataset:
    from corpus.svm.attributions import explain_texts  # noqa: PLC0415  # Loads scipy.sparse.

    if any(text.get("text_pair") for text in texts):
        raise BadInput(
            "the file has pairs of texts, and the SVM explains single texts only.",
            code="text_pairs_unsupported",
            location=Location(file_name),
        )
    resolver = ClassResolver(meta)
    resolve_labels(texts, resolver, file_name)
    generator = _create_generator(texts, options, SVM_EDIT_SEARCH)
    records, accuracy = explain_texts(texts, generator.add_counterfactual if generator else None)
    return ExplainedDataset(records, replace(meta, classes=resolver.get_classes()), len(texts), accuracy, generator)


def explain_with_transformer(
    texts: list[Record],
    meta: Meta,
    file_name: str,
    model: str,
    options: ExplainOptions,
    check_cancelled: Callable[[], None],
) -> ExplainedDataset:
    from corpus.attribution.transformer import TransformerClassifier  # noqa: PLC0415  # Loads torch.

    classifier = TransformerClassifier(model)
    if not meta.classes:  # Use the model's class names, in the spelling of the labels.
        labels_by_key = {get_class_key(text["label"]): text["label"] for text in texts if text["label"]}
        outputs = meta.outputs or classifier.classes
        meta = replace(meta, classes=tuple(labels_by_key.get(get_class_key(name), name) for name in outputs))
    if len(meta.classes) != len(classifier.classes):
        raise BadInput(
            f"The meta file has {len(meta.classes)} classes, but {model} has {len(classifier.classes)}: "
            f"{', '.join(classifier.classes)}.",
            code="class_count_mismatch",
            class_count=len(meta.classes),
            output_count=len(classifier.classes),
        )
    resolver = ClassResolver(meta, classifier.classes)
    resolve_labels(texts, resolver, file_name)
    is_order_uncertain = resolver.is_order_assumed or resolver.has_class_indices

    def predict_classes(records: Sequence[Record]) -> list[str]:
        return [resolver.resolve_class(str(classifier.predict_class(record)), output=True) for record in records]

    # Prediction is much faster than attribution, so a wrong class order is detected first.
    for text in texts:
        check_cancelled()
        (text["prediction"],) = predict_classes([text])
        resolver.confusion_counts[text["prediction"], text["label"]] += 1
    if is_order_uncertain:
        resolver.check_consistency(file_name)
    correct_flags = [text["prediction"] == text["label"] for text in texts if text["label"]]
    accuracy = sum(correct_flags) / len(correct_flags) if correct_flags else None
    records = (text | classifier.compute_attributions(text, options) for text in texts)
    if generator := _create_generator(texts, options, TRANSFORMER_EDIT_SEARCH):
        records = (generator.add_counterfactual(record, predict_classes) for record in records)
    return ExplainedDataset(records, meta, len(texts), accuracy, generator)
