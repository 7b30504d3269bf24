"""Resolve the class names and indices of a dataset to canonical names, and check them for consistency."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from corpus.exceptions import BadInput, ErrorDetail, Location
from corpus.instances import Meta
from corpus.io.values import NULL_VALUES
from corpus.tokenization.text_normalization import normalize_name

MAX_CLASSES = 1000
MIN_LABELLED_INSTANCES = 10  # With fewer, the accuracy is no evidence of the class order.
NULL_LABELS = NULL_VALUES - {"none"}  # "none" is a common class, as in hate speech datasets.


@lru_cache(4096)
def get_class_key(name: str) -> str:
    """The one rule for equal classes: ignore case, invisible characters, a trailing full stop and a `.0` suffix."""
    return normalize_class_name(normalize_name(name).rstrip(".") or name)


def normalize_class_name(name: str) -> str:
    """Apply NFC, and convert "1.0" to "1": pandas writes an integer column as floats if it has a missing value."""
    return re.sub(r"^(-?\d+)(?:\.0+|,00?)$", r"\1", unicodedata.normalize("NFC", name))


def parse_class_number(key: str) -> int | None:
    return int(key) if re.fullmatch(r"[+-]?[0-9]{1,9}", key) else None


def map_class_names(names: Sequence[str], meta: Meta) -> tuple[str, ...]:
    """Return the classes that remain of a file's own class `names`, in index order, after `meta.class_map`."""
    class_map = {get_class_key(str(value)): name for value, name in meta.class_map.items()}
    mapped = (class_map.get(str(index), class_map.get(get_class_key(name), name)) for index, name in enumerate(names))
    return tuple(dict.fromkeys(filter(None, mapped)))


class ClassResolver:
    """Collects the classes of one dataset while it is read.

    `source_classes` are the names that a file or a model gives its class indices. They define the index order if they
    are the declared classes. Otherwise the declared order is assumed.
    """

    def __init__(self, meta: Meta, source_classes: Sequence[str] = (), is_zero_based: bool = False) -> None:
        self.meta = meta
        self.is_zero_based = is_zero_based  # Whether class numbers are known to be indices from 0.
        self.declared_classes = meta.classes or tuple(meta.outputs)
        self.names_by_key = {get_class_key(name): name for name in self.declared_classes}
        self.is_order_assumed = set(map(get_class_key, source_classes)) != self.names_by_key.keys()
        self.index_order = list(self.declared_classes if self.is_order_assumed else source_classes)
        self.class_map = {get_class_key(str(value)): name for value, name in meta.class_map.items()}
        self.source_classes = source_classes
        self.assumed_indices: set[int] = set()  # Bare numbers that were read as indices from 0, or -1 as no label.
        self.null_label_keys: set[str] = set()
        self.confusion_counts: Counter[tuple[str, str | None]] = Counter()  # By prediction and label.
        self.has_class_indices = False
        self.has_negated_scores = False
        self.target_keys: set[str] = set()  # The values of `target` that differ from their record's prediction.

    def resolve_class(self, value: str, *, output: bool) -> str:
        """Return the canonical name of a class name or index. With `output`, an index refers to `meta.outputs`."""
        if self.class_map:
            value = self._apply_class_map(value, output)
            if not value:
                raise BadInput("`class_map` gives a predicted class no name.", code="unnamed_prediction")
        return self._resolve_mapped_class(value, output)

    def _apply_class_map(self, value: str, output: bool) -> str:
        key = get_class_key(value)
        number = parse_class_number(key)
        if number is not None and output and self.meta.outputs:
            return value
        if number is not None and key not in self.class_map and 0 <= number < len(self.source_classes):
            value = self.source_classes[number]
        self.has_class_indices |= number is not None and bool(self.declared_classes)
        return self.class_map.get(key, self.class_map.get(get_class_key(value), value))

    def _resolve_mapped_class(self, value: str, output: bool) -> str:
        key = get_class_key(value)
        if name := self.names_by_key.get(key):
            return name
        if not self.declared_classes:
            if len(self.names_by_key) == MAX_CLASSES:
                raise BadInput(
                    f"there are more classes than the limit of {MAX_CLASSES:,}.",
                    code="too_many_classes",
                    limit=MAX_CLASSES,
                )
            return self.names_by_key.setdefault(key, normalize_class_name(value))
        index = key.removeprefix("label_")
        if not (index.isdecimal() and int(index) < len(self.declared_classes)):
            raise BadInput(
                f"{value!r} is not one of the classes ({', '.join(self.declared_classes)}). "
                "Add it to `classes` in the meta file, or give its class under `class_map`.",
                code="unknown_class",
                name=value,
                classes=self.declared_classes,
            )
        self.has_class_indices = True
        if output and self.meta.outputs:
            order = self.meta.outputs
        else:
            order = self.index_order
            self.assumed_indices.add(int(index))
        if index != key:  # LABEL_1 counts from 0.
            self.is_zero_based = True
        return self.names_by_key[get_class_key(order[int(index)])]

    def resolve_label(self, value: str | None) -> str | None:
        """Resolve a true label, or return None for a missing one. Among numeric classes, -1 is a class."""
        if value is None:
            return None
        if self.class_map:
            value = self._apply_class_map(value, output=False)
        key = get_class_key(value)
        if key not in self.names_by_key and value not in self.class_map.values():
            if key in NULL_LABELS:
                self.null_label_keys.add(key)
                return None
            if key == "-1" and self._has_named_classes():
                self.assumed_indices.add(-1)
                return None
        return self._resolve_mapped_class(value, output=False) if value else None

    def get_choice_name(self, value: str) -> str:
        """Map one of an instance's own answer options. Unlike a prediction, it need not be a class."""
        name = self.class_map.get(get_class_key(value)) or value
        return self.names_by_key.get(get_class_key(name), name) if self.declared_classes else name

    def needs_negation(self, attributed_class: str | None, prediction: str) -> bool:
        """Whether the scores are for another class. With two classes, their negation explains `prediction`."""
        if attributed_class is None or self.resolve_class(attributed_class, output=True) == prediction:
            return False
        self.has_negated_scores = True
        return True

    def record_target(self, target: str, prediction: str) -> None:
        key = get_class_key(target)
        if key != get_class_key(prediction) and len(self.target_keys) < MAX_CLASSES:
            self.target_keys.add(key)

    def get_classes(self) -> tuple[str, ...]:
        """Undeclared classes are in the order of the numbers that `class_map` maps to them, then alphabetical."""
        numbers = {get_class_key(name): parse_class_number(key) for key, name in self.class_map.items()}
        keys = sorted(self.names_by_key, key=lambda key: (numbers.get(key) is None, numbers.get(key) or 0, key))
        return self.declared_classes or tuple(self.names_by_key[key] for key in keys)

    def check_raw_values(self, source: str) -> None:
        """Reject numbers and blanks that have a second reading. `source` names the dataset in error locations."""
        numbers, last_index = self.assumed_indices, len(self.declared_classes) - 1
        may_start_at_one = 0 not in numbers
        may_start_at_minus_one = -1 in numbers and last_index not in numbers
        is_partly_mapped = any(parse_class_number(key) is not None for key in self.class_map)
        has_indices = max(numbers, default=-1) >= 0 and not self.is_zero_based
        if has_indices and last_index > 0 and (may_start_at_one or may_start_at_minus_one or is_partly_mapped):
            example = ", ".join(f"{number}: NAME" for number in sorted(numbers)[:5])
            raise BadInput(
                f"the numbers {', '.join(map(str, sorted(numbers)[:20]))} fit the classes "
                f"({', '.join(self.declared_classes[:20])}) in more than one way. State the class of each in the meta "
                f"file, as in `class_map: {{{example}}}`. A blank name means no label.",
                code="ambiguous_class_numbers",
                location=Location(source),
                numbers=sorted(numbers),
            )
        for key in sorted(self.null_label_keys):
            if key in self.names_by_key or (key == "-" and "+" in self.names_by_key and not self.declared_classes):
                message = f"the label {key!r} may be a class or a missing label. List the `classes` in the meta file."
                raise BadInput(message, code="ambiguous_null_label", location=Location(source), value=key)

    def check_consistency(self, source: str) -> None:
        """Run the checks that need the whole dataset. `source` names it in error locations."""
        self.check_raw_values(source)
        labelled_counts = {
            (prediction, label): count
            for (prediction, label), count in self.confusion_counts.items()
            if label is not None
        }
        errors = [
            *self._check_target(),
            *self._check_negation(),
            *self._check_probabilities(),
            *self._check_name_overlap(labelled_counts),
            *self._check_output_order(labelled_counts),
        ]
        if errors:
            raise BadInput(*(error.add_location(Location(source)) for error in errors))

    def _has_named_classes(self) -> bool:
        has_numbers = any(parse_class_number(key) is not None for key in (*self.names_by_key, *self.class_map))
        return bool(self.declared_classes or (self.names_by_key and not has_numbers))

    def _check_target(self) -> Iterator[ErrorDetail]:
        if any(key in self.names_by_key or key.isdecimal() for key in self.target_keys):
            yield ErrorDetail(
                "`target` may be the true class or the class that the scores are for. "
                "Rename it to `label` or `attributed_class`, or to something else if it is neither.",
                "ambiguous_target",
            )

    def _check_negation(self) -> Iterator[ErrorDetail]:
        if not self.has_negated_scores:
            return
        used_classes = {name for pair in self.confusion_counts for name in pair if name is not None}
        if len(self.names_by_key) > 2:
            yield ErrorDetail(
                "`attributed_class` is not always the prediction. With more than two classes such scores "
                "cannot be converted: compute them for the predicted class.",
                "attributed_class_not_predicted",
            )
        elif not self.declared_classes and len(used_classes) < 2:
            yield ErrorDetail(
                "`attributed_class` names a class that no instance has. List the `classes` in the meta file.",
                "unknown_attributed_class",
            )

    def _check_probabilities(self) -> Iterator[ErrorDetail]:
        fractions = [key for key in self.names_by_key if re.fullmatch(r"0[.,]\d+", key)]
        if not self.declared_classes and 2 * len(fractions) > len(self.names_by_key):
            yield ErrorDetail(
                f"classes such as {fractions[0]} look like probabilities. Give the predicted class as `prediction`, or "
                "list the `classes` in the meta file if these are their names.",
                "probabilities_as_classes",
            )

    def _check_name_overlap(self, labelled_counts: dict[tuple[str, str], int]) -> Iterator[ErrorDetail]:
        predictions = {prediction for prediction, _ in labelled_counts}
        labels = {label for _, label in labelled_counts}
        if not self.declared_classes and len(predictions) > 1 and len(labels) > 1 and predictions.isdisjoint(labels):
            yield ErrorDetail(
                f"the predictions ({', '.join(sorted(predictions)[:5])}) and the labels "
                f"({', '.join(sorted(labels)[:5])}) name the classes differently. Use the same names, or list "
                "`classes` in the order of their numbers in the meta file.",
                "disjoint_class_names",
            )

    def _check_output_order(self, labelled_counts: dict[tuple[str, str], int]) -> Iterator[ErrorDetail]:
        """Detect class indices in the wrong order, from an accuracy below chance or far below a permutation's."""
        total = sum(labelled_counts.values())
        if not self.has_class_indices or self.meta.outputs or total < MIN_LABELLED_INSTANCES:
            return
        correct_count = sum(count for (prediction, label), count in labelled_counts.items() if prediction == label)
        # The most frequent label of each prediction: in ascending order, later pairs overwrite earlier ones.
        majority_labels = dict(sorted(labelled_counts, key=labelled_counts.__getitem__))
        best_correct_count = sum(labelled_counts[pair] for pair in majority_labels.items())
        # Swapping two of three classes leaves the third correct, so the accuracy need not be below chance.
        is_permutation = len(set(majority_labels.values())) == len(majority_labels) > 2
        is_permuted = is_permutation and best_correct_count - correct_count > total / 4
        is_below_chance = correct_count < total / len(self.names_by_key)
        if not (is_below_chance or is_permuted):
            return
        message = (
            f"only {correct_count / total:.0%} of the predictions match their label, so the model's outputs are "
            f"likely not in the order {', '.join(self.index_order)}. State their order as `outputs` in the meta file."
        )
        params: dict[str, object] = {"accuracy": correct_count / total}
        suggested_outputs = [majority_labels.get(name, name) for name in self.index_order]
        if set(suggested_outputs) == set(self.declared_classes):
            message += f" The labels suggest `outputs: [{', '.join(suggested_outputs)}]`."
            params["suggested_outputs"] = suggested_outputs
        yield ErrorDetail(message, "wrong_output_order", params=params)
