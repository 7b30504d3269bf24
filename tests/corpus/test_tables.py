import csv
import gzip
import io
import json
import re
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.exceptions import BadInput
from corpus.io import atomic_files, text_files, yaml_files
from corpus.io.column_roles import ReadOptions
from corpus.io.tables import parse_float_column, read_table, write_csv
from tests.assertions import assert_bad_input

ROWS = [["007", "null", "Café “déjà vu”, très bien", "0.5"], ["NA", "None", 'Two\nlines; "quoted"', "-1.25"]]
HEADER = ["item", "true_label", "text", "score"]


def format_delimited(rows, delimiter=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue()


def build_workbook(*sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.fixture
def write_file(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


CLEAN = format_delimited([HEADER, *ROWS])
TITLED = [["Results, spring", "", "", ""], [], ["Exported:", "today"], HEADER, ROWS[0], ["", "", "", ""], ROWS[1]]
VARIANTS = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")},
    "windows": format_delimited([HEADER, *ROWS], ending="\r\n"),
    "tabs": format_delimited([HEADER, *ROWS], "\t"),
    "semicolons": "sep=;\n" + format_delimited([HEADER, *([*row[:3], row[3].replace(".", ",")] for row in ROWS)], ";"),
    "headers": format_delimited([[" ITEM", "True Label ", "Text", "Score"], *ROWS]),
    "titles": format_delimited(TITLED),
    "empty columns": format_delimited([["", *row, ""] for row in [HEADER, *ROWS]]),
    "joined": format_delimited([HEADER, ROWS[0], HEADER, ROWS[1]]),
    **{suffix: (Path(__file__).parent / f"cases/table.{suffix}").read_bytes() for suffix in ("xls", "ods")},
    "json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS]),
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": build_workbook([["Notes"]], [["Title"], HEADER, *([*row[:3], float(row[3])] for row in ROWS)]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_table_variants(write_file, variant):
    table = read_table(write_file(VARIANTS[variant]), ["item", "label"])
    assert list(table.columns) == ["item", "label", "text", "score"]
    assert table.iloc[:, :3].to_numpy().tolist() == [row[:3] for row in ROWS]
    assert parse_float_column(table, "score").tolist() == [0.5, -1.25]


def test_index_is_spreadsheet_row_number(write_file):
    assert list(read_table(write_file(VARIANTS["titles"])).index) == [5, 7]


def test_encoding_applies_only_to_files_that_are_not_utf8(write_file):
    text = "a,b\n" + "some plain words,1\n" * 20_000 + "café,2\n"
    with assert_bad_input("unknown_encoding", number=20_002):
        read_table(write_file(text.encode("cp1252")))
    for encoding in ("cp1252", "utf-8", "utf-16"):
        assert (
            read_table(write_file(text.encode(encoding)), options=ReadOptions(encoding="cp1252")).a.iloc[-1] == "café"
        )
    with assert_bad_input("invalid_encoding"):
        read_table(write_file(text), options=ReadOptions(encoding="zlib"))


def test_workbook_keeps_addresses_and_errors_and_skips_empty_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active["C3"], book.active["C5"], book.active["C6"] = "a", "#REF!", 1231610000000000123
    for row in range(1, 2000):
        book.active.cell(row, 16_384).number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert table.a.to_dict() == {5: "#REF!", 6: "1.23161E+18"} and list(table.attrs["headers"]).index("a") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the memory limit.")
def test_workbook_with_distant_cell_is_rejected(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD6000"] = "a", "b"  # A dense range of 3 GB.
    book.save(tmp_path / "a.xlsx")
    with assert_bad_input("workbook_too_large"):
        read_table(tmp_path / "a.xlsx")


@given(st.text("abc ,.ĠÃ©ðŁĺĢ▁é好😀“\x85", min_size=1))
def test_utf8_is_never_misdetected(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "odd.txt"
    path.write_text(text, encoding="utf-8")
    assert text_files.read_text(path) == text


def test_tsv_literal_quotes_keep_rows(write_file):
    texts = ['"Great" film', '"An open quote', "a b\x85c", 'closed later"', '"']
    table = read_table(write_file("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)))
    assert table.text.tolist() == texts


@pytest.mark.parametrize(
    ("content", "code", "number"),
    [
        ("", "empty_file", None),
        ("x,y\n1,2", "missing_column", 1),
        ("a,b,A\n1,2,3", "duplicate_column", 1),
        ("a,b\n1,2,3\n4,5\n6,7,8", "too_many_cells", 4),
        ('a,b\n1,2\n3,"open\n5,6', "unbalanced_quotes", 3),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-9], "invalid_gzip", None),
        (VARIANTS["xlsx"][:900], "invalid_workbook", None),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "invalid_workbook", None),
        (b"\x80\x04K\x01.", "unsupported_format", None),
        (bytes(range(256)) * 9, "unknown_encoding", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_table_rejects_invalid_file(write_file, content, code, number):
    with assert_bad_input(code, number=number):
        read_table(write_file(content), ["a", "b"])


def test_size_limit_applies_after_decompression(write_file, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_FILE_BYTES", 100_000)
    for content in (b"a,b\n" * 50_000, gzip.compress(b"a,b\n" * 50_000)):
        with assert_bad_input("file_too_large"):
            read_table(write_file(content))


def test_parse_float_column_reports_all_rows(write_file):
    with pytest.raises(BadInput, match=r"row 3, column x: 'five' is not.*\n.*row 4.*thousands.*\n.*row 5.*'inf'"):
        parse_float_column(read_table(write_file("x;y\n1.5;\nfive;\n1,234;\ninf;\n;1\n")), "x")
    assert parse_float_column(read_table(write_file("x;y\n1,234;\nNA;\n;1\n−2e1;")), "x").fillna(9).tolist() == [
        1.234,
        9,
        9,
        -20,
    ]


@given(st.lists(st.text("=+-@'\" \t\r\n,;1aé", max_size=6), min_size=1, max_size=5))
def test_write_csv_escapes_formulas_and_round_trips(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_csv(pd.DataFrame({"n": -1, "text": texts}), path)
    assert read_table(path, ["n", "text"]).text.tolist() == texts
    for delimiter in ";\t":  # Opened with this delimiter, no cell of the column `text` starts a formula.
        for line in path.read_bytes().decode().split("\r\n-1,"):
            assert not re.search(rf'[{delimiter}\r\n][ "]*[=+\-@]', line)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for number, text in list(csv.reader(file))[1:]:
            assert number == "-1" and (not text.lstrip().startswith(tuple("=+-@")) or float(text.replace(",", ".")))


@given(st.text('",\r\n aé\0'), st.floats(allow_infinity=False), st.integers(-9, 9) | st.none(), st.booleans())
def test_write_csv_matches_pandas(text, number, whole, truth):
    columns = {"a,b": f"x{text}x", "float": number, "whole": pd.array([whole] * 3, "Int64"), "truth": truth}
    frame = pd.DataFrame(columns | {"mixed": [1, True, 1.0], "gaps": [None, "a", float("nan")]})
    write_csv(frame, file := io.BytesIO())
    assert file.getvalue() == frame.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def test_parse_yaml_keeps_scalars_as_strings():
    text = "base: &b {a: no, b: 007}\nown: {<<: *b, b: 1.10, c: ~, d: 'null'}"
    assert yaml_files.parse_yaml(text, "x")["own"] == {"a": "no", "b": "1.10", "c": None, "d": "null"}


@pytest.mark.parametrize(
    ("text", "code", "number"),
    [("a: 1\na: 2", "duplicate_key", 2), ("a:\n\tb: 1", "invalid_yaml", 2), ("a: &a [*a]", "nested_too_deeply", None)],
)
def test_parse_yaml_rejects_invalid_document(text, code, number):
    with assert_bad_input(code, number=number):
        yaml_files.parse_yaml(text, "x")


def test_yaml_size_is_limited(write_file):
    with assert_bad_input("yaml_too_long"):
        yaml_files.read_yaml(write_file(gzip.compress(b"- a\n" * 1_000_000), "a.yaml"))


def test_failed_atomic_write_keeps_file(write_file):
    path = write_file("old")
    with pytest.raises(KeyError), atomic_files.replace_file_atomically(path) as draft:
        draft.write_text("half")
        raise KeyError
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("table.csv", "old")]


def test_ambiguous_worksheets_are_rejected(tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for tab in ("first", "second"):
            pd.DataFrame({"text": [tab], "label": ["a"]}).to_excel(book, sheet_name=tab, index=False)

    with assert_bad_input("ambiguous_worksheet"):
        read_table(tmp_path / "two.xlsx")


def test_read_table_reports_all_missing_columns_and_overlong_rows(write_file):
    with assert_bad_input("missing_column", column="a") as caught:
        read_table(write_file("x,y\n1,2"), ["a", "b"])
    assert caught.value.problems[1].startswith(
        "table.csv, row 1: there is no column 'b'. The columns are: 1 'x', 2 'y'."
    )
    with assert_bad_input("too_many_cells", cell_count=3) as caught:
        read_table(write_file("a,b\n1,2,3\n4,5\n6,7,8"), ["a", "b"])
    assert [error.location.number for error in caught.value.errors] == [2, 4]
