import csv
import io
import json
import shutil
import subprocess
from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pytest

from kinfill.errors import LimitExceededError
from kinfill.formats.storage import deserialise_frame, serialise_frame
from kinfill.formats.writers.table import MEDIA_TYPES, extract_draw, pack_output_frame, write_frames

INCOMPLETE_FRAME = pl.DataFrame(
    {
        "age": [61, None, 47, None],
        "change": [-1.5, 0.1, 0.1 + 0.2, float("inf")],
        "sex": ["f", "m", None, "f"],
        "zip": ["02134", None, "00501", "10001"],
        "seen": [date(2024, 1, 2), date(1899, 5, 6), None, None],
        "at": [datetime(2024, 1, 2, 3, 4, 5), None, None, None],
        "zoned": [datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC), None, None, None],
        "alive": [True, False, None, True],
    }
)


def complete_frame(incomplete_frame, draw):
    return incomplete_frame.with_columns(
        pl.col("age").fill_null(50 + draw), pl.col("sex").fill_null("m")
    )


def pack_draws(before, afters):
    gaps = before.select(pl.all().is_null())
    flags = [gaps != after.select(pl.all().is_null()) for after in afters]
    return deserialise_frame(serialise_frame(pack_output_frame(afters, flags)))


def write_example(format, draws=1, chunk_rows=2, incomplete_frame=INCOMPLETE_FRAME, **keywords):
    chunks = (
        pack_draws(chunk, [complete_frame(chunk, draw) for draw in range(1, draws + 1)])
        for chunk in incomplete_frame.iter_slices(chunk_rows)
    )
    return write_chunks(chunks, format, **keywords)


def write_chunks(chunks, format, **keywords):
    sink = io.BytesIO()
    write_frames(chunks, format, sink, **keywords)
    return sink.getvalue()


@pytest.mark.parametrize("format", sorted(MEDIA_TYPES.keys() - {"fhir"}))
def test_a_download_reads_back_as_the_completed_table(read, format):
    frame = read(write_example(format, with_flags=False)).table.frame
    assert (frame.columns, frame.rows()) == (
        INCOMPLETE_FRAME.columns,
        complete_frame(INCOMPLETE_FRAME, 1).rows(),
    )


@pytest.mark.parametrize("format", ["csv", "parquet", "jsonl"])
def test_filled_columns_get_flags_after_the_inputs_columns(read, format):
    frame = read(write_example(format)).table.frame
    assert frame.columns == [*INCOMPLETE_FRAME.columns, "age_imputed", "sex_imputed"]
    assert frame["age_imputed"].to_list() == [False, True, False, True]
    assert frame["sex_imputed"].to_list() == [False, False, True, False]


def test_filled_cells_are_shaded():
    sheet = openpyxl.load_workbook(io.BytesIO(write_example("xlsx"))).active
    shaded = [cell.coordinate for row in sheet for cell in row if cell.fill.fill_type]
    assert shaded == ["A3", "C4", "A5"]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_chunking_does_not_show(format):
    incomplete_frame = INCOMPLETE_FRAME.drop("change")
    assert write_example(format, 3, 1, incomplete_frame) == write_example(
        format, 3, 4, incomplete_frame
    )


def test_the_long_form_lists_the_gaps_and_then_each_draw():
    frame = pl.read_parquet(write_example("parquet", draws=2))
    assert frame.columns[:3] == [".imp", ".id", "age"]
    assert frame[".imp"].to_list() == [0] * 4 + [1] * 4 + [2] * 4
    assert frame[".id"].to_list() == [1, 2, 3, 4] * 3
    assert frame["age"].to_list() == [61, None, 47, None, 61, 51, 47, 51, 61, 52, 47, 52]


def test_a_draw_can_be_taken_from_a_stored_chunk():
    draws = [complete_frame(INCOMPLETE_FRAME, 1), complete_frame(INCOMPLETE_FRAME, 2)]
    assert extract_draw(pack_draws(INCOMPLETE_FRAME, draws), 2).equals(draws[1])


def test_added_columns_never_take_a_users_name():
    incomplete_frame = INCOMPLETE_FRAME.select("age", "sex").with_columns(
        age_imputed=1, **{".id": 2}
    )
    header = write_example("csv", 2, incomplete_frame=incomplete_frame).decode().splitlines()[0]
    assert header == ".imp,.id_2,age,sex,age_imputed,.id,age_imputed_2,sex_imputed"


RUN = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1"]
SHOWN = ["-1.5", "+", "++", "-", "<0.5", "a=b", "<r>&</r>", "http://example.org"]
FORMULAS = pl.DataFrame({"=name": RUN + SHOWN, "^a$": RUN + SHOWN, "n": -2.5})


def test_formulas_stay_text_in_csv():
    chunks = [pack_draws(FORMULAS, [FORMULAS])]
    header, *rows = csv.reader(io.StringIO(write_chunks(chunks, "csv").decode()))
    assert header == ["'=name", "^a$", "n"]
    assert rows == [[text, text, "-2.5"] for text in ["'" + text for text in RUN] + SHOWN]
    assert write_chunks(chunks, "csv", escape_formulas=False).decode() == FORMULAS.write_csv()


def test_formulas_stay_text_and_unchanged_elsewhere():
    chunks = [pack_draws(FORMULAS, [FORMULAS])]
    sheet = openpyxl.load_workbook(io.BytesIO(write_chunks(chunks, "xlsx"))).active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [
        (t, "s") for t in ["=name", *RUN, *SHOWN]
    ]
    assert sheet["C2"].value == -2.5
    assert list(map(json.loads, write_chunks(chunks, "jsonl").splitlines())) == FORMULAS.to_dicts()


def test_xlsx_keeps_long_numbers_and_rejects_what_it_cannot_hold():
    long = pl.DataFrame({"id": [123456789012345678]})
    sheet = openpyxl.load_workbook(
        io.BytesIO(write_chunks([pack_draws(long, [long])], "xlsx"))
    ).active
    assert sheet["A2"].value == "123456789012345678"
    for frame in (pl.DataFrame({"a": ["x" * 40_000]}), pl.DataFrame({"a": range(2**20)})):
        with pytest.raises(LimitExceededError, match="Choose csv"):
            write_chunks([pack_draws(frame, [frame])], "xlsx")


def test_mice_reads_the_long_form(tmp_path):
    def rscript(code):
        return subprocess.run(["Rscript", "-e", code], cwd=tmp_path, capture_output=True, text=True)

    if not shutil.which("Rscript") or rscript("library(mice)").returncode:
        pytest.skip("R with mice is not installed")
    (tmp_path / "long.csv").write_bytes(
        write_example("csv", 3, incomplete_frame=INCOMPLETE_FRAME.select("age", "sex", "alive"))
    )
    result = rscript(
        'imp <- mice::as.mids(read.csv("long.csv", na.strings = "", stringsAsFactors = TRUE));'
        "third <- mice::complete(imp, 3); cat(imp$m, third$age, as.logical(third$age_imputed))"
    )
    assert result.stdout == "3 61 53 47 53 FALSE TRUE FALSE TRUE", result.stderr
