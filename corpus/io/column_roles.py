"""Decide which column of a table, or key of a record, has which role. All readers share these aliases."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from corpus.exceptions import BadInput, ErrorDetail, Location

_ID_ALIASES = "id item item_id instance instance_id text_id sentence_id doc_id example_id idx"
_ALIASES = {
    "id": _ID_ALIASES,
    "item": _ID_ALIASES,
    "tokens": "token words word",
    "scores": "score attributions attribution saliency importance weights weight relevance",
    "prediction": "predicted pred predicted_label predicted_class pred_label pred_class model_prediction",
    "label": "true_label true_class gold_label gold labels",
    "attributed_class": "attr_class explained_class",
    "text": "sentence review premise sentence1",
    "text_pair": "hypothesis sentence2",
    "annotator": "participant rater worker annotator_id participant_id worker_id workerid",
    "condition": "method",
}
MAX_LISTED_COLUMNS = 30

type Roles = Mapping[str, Collection[str]]  # The aliases of each role.


@dataclass(frozen=True)
class ReadOptions:
    """What the user states about a file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # By role: a header, a number from 1, or "" for none.
    encoding: str | None = None  # Of a file that is not UTF-8.
    header: bool | None = None  # Whether a table has a header row. None infers it.

    def select_table(self, name: str) -> Self:
        """Return the options of a command's further table, whose roles are written `name.role`."""
        prefix = f"{name}."
        columns = {role.removeprefix(prefix): value for role, value in self.columns.items() if role.startswith(prefix)}
        return replace(self, columns=columns, header=None)

    def exclude_tables(self, *names: str) -> Self:
        columns = {role: value for role, value in self.columns.items() if role.rpartition(".")[0] not in names}
        return replace(self, columns=columns)


DEFAULT_OPTIONS = ReadOptions()


def build_roles(*roles: str, **additional_aliases: Sequence[str]) -> Roles:
    return {role: (*_ALIASES.get(role, "").split(), *additional_aliases.get(role, ())) for role in roles}


def normalize_column_name(header: str) -> str:
    """Convert `Sort Index`, `sort-index` and ` SORT_INDEX ` to `sort_index`."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def is_column_number(reference: str) -> bool:
    return re.fullmatch(r"[0-9]{1,6}", reference) is not None


def build_column_error(
    problem: str, code: str, role: str, headers: Sequence[str], location: Location | None = None
) -> ErrorDetail:
    """Append the file's columns, and the ways to assign one to `role`, to `problem`."""
    numbered = [f"{number} {' '.join(header.split())[:60]!r}" for number, header in enumerate(headers, 1)]
    message = (
        f"{problem} The columns are: {', '.join(numbered[:MAX_LISTED_COLUMNS])}. "
        f"Choose one with `--column {role}=NAME_OR_NUMBER`, or under `columns` in a meta file or API request."
    )
    return ErrorDetail(message, code, location, {"column": role})


def assign_roles(headers: Sequence[str], roles: Roles, columns: Mapping[str, str] = {}) -> dict[int, str]:
    """Return the role of each column index that has one: by `columns`, else by its own name, else by its only alias."""
    names = [normalize_column_name(header) for header in headers]
    assigned: dict[int, str] = {}
    for role, reference in columns.items():
        if reference and role not in roles:
            message = f"{role!r} is not a role of a column in this file. The roles are: {', '.join(roles)}."
            raise BadInput(message, code="unknown_role", role=role)
        if reference:
            index = _find_column(headers, role, reference)
            if assigned.setdefault(index, role) != role:
                message = f"column {reference!r} is given for both {assigned[index]!r} and {role!r}."
                raise BadInput(message, code="column_with_two_roles", column=role)
    for role, aliases in roles.items():
        if role in columns:
            continue
        unassigned = [(index, name) for index, name in enumerate(names) if index not in assigned]
        exact_matches = [index for index, name in unassigned if name == role]
        matches = exact_matches or [index for index, name in unassigned if name in aliases and name not in roles]
        if len(matches) > 1:
            problem = f"{' and '.join(repr(headers[index].strip()) for index in matches)} could each be {role!r}."
            code = "duplicate_column" if exact_matches else "ambiguous_column"
            raise BadInput(build_column_error(problem, code, role, headers))
        if matches:
            assigned[matches[0]] = role
    return assigned


def _find_column(headers: Sequence[str], role: str, reference: str) -> int:
    if is_column_number(reference):
        matches = [index for index in range(len(headers)) if index + 1 == int(reference)]
    else:
        name = normalize_column_name(reference)
        matches = [index for index, header in enumerate(headers) if header.strip() == reference]
        matches = matches or [index for index, header in enumerate(headers) if normalize_column_name(header) == name]
    if len(matches) != 1:
        problem = f"there is {'more than one' if matches else 'no'} column {reference!r} for {role!r}."
        raise BadInput(build_column_error(problem, "unknown_column", role, headers))
    return matches[0]


def name_columns(headers: Sequence[str], roles: Roles, columns: Mapping[str, str] = {}) -> list[str]:
    """Return a unique name for each column: its role, or else its normalized header."""
    assigned = assign_roles(headers, roles, columns)
    names, used_names = [], set(roles)
    for index, header in enumerate(headers):
        name = normalize_column_name(header) or f"column_{index + 1}"
        while name in used_names:
            name += f"_{index + 1}"
        names.append(assigned.get(index, name))
        used_names.add(names[-1])
    return names
