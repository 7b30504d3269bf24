"""Import a table of external explanations, masked and audited, as one set per condition."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from gettext import ngettext
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import ProtectedError

from corpus import uploads
from corpus.exceptions import BadInput, ErrorDetail
from corpus.metadata import get_read_options, parse_meta, read_meta, write_meta
from corpus.models import Dataset
from jobs.models import Job
from jobs.queue import ProgressCallback, build_work_unit, ignore_progress, submit_job
from verbalizers.audit.checks import build_audited_explanation
from verbalizers.base import Explanation
from verbalizers.importers.readers import ExplanationRow, check_items_exist, read_explanations
from verbalizers.models import IMPORTED_METHOD, ExplanationSet
from verbalizers.registry import list_method_names, normalize_keyword
from verbalizers.services.sets import get_imported_sets, load_explanations, load_instances, save_explanations

MAX_CONDITION_LENGTH = 90


@dataclass(frozen=True)
class ImportResult:
    name: str
    explanation_count: int
    masked_count: int  # Explanations that masking has changed.
    flagged_count: int  # Explanations with an audit finding after masking.
    missing_count: int  # Instances of the dataset without an explanation in the set.

    def __str__(self) -> str:
        summary = (
            f"{self.name}: {self.explanation_count:,} {ngettext('explanation', 'explanations', self.explanation_count)}"
            f", {self.masked_count:,} masked, {self.flagged_count:,} flagged by the audit"
        )
        if self.missing_count:
            summary += f", none for {self.missing_count:,} {ngettext('instance', 'instances', self.missing_count)}"
        return f"{summary}."


def submit_import_job(
    dataset: Dataset, file: UploadedFile, replace: bool, owner: User, read_settings: Mapping[str, Any] = {}
) -> Job:
    """`read_settings` has the meta file's `columns`, `encoding` and `header`, and is stored as the upload's."""
    meta = parse_meta(dict(read_settings), "The request")
    path = uploads.store_upload(file)
    write_meta(path, meta)
    work_unit = build_work_unit("explanations.import", dataset_id=dataset.pk, path=str(path), replace=replace)
    return submit_job(f"Importing {file.name} into {dataset.name}", [work_unit], owner=owner)


def import_uploaded_table(
    dataset: Dataset, path: Path, *, replace: bool, progress: ProgressCallback
) -> list[ImportResult]:
    """Import the upload at `path`. It is deleted only on success, so that a failed job can be retried."""
    rows = read_explanations(uploads.require_upload(path), get_read_options(read_meta(path)))
    results = import_explanations(dataset, rows, replace=replace, progress=progress)
    uploads.delete_upload(path)
    return results


def import_explanations(
    dataset: Dataset, rows: list[ExplanationRow], *, replace: bool = False, progress: ProgressCallback = ignore_progress
) -> list[ImportResult]:
    """Import `rows` atomically. An existing set of the same name is extended, or replaced if `replace` is true."""
    instance_ids = dict(dataset.instances.values_list("key", "pk"))
    check_items_exist(rows, instance_ids, dataset.name)
    rows = deduplicate_rows(rows)
    meta = dataset.meta
    instances = load_instances([instance_ids[row.item] for row in rows])
    explanations_by_set: dict[str, dict[int, Explanation]] = defaultdict(dict)
    for index, (row, instance) in enumerate(zip(rows, instances, strict=True)):
        explanation, _ = build_audited_explanation(row.text, instance, meta)
        explanations_by_set[get_set_name(row.condition)][instance_ids[row.item]] = explanation
        progress(index / len(rows))
    with transaction.atomic():
        Dataset.objects.select_for_update().get(pk=dataset.pk)  # Serializes concurrent imports.
        return [
            save_imported_set(dataset, name, explanations, replace)
            for name, explanations in explanations_by_set.items()
        ]


def get_set_name(condition: str) -> str:
    """Prefix a condition that is named like a method, because its set would shadow that method in every study."""
    return f"imported-{condition}" if normalize_keyword(condition) in list_method_names() else condition


def deduplicate_rows(rows: list[ExplanationRow]) -> list[ExplanationRow]:
    """Drop blank and repeated explanations. An answers table, for example, repeats them for each annotator."""
    first_rows: dict[tuple[str, str], ExplanationRow] = {}
    errors = []
    for row in rows:
        if not row.text:
            continue
        first_row = first_rows.setdefault((row.item, get_set_name(row.condition)), row)
        if first_row.text != row.text:
            message = f"item {row.item} has another {row.condition} explanation ({first_row.location})."
            params = {"item": row.item, "condition": row.condition}
            errors.append(ErrorDetail(message, "conflicting_explanations", row.location, params))
        if len(row.condition) > MAX_CONDITION_LENGTH:
            message = f"the condition's name is longer than the limit of {MAX_CONDITION_LENGTH} characters."
            errors.append(ErrorDetail(message, "condition_too_long", row.location, {"limit": MAX_CONDITION_LENGTH}))
    if errors:
        raise BadInput(*errors)
    if not first_rows:
        raise BadInput("Every explanation is blank.", code="no_explanations")
    return list(first_rows.values())


def save_imported_set(dataset: Dataset, name: str, explanations: dict[int, Explanation], replace: bool) -> ImportResult:
    explanation_set = get_imported_sets(dataset).get(name)
    if explanation_set and replace:
        with suppress(ProtectedError):  # A study keeps the set that it was created with.
            explanation_set.delete()
        explanation_set = None
    if explanation_set:
        _check_explanations_unchanged(explanation_set, explanations)
    else:
        explanation_set = ExplanationSet.objects.create(
            dataset=dataset, method=IMPORTED_METHOD, options={"name": name}, fingerprint=secrets.token_hex(32)
        )
    save_explanations(explanation_set, explanations)
    return ImportResult(
        name=name,
        explanation_count=len(explanations),
        masked_count=sum(explanation.text != explanation.details["unmasked"] for explanation in explanations.values()),
        flagged_count=sum(1 for explanation in explanations.values() if explanation.details["flags"]),
        missing_count=dataset.size - explanation_set.explanations.filter(error="").count(),
    )


def _check_explanations_unchanged(explanation_set: ExplanationSet, explanations: dict[int, Explanation]) -> None:
    stored = load_explanations(explanation_set, list(explanations))
    changed_count = sum(1 for pk, old in stored.items() if not old.error and old.text != explanations[pk].text)
    if changed_count:
        raise BadInput(
            f"The set {explanation_set.name} already has other explanations for {changed_count:,} "
            f"{ngettext('item', 'items', changed_count)}. Rename the condition, or choose the replace option.",
            code="imported_set_conflict",
            name=explanation_set.name,
            count=changed_count,
        )
