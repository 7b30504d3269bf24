"""A study's files as HTTP responses, for both the pages and the API."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import TYPE_CHECKING
from zipfile import ZipFile

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404

from annotation.config import StudyConfig, dump_study_config
from annotation.models import Annotator, Study
from console.view_helpers import build_absolute_url, mark_as_attachment
from evaluation.services import build_preregistration

if TYPE_CHECKING:
    from pandas import DataFrame

XLSX_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def build_study_file_response(config: StudyConfig) -> HttpResponse:
    return mark_as_attachment(HttpResponse(dump_study_config(config), "application/yaml"), f"{config.name}.yaml")


def build_preregistration_response(study: Study) -> HttpResponse:
    response = HttpResponse(build_preregistration(study), "text/markdown; charset=utf-8")
    return mark_as_attachment(response, f"{study.name} preregistration.md")


def build_invitations_response(request: HttpRequest, study: Study) -> HttpResponse:
    import pandas as pd  # noqa: PLC0415  # Loads pandas.

    invitations = study.invitations.order_by("pk")
    rows = [(invitation.name, build_absolute_url(request, invitation.path)) for invitation in invitations]
    return _build_csv_response(pd.DataFrame(rows, columns=["name", "link"]), f"{study.name} invitations.csv")


def build_payments_response(study: Study) -> HttpResponse:
    from annotation.queries.payments import build_payment_table  # noqa: PLC0415  # Loads pandas.

    return _build_csv_response(build_payment_table(study), f"{study.name} payment.csv")


def build_prolific_approvals_response(study: Study, pilot: bool) -> HttpResponse:
    from annotation.prolific.payment_files import build_approval_file  # noqa: PLC0415  # Loads pandas.

    response = HttpResponse(build_approval_file(study, pilot), "text/csv; charset=utf-8")
    return mark_as_attachment(response, f"{study.name} approvals.csv")


def build_prolific_bonuses_response(study: Study, pilot: bool) -> HttpResponse:
    from annotation.prolific.payment_files import build_bonus_file  # noqa: PLC0415  # Loads pandas.

    response = HttpResponse(build_bonus_file(study, pilot), "text/csv; charset=utf-8")
    return mark_as_attachment(response, f"{study.name} bonuses.csv")


def _build_csv_response(table: DataFrame, filename: str) -> HttpResponse:
    from corpus.io.tables import write_csv  # noqa: PLC0415  # Loads pandas.

    buffer = BytesIO()
    write_csv(table, buffer)
    return mark_as_attachment(HttpResponse(buffer.getvalue(), "text/csv; charset=utf-8"), filename)


def build_workbook_response(study: Study, number: int) -> HttpResponse:
    annotator = get_object_or_404(study.annotators, number=number, offline=True)
    response = HttpResponse(_render_workbook(annotator), XLSX_CONTENT_TYPE)
    return mark_as_attachment(response, f"{annotator.pseudonym}.xlsx")


def build_workbook_archive_response(study: Study) -> StreamingHttpResponse:
    """A zip archive with the workbooks of all unfinished offline annotators."""
    annotators = list(study.annotators.filter(offline=True, state=Annotator.State.WORKING))
    response = StreamingHttpResponse(_stream_workbook_archive(annotators), "application/zip")
    return mark_as_attachment(response, f"{study.name}.zip")


def _render_workbook(annotator: Annotator) -> bytes:
    from annotation.offline.workbook_writer import write_workbook  # noqa: PLC0415  # Loads XlsxWriter.

    buffer = BytesIO()
    write_workbook(annotator, buffer)
    return buffer.getvalue()


class ZipStreamBuffer(list[bytes]):
    """A write-only, unseekable file that collects an archive's chunks until they are sent."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None: ...


def _stream_workbook_archive(annotators: Sequence[Annotator]) -> Iterator[bytes]:
    buffer = ZipStreamBuffer()
    with ZipFile(buffer, "w") as archive:  # type: ignore[call-overload]
        for annotator in annotators:
            archive.writestr(f"{annotator.pseudonym}.xlsx", _render_workbook(annotator))
            yield from buffer
            buffer.clear()
    yield from buffer
