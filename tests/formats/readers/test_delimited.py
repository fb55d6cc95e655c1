import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinfill.errors import InvalidInputError, KinfillError
from kinfill.formats.readers.text import decode_text

CLEAN = """mrn,âge,sex,weight,seen,zip
P1,61,f,70.5,2024-01-31,02134
P2,,m,1082.25,2024-02-01,10001
P3,47,f,,2024-03-15,02134
P4,55,m,-0.5,,10001
P5,38,f,64.0,2024-04-02,02134
"""
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, BODY = CLEAN.split("\n", 1)


def map_lines(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


AS_SAVED = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "stated separator": "sep=;\r\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1082", "1.082"),
    "thousands commas": CLEAN.replace("1082.25", '"1,082.25"'),
    "typographic minus": CLEAN.replace("-0.5", "\u22120.5"),
    "negatives in brackets": CLEAN.replace("-0.5", "(0.5)"),
    "trailing minus": CLEAN.replace("-0.5", "0.5-"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2).replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "title": "Ward 7, spring\n\n" + CLEAN,
    "title with many commas": "Ward 7, a, b, c, d, e, f, g\n" + CLEAN,
    "title with some commas": "# Ward 7, a, b, c\n# draft\n" + CLEAN,
    "padded title": "Ward 7,,,,,\nExported,2024-05-01,,,,\n,,,,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("P3", "\n,,,,,\n  \nP3") + ",,,,,\n\n",
    "empty columns": map_lines(lambda line: f",{line},,"),
    "separator after rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces": map_lines(lambda line: line.replace(",", " , ") + " "),
    "quotes": map_lines(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "spaces and quotes": map_lines(lambda line: ", ".join(f'"{c}"' for c in line.split(","))),
    "letter case": CLEAN.replace("47,f", "47,F"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question marks": CLEAN.replace(",,", ",?,"),
    "dots": CLEAN.replace(",,", ",.,"),
    "whole numbers with a point": CLEAN.replace(",61,", ",61.0,"),
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "footer": CLEAN + "\nChecked by the ward clerk\n",
    "total": CLEAN + "Total,201,,1216.25,,\n",
    "header twice": CLEAN.replace("P3", HEADER + "\nP3"),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_file_as_people_save_it_is_the_clean_table(read, way):
    clean, saved = read(CLEAN).table, read(AS_SAVED[way]).table
    assert saved.columns == clean.columns
    assert saved.frame.rows() == clean.frame.rows()


def test_a_clean_file_has_its_types_and_no_warning(read):
    dataset = read(CLEAN)
    types = [column.type for column in dataset.table.columns]
    assert types == ["text", "integer", "category", "number", "date", "category"]
    assert dataset.table.frame["zip"][0] == "02134"
    assert dataset.warnings == []


@pytest.mark.parametrize("way", ["title", "empty rows", "footer", "total", "header twice"])
def test_rows_are_never_left_out_silently(read, way):
    assert "left out" in " ".join(read(AS_SAVED[way]).warnings)


@pytest.mark.parametrize(
    ("content", "option", "value", "first_row"),
    [
        ("5,1.5\n7,2.5\n6,3.5\n", "header_rows", 0, {"column_1": 5, "column_2": 1.5}),
        ("h,w\ncm,kg\n170,60\n180,80\n", "header_rows", 2, {"h cm": 170, "w kg": 60}),
        ("a,,b,\nx,y,x,y\n1,2,3,4\n", "header_rows", 2, {"a x": 1, "a y": 2, "b x": 3, "b y": 4}),
        ("a;b\n1,250;4\n2,500;5\n", "decimal", "comma", {"a": 1.25, "b": 4}),
        ("a;b\n1,250;4\n2,500;5\n", "decimal", "point", {"a": 1250, "b": 4}),
        ("a;b\n1.250;4\n2.500;5\n", "decimal", "comma", {"a": 1250, "b": 4}),
        ("x,33\n" + "f,41\n" * 20, "header_rows", 0, {"column_1": "x", "column_2": 33}),
        ("a,b\nя,2\n".encode("utf-16-le"), "encoding", "utf-16-le", {"a": "я", "b": 2}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    read, content, option, value, first_row
):
    with pytest.raises(InvalidInputError, match=f"`{option}`") as raised:
        read(content)
    assert [fault.pointer for fault in raised.value.faults] == [f"/{option}"]
    assert read(content, **{option: value}).table.frame.row(0, named=True) == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,5,2,5\n3,5,1,5\n", "Line 2 has 4 cells"),
        ("a,b\n1,2\n3,SECRET,5\n", "Line 3 has 3 cells"),
        ('a,b\n1,2\n3,"SECRET\n4,5\n6,7\n', "line 3"),
        ('a,b\n1,"SECRET\n4,5\n6,"x"\n', "line 2"),
        ("a,b\n1,SECRET\0\n", "NUL"),
        ("<html><table>", "HTML"),
        (b"\xd0\xcf\x11\xe0", "xls"),
        (gzip.compress(CLEAN.encode())[:-9], "gzip file is damaged"),
    ],
)
def test_a_broken_file_is_rejected_without_quoting_it(read, content, message):
    with pytest.raises(InvalidInputError, match=message) as raised:
        read(content)
    assert "SECRET" not in str(raised.value)


def test_a_short_line_is_named(read):
    dataset = read("a,b,c\n1,2,3\n4,5\n7,8,9\n")
    assert dataset.table.frame.row(1) == (4, 5, None)
    assert "line 3" in dataset.warnings[0]


def test_inch_marks_are_not_quotes(read):
    assert read('a,b\n1,5" x\n2,6" y\n').table.frame["b"].to_list() == ['5" x', '6" y']


def test_a_row_of_gap_words_is_a_record_and_an_empty_row_can_be(read):
    content = "a,b\n1,NA\nNA,NA\n,\n3,4\n"
    assert read(content).table.frame.height == 3
    assert read(content, keep_empty_rows=True).table.frame.height == 4


def test_unnamed_and_repeated_columns_get_names(read):
    dataset = read(",a,a,a_2\n5,1,2,3\n")
    assert dataset.table.frame.columns == ["column_1", "a", "a_3", "a_2"]
    assert "'a_3'" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("late", "kind", "value"),
    [
        ("007", "category", "007"),
        ("12345678901234567891", "category", "12345678901234567891"),
        ("2.5", "number", 2.5),
        ("1O", "integer", "1O"),
        ("<5", "number", "<5"),
        ("NA", "integer", None),
    ],
)
def test_a_cell_far_below_the_sample_still_counts(read, late, kind, value):
    rows = "".join(f"{row % 50},{row % 7}.5\n" for row in range(3000))
    table = read(f"x,y\n{rows}{late},1.5\n").table
    assert (table.columns[0].type, table.frame["x"][-1]) == (kind, value)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([[1.5, 2.5, 7.0], [0.5, 4.5, 1.0]]),
        pd.DataFrame({"country": ["a", "b"], 2019: [1.5, 2.5], 2020: [3.5, 4.5]}),
        pd.DataFrame({"who": ["a", "b"], 1: [0, 1], 2: [1, 1], 3: [0, 0]}),
        pd.DataFrame({"a": ["None", *"12121"] * 4, "b": ["Many", *"01010"] * 4}),
        pd.DataFrame({"only": [1.5, None, 2.5]}),
        pd.DataFrame({"a": ["None", "x;y", "x;y", "None"], "b": ["-", "+", "-", "+"]}),
        pd.DataFrame({"choice": ["1,2", "1,3", "2", "1,2"] * 3, "z": [0.5] * 12}),
        pd.DataFrame({"a": [None, None, None, 1.5], "b": [None, None, 2.5, 1], "c": list("xyxy")}),
        pd.DataFrame({"kids": ["4+", "1", "2", "1", "2"] * 8, "age": range(40)}),
        pd.DataFrame({"^a$": [1.5, 2.5], "*": ["x", "y"], "x^": [True, False]}),
    ],
)
def test_what_pandas_writes_comes_back_as_it_was(read, frame):
    table = read(frame.to_csv(index=False)).table.frame
    assert table.columns == [str(name) for name in frame.columns]
    assert table.rows() == [
        tuple(row) for row in frame.astype(object).where(frame.notna(), None).values
    ]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(text):
    assert decode_text(text.encode(), None) == (text, "utf_8", [])


TEXTS = st.text('ab ,;|"\n\r\té≥', max_size=6).map(lambda text: f"t{text}z")
CELLS = [st.integers(-(10**12), 10**12), st.floats(-1e12, 1e12), TEXTS]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    data=st.data(),
    kinds=st.lists(st.sampled_from(CELLS), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_written_table_is_read_back(read, data, kinds, separator, line_end, quoting, encoding):
    row = st.tuples(st.integers(0, 99), *(st.none() | kind for kind in kinds))
    rows = data.draw(st.lists(row, min_size=1, max_size=8))
    names = [f"name {index}" for index in range(len(kinds) + 1)]
    lines = []
    for cells in [names, *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(cells)
        lines.append(line.getvalue().removesuffix("\r\n") + line_end)
    frame = read("".join(lines).encode(encoding), letter_case="keep").table.frame
    assert (frame.columns, frame.rows()) == (names, rows)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*',;\t"\n\r .-01a<{[:', "NA", "1e9", "inf", "1/2/2020"])).map("".join)
)
def test_any_text_returns_a_consistent_table_or_a_rejection(read, text):
    try:
        table = read("a,b\n" * (len(text) % 2) + text).table
    except KinfillError:
        return
    assert [column.name for column in table.columns] == table.frame.columns
    assert [column.missing for column in table.columns] == list(table.frame.null_count().row(0))
