import io
import re
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from kinfill.errors import InvalidInputError

FAULTS = Path(__file__).parents[2] / "data" / "faults"
HEADER = ["ward", "age", "sbp"]
RECORDS = [["east", 61, 120], ["east", 47, 131], ["west", 55, 142], ["west", 70, 118]]


def build_workbook(rows, merged=(), formats=None, epoch=CALENDAR_WINDOWS_1900):
    book = openpyxl.Workbook()
    book.epoch = epoch
    sheet = book.active
    for row in rows:
        sheet.append(row)
    for cell in [cell for row in sheet for cell in row if str(cell.value).endswith("!")]:
        cell.data_type = "e"
    for cell_range in merged:
        sheet.merge_cells(cell_range)
    for letter, number_format in (formats or {}).items():
        for cell in sheet[letter]:
            cell.number_format = number_format
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def get_rows(dataset):
    return [list(row) for row in dataset.table.frame.rows()]


@pytest.mark.parametrize("offset", [0, 2])
def test_merged_cells_hold_their_value_in_every_row(read, offset):
    rows = [[]] * offset + [[None] * offset + row for row in [HEADER, *RECORDS]]
    dataset = read(build_workbook(rows, ["C4:C5", "C6:C7"] if offset else ["A2:A3", "A4:A5"]))
    assert get_rows(dataset) == RECORDS
    assert "Merged cells" in dataset.warnings[0]


def test_a_cell_merged_across_columns_leaves_no_gap(read):
    dataset = read(build_workbook([HEADER, *RECORDS, ["west", 90], *RECORDS], ["B6:C6"]))
    assert get_rows(dataset)[4] == ["west", 90, 90]


def test_a_merged_title_and_footnote_are_not_records(read):
    rows = [["Blood pressure audit"], HEADER, *RECORDS, [], ["Measured while seated"]]
    assert get_rows(read(build_workbook(rows, ["A1:C1", "A8:C8"]))) == RECORDS


def test_merges_that_only_enlarge_cells_add_no_rows_or_columns(read):
    rows = [["age", None, "sbp"], [61, None, 120], [], [47, None, 131], []]
    merged = ["A1:B1", "A2:B3", "C2:C3", "A4:B5", "C4:C5"]
    assert get_rows(read(build_workbook(rows, merged))) == [[61, 120], [47, 131]]


def test_a_formula_with_no_cached_value_is_rejected(read):
    with pytest.raises(InvalidInputError, match=r"no result for 1 .* cell C6"):
        read(build_workbook([HEADER, *RECORDS, ["west", 50, "=B6*2"]]))


def replace_cell_xml(content, cell_xml):
    """The workbook with `cell_xml` instead of its cell C6."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<c r="C6".*?</c>', cell_xml.encode(), old.read(name)))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("cell_xml", "expected"),
    [
        ('<c r="C6"><f t="shared" si="0"/><v>100</v></c>', 100),
        ('<c r="C6" t="str"><f>IF(B6&gt;0,"",1)</f><v></v></c>', None),
        ('<c r="C6" t="str"><f>B6*2</f></c>', "refused"),
        ('<c r="C6"><f t="shared" si="0"/></c>', "refused"),
    ],
)
def test_an_empty_result_differs_from_no_result(read, cell_xml, expected):
    content = replace_cell_xml(build_workbook([HEADER, *RECORDS, ["west", 50, 1]]), cell_xml)
    if expected == "refused":
        with pytest.raises(InvalidInputError, match="cell C6"):
            read(content)
    else:
        assert get_rows(read(content))[-1] == ["west", 50, expected]


def test_a_formula_above_skip_rows_needs_no_cached_value(read):
    content = build_workbook([["=TODAY()"], HEADER, *RECORDS])
    assert get_rows(read(content, skip_rows=1)) == RECORDS


def build_formula_workbook(cached_values):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("notes").write_formula("A1", "=1+1")
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 0, ["age", "excess"])
        for row, value in enumerate(cached_values, start=1):
            sheet.write(row, 0, 60 + row)
            sheet.write_formula(row, 1, f"=A{row + 1}-61", None, value)
    return buffer.getvalue()


def test_cached_values_are_read(read):
    assert get_rows(read(build_formula_workbook([0, 1]))) == [[61, 0], [62, 1]]


def test_placeholder_zeros_are_not_taken_for_cached_values(read):
    with pytest.raises(InvalidInputError, match=r"no result for 2 .* cell B2"):
        read(build_formula_workbook([0, 0]))


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#DIV/0!", "#FIELD!"])
def test_an_error_is_a_gap_with_a_warning(read, error):
    dataset = read(build_workbook([HEADER, *RECORDS, [error, 50, error]]))
    assert get_rows(dataset) == [*RECORDS, [None, 50, None]]
    for name, warning in zip(["ward", "sbp"], dataset.warnings, strict=False):
        assert f"'{name}' has a spreadsheet error in row 5" in warning
    assert len(dataset.warnings) >= 2


def test_a_duration_is_not_a_date(read):
    rows = [["age", "stay", "clock"], [61, 1.3, time(8, 30)], [47, 0.25, time()]]
    dataset = read(build_workbook(rows, formats={"B": "[h]:mm"}))
    assert get_rows(dataset) == [[61, "31:12:00", "08:30:00"], [47, "06:00:00", "00:00:00"]]


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_dates_before_the_epoch_are_read(read, epoch):
    rows = [[61, date(1895, 3, 4)], [47, date(1950, 1, 2)]]
    assert get_rows(read(build_workbook([["age", "born"], *rows], epoch=epoch))) == rows


def test_timestamps_at_midnight_and_later_share_a_column(read):
    rows = [[61, datetime(2024, 1, 2)], [47, datetime(2024, 1, 2, 3, 4, 5, 123000)]]
    assert get_rows(read(build_workbook([["age", "seen"], *rows]))) == rows


def test_a_legend_directly_under_the_table_is_left_out(read):
    dataset = read((FAULTS / "legend_below_table.xlsx").read_bytes())
    gaps = {column.name: column.missing for column in dataset.table.columns}
    assert (dataset.table.frame.height, gaps["sbp"], gaps["age"]) == (24, 3, 0)
    assert "Notes below the table" in dataset.warnings[0]


@pytest.mark.parametrize(
    "legend",
    [
        [["Legend:"], ["E = east wing"], ["W = west wing"]],
        [[], [None, "1: under 50", "0 - seated"], [None, "2: over 50", "1 - standing"]],
        [["ward", "E=east, W=west"], ["sbp", "999=not measured"]],
        [["Key", "1 = <50"], [None, "2 = 50-70"], [], ["Collected by the audit team"]],
    ],
)
def test_legends_in_other_styles_are_left_out(read, legend):
    rows = [HEADER, *RECORDS, *legend]
    assert get_rows(read(build_workbook(rows))) == RECORDS


@pytest.mark.parametrize(
    "records",
    [
        [["1 = mild", 61, 120], ["2 = severe", 47, 131], ["1 = mild", None, None]],
        [["east", 61, 120], ["west", 47, 131], ["north", "age = unknown", None]],
        [["east", 61, 120], ["west", 47, 131], ["Key", None, None]],
    ],
)
def test_records_that_resemble_a_legend_are_kept(read, records):
    assert len(get_rows(read(build_workbook([HEADER, *records])))) == 3


def test_a_row_of_dashes_below_the_header_is_not_a_record(read):
    content = build_workbook([HEADER, [None, "-", "-"], *RECORDS])
    assert get_rows(read(content)) == RECORDS
    assert len(get_rows(read(content, keep_empty_rows=True))) == 5
    assert len(get_rows(read(build_workbook([HEADER, ["-"], *RECORDS])))) == 5


def test_xls_is_read_like_xlsx(read):
    assert get_rows(read((FAULTS / "merged_ward.xls").read_bytes())) == [
        ["east", 120.5, date(2024, 1, 1), "15:36:00"],
        ["east", None, date(2024, 1, 2), "31:12:00"],
        ["west", 131, date(2024, 1, 3), "46:48:00"],
    ]


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.floats(-1e14, 1e14).map(lambda x: float(f"{x:.15g}")), min_size=1, max_size=9))
def test_numbers_keep_every_digit(read, numbers):
    content = build_workbook([["ward", "dose"], *(["east", number] for number in numbers)])
    assert read(content).table.frame["dose"].to_list() == numbers


def test_an_xls_formula_with_no_result_is_pointed_out(read):
    dataset = read((FAULTS / "uncalculated_formulas.xls").read_bytes())
    assert any("3 of its formulas, first in cell B2" in warning for warning in dataset.warnings)
    assert not any(
        "formulas" in w for w in read((FAULTS / "merged_ward.xls").read_bytes()).warnings
    )
