"""Convert the results of Captum, SHAP and LIME to records in the dataset format, without importing these libraries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from corpus.class_labels import ClassResolver, parse_class_number
from corpus.exceptions import BadInput, Location
from corpus.instances import Meta
from corpus.io.atomic_files import replace_file_atomically
from corpus.metadata import read_meta, write_meta
from corpus.readers.attribution_tokens import distribute_lime_weights, drop_padding_scores, merge_shap_segments
from corpus.readers.dataset_reader import read_instances
from corpus.readers.record_fields import CLASS_KEYS, Record, get_name_field, to_builtin_types

OptionalColumn = Iterable[Any] | None  # One value per explanation.


def from_captum(
    records: Iterable[Any], classes: Sequence[str], *, texts: OptionalColumn = None, ids: OptionalColumn = None
) -> list[Record]:
    """Convert `VisualizationDataRecord`s, whose classes are names or indices into `classes`.

    Attributions may have a batch dimension of size 1, and an embedding dimension, which is summed.
    """
    converted = []
    for number, record in enumerate(_wrap_single_result(records), 1):
        tokens = list(record.raw_input_ids)
        scores = to_float_array(record.word_attributions)
        if len(scores) == 1 and (scores.ndim == 3 or (scores.ndim == 2 and len(tokens) > 1)):
            scores = scores[0]
        with _locate_errors(number):
            scores = drop_padding_scores(tokens, scores.sum(1) if scores.ndim == 2 else scores)
        converted.append(
            {
                "tokens": tokens,
                "scores": scores,
                "prediction": record.pred_class,
                "label": record.true_class,
                "attributed_class": record.attr_class,
            }
        )
    return finalize_records(converted, classes, text=texts, id=ids)


def from_shap(
    explanation: Any,
    classes: Sequence[str] | None = None,
    *,
    texts: OptionalColumn = None,
    labels: OptionalColumn = None,
    ids: OptionalColumn = None,
) -> list[Record]:
    """Convert the `shap.Explanation` of one or more texts, with all its classes. The prediction is the largest output.

    `texts` is required if a character may span several tokens, because SHAP then repeats it.
    """
    rows = list(zip(explanation.data, explanation.values, strict=True))
    if rows and isinstance(rows[0][0], str):  # The explanation of one text, such as `explanation[0]`.
        rows = [(explanation.data, explanation.values)]
    all_base_values = to_float_array(explanation.base_values).reshape(len(rows) or 1, -1)
    records: list[Record] = [{} for _ in rows]
    if texts is not None:
        _add_column(records, "text", list(texts))
    for index, ((data, values), record) in enumerate(zip(rows, records, strict=True)):
        scores = to_float_array(values)
        if scores.ndim != 2 or scores.shape[1] < 2:
            raise BadInput(
                "SHAP's values must be for a list of texts, with a column for each class. Do not slice them.",
                code="invalid_shap_shape",
            )
        output_count = scores.shape[1]
        if classes is None:
            classes = [str(name) for name in explanation.output_names or range(output_count)]
        _check_class_count(classes, output_count)
        prediction = int((scores.sum(0) + all_base_values[index]).argmax())  # SHAP values sum to the model's outputs.
        segments = list(map(str, data))
        with _locate_errors(index + 1):
            tokens, token_scores = merge_shap_segments(segments, scores[:, prediction].tolist(), record.get("text"))
        record.update(tokens=tokens, scores=token_scores, prediction=list(classes)[prediction])
        record.setdefault("text", "".join(tokens))
    return finalize_records(records, () if classes is None else classes, label=labels, id=ids)


def from_lime(
    explanations: Iterable[Any],
    classes: Sequence[str] | None = None,
    *,
    labels: OptionalColumn = None,
    ids: OptionalColumn = None,
) -> list[Record]:
    """Convert one or more results of `LimeTextExplainer.explain_instance`. Words that LIME omitted have the score 0."""
    records = []
    for number, explanation in enumerate(_wrap_single_result(explanations), 1):
        if classes is None:
            classes = list(explanation.class_names)
        _check_class_count(classes, len(explanation.predict_proba))
        prediction = int(np.argmax(explanation.predict_proba))
        attributed_class = prediction if prediction in explanation.local_exp else next(iter(explanation.local_exp))
        if attributed_class != prediction and len(classes) > 2:
            raise BadInput(
                "LIME did not explain the predicted class. Pass it `top_labels=1`.",
                code="attributed_class_not_predicted",
                location=Location(unit="Text", number=number),
            )
        indexed_string = explanation.domain_mapper.indexed_string
        tokens, scores = distribute_lime_weights(indexed_string, explanation.local_exp[attributed_class])
        records.append(
            {
                "tokens": tokens,
                "scores": scores,
                "prediction": list(classes)[prediction],
                "attributed_class": list(classes)[attributed_class],
                "text": indexed_string.raw,
            }
        )
    return finalize_records(records, () if classes is None else classes, label=labels, id=ids)


def _wrap_single_result(results: Any) -> Iterable[Any]:
    return results if isinstance(results, Iterable) else [results]


@contextmanager
def _locate_errors(text_number: int) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(*error.locate_errors(Location(unit="Text", number=text_number))) from None


def _check_class_count(classes: Sequence[str], output_count: int) -> None:
    if len(classes) != output_count:
        raise BadInput(
            f"There are {len(classes)} class names for {output_count} outputs.",
            code="class_count_mismatch",
            class_count=len(classes),
            output_count=output_count,
        )


def to_float_array(values: Any) -> NDArray[np.float64]:
    return np.array(values.tolist() if hasattr(values, "tolist") else values, float)


def finalize_records(records: list[Record], classes: Sequence[Any], **columns: OptionalColumn) -> list[Record]:
    """Add `columns`, validate, replace class indices by names, and convert all scores to the predicted class."""
    for key, column in columns.items():
        if column is not None:
            _add_column(records, key, list(column))
    records = [to_builtin_types(record) for record in records]
    for record in records:
        for key in CLASS_KEYS:
            if isinstance(record.get(key), list) and len(record[key]) == 1:  # From a tensor with one element.
                record[key] = record[key][0]
    meta = _build_meta(tuple(map(str, classes)), records)
    instances, _ = read_instances(records, meta)
    resolver = ClassResolver(meta)
    for record, instance in zip(records, instances, strict=True):
        if resolver.needs_negation(get_name_field(record, "attributed_class"), instance.prediction):
            record["scores"] = [0.0 - score for score in record["scores"]]
        record.pop("attributed_class", None)
        record.update(id=instance.id, prediction=instance.prediction, label=instance.label)
    return records


def _build_meta(classes: tuple[str, ...], records: list[Record]) -> Meta:
    """Map class indices from 0 to names. Numeric class names and labels of -1 are left to the reader's checks."""
    has_numeric_name = any(parse_class_number(name) is not None for name in classes)
    if has_numeric_name or any(record.get("label") in (-1, "-1") for record in records):
        return Meta(classes=classes)
    return Meta(classes=classes, class_map={str(index): name for index, name in enumerate(classes)})


def _add_column(records: list[Record], key: str, values: list[Any]) -> None:
    if len(values) != len(records):
        raise BadInput(
            f"`{key}s` has {len(values)} values for {len(records)} explanations.", code="length_mismatch", key=key
        )
    for record, value in zip(records, values, strict=True):
        record[key] = value


def write_dataset(records: Iterable[Record], path: Path | str, classes: Sequence[str] | None = None) -> None:
    """Validate records in the dataset format and write them as JSON lines. `classes` are written to the meta file."""
    path = Path(path)
    records = [to_builtin_types(record) for record in records]
    existing_meta = read_meta(path)
    meta = existing_meta if classes is None else replace(existing_meta, classes=tuple(map(str, classes)))
    read_instances(records, meta)  # Raises before anything is written.
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(orjson.dumps(record, default=str, option=options) for record in records)
        if meta != existing_meta:
            write_meta(path, meta)
