import io
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.io import excel


def write_and_reload(frame, banner="", **options):
    file = io.BytesIO()
    with excel.create_workbook(file, banner) as book:
        book.write_table("Table", frame, **options)
    return openpyxl.load_workbook(file)


@pytest.mark.parametrize(
    "text", ["=1+1", "{=A1}", "#N/A", "-2", "007", "<r>a & <b></r>", "http://example.org", " a\tb\nc ", "😀"]
)
def test_strings_are_written_as_text(text):
    sheet = write_and_reload(pd.DataFrame({text: [text]})).active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]] == [(text, "s", None)] * 2


def test_illegal_xml_characters_are_replaced():
    frame = pd.DataFrame({"text": ["a\x00b\x1bc\ud800"]}, dtype=object)
    assert write_and_reload(frame).active["A2"].value == "a␀b␛c�"


def test_values_keep_their_types():
    values = [1.5, 2, True, None, float("nan"), pd.NA, float("inf"), datetime(2026, 1, 2, tzinfo=UTC), [1, 2]]
    sheet = write_and_reload(pd.DataFrame({"value": values}), formats={"value": "0.00"}).active
    assert [cell.value for cell in sheet["A"][1:]] == [
        *[1.5, 2, True, None, None, None],
        *["inf", "2026-01-02 00:00:00+00:00", "[1, 2]"],
    ]
    assert (sheet["A2"].number_format, sheet.freeze_panes) == ("0.00", "A2")


def test_long_text_overflows_to_extra_sheet():
    fits, long, emoji = "a" * 32_767, "b" * 32_767 + "c", "😀" * 16_384
    book = write_and_reload(pd.DataFrame({"text": [fits, long, emoji]}))
    cells = [cell.value for cell in book["Table"]["A"][1:]]
    assert cells[0] == fits
    assert cells[2].endswith("[whole on the sheet “Long texts”, as text 2]")
    parts = list(book["Long texts"].values)[1:]
    assert ["".join(content for text, _, content in parts if text == number) for number in (1, 2)] == [long, emoji]


def test_rows_overflow_to_sheets_with_banner(monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 4)
    book = write_and_reload(pd.DataFrame({"n": range(5)}), banner="Simulated")
    assert {sheet.title: [value for (value,) in sheet.values] for sheet in book} == {
        "Table": ["Simulated", "n", 0, 1],
        "Table (2)": ["Simulated", "n", 2, 3],
        "Table (3)": ["Simulated", "n", 4],
    }


@given(st.lists(st.text() | st.sampled_from(["History", "a" * 40, "A" * 40, "'x'", "a/b", "😀" * 20]), max_size=5))
def test_sheet_names_are_valid_and_unique(sheet_names):
    file = io.BytesIO()
    with excel.create_workbook(file) as book:
        names = [book.add_sheet(name).name for name in ["First", *sheet_names]]
    assert openpyxl.load_workbook(file).sheetnames == names
    assert max(len(name.encode("utf-16-le")) for name in names) <= 62
