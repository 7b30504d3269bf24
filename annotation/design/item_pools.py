"""Apply `ids`, `where` and `balance`: which instances may take each role, and in which group."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from annotation.config import DatasetConfig
from annotation.config_sections.items import ItemChoiceConfig
from annotation.design.sampling import Candidate
from annotation.models import Item
from corpus.class_labels import get_class_key
from corpus.exceptions import BadInput
from corpus.io.column_roles import normalize_column_name
from corpus.models import Dataset
from verbalizers.services import split_into_batches

MAX_LISTED_NAMES = 20


class ItemPools:
    def __init__(self, dataset: Dataset, config: DatasetConfig) -> None:
        self.dataset = dataset
        self.sections: dict[str, ItemChoiceConfig] = {
            Item.Role.TRIAL: config.sample,
            Item.Role.PRACTICE: config.practice,
            Item.Role.TEACHING: config.teaching,
        }
        self.pks_by_key: dict[str, int] = {}  # Of the instances that any `ids` lists.
        for keys in split_into_batches(config.chosen_ids):
            self.pks_by_key |= dict(dataset.instances.filter(key__in=keys).values_list("key", "pk"))
        if unknown_keys := [key for key in config.chosen_ids if key not in self.pks_by_key]:
            message = f"{dataset.name} has no instance with the id {format_names(unknown_keys)}."
            raise BadInput(message, code="unknown_id", ids=unknown_keys)

    def filter_candidates(self, candidates: Iterable[Candidate], role: str) -> list[Candidate]:
        """Return those that may take `role`, with their groups. An instance that `ids` lists has only that role."""
        section = self.sections[role]
        if section.ids:
            listed_pks = {self.pks_by_key[key] for key in section.ids}
            pool = [candidate for candidate in candidates if candidate.id in listed_pks]
        else:
            reserved_pks = set(self.pks_by_key.values())
            pool = [candidate for candidate in candidates if candidate.id not in reserved_pks]
        # Examples without a filter of their own come from the same population as the trials.
        where = section.where if section.ids or section.where else self.sections[Item.Role.TRIAL].where
        for column, values in (where or {}).items():
            actual_values, accepted_values = self._get_values(column), set(map(_normalize_value, values))
            pool = [candidate for candidate in pool if actual_values.get(candidate.id, "") in accepted_values]
        if section.balance:
            pool = [candidate._replace(group=self.get_group(candidate.id, role)) for candidate in pool]
            pool = [candidate for candidate in pool if all(candidate.group)]
        return pool

    def get_group(self, pk: int, role: str) -> tuple[str, ...]:
        return tuple(self._get_values(column).get(pk, "") for column in self.sections[role].balance or ())

    def _get_values(self, column: str) -> dict[int, str]:
        return self._values_by_column[normalize_column_name(column)]

    @cached_property
    def _values_by_column(self) -> dict[str, dict[int, str]]:
        """The values of the columns that any section names, by instance id."""
        columns = [
            column
            for section in self.sections.values()
            for column in (*(section.where or ()), *(section.balance or ()))
        ]
        values_by_column: dict[str, dict[int, str]] = {normalize_column_name(column): {} for column in columns}
        names: dict[str, str] = {}  # The normalized name of each key that occurs.
        for pk, prediction, label, extra in self.dataset.instances.values_list(
            "pk", "prediction", "label", "extra"
        ).iterator():
            for key, value in {**extra, "prediction": prediction, "label": label}.items():
                if key not in names:
                    names[key] = normalize_column_name(key)
                if names[key] in values_by_column:
                    values_by_column[names[key]][pk] = _normalize_value(value)
        if unknown_columns := [column for column in columns if normalize_column_name(column) not in names.values()]:
            message = f"there is no column {unknown_columns[0]!r}. There are: {format_names(list(names))}."
            raise BadInput(message, code="unknown_item_column", column=unknown_columns[0])
        return values_by_column


def format_names(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:MAX_LISTED_NAMES])) + (", ..." if len(names) > MAX_LISTED_NAMES else "")


def _normalize_value(value: object) -> str:
    """Values are compared like class names: as text, in any case, and with 1.0 equal to 1."""
    return "" if value is None else get_class_key(str(value))
