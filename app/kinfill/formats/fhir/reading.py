"""A FHIR file as a table with a row per value."""

from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from kinfill.formats.fhir.collector import Collector
from kinfill.formats.fhir.elements import MalformedError
from kinfill.formats.fhir.files import Block, FhirFile
from kinfill.formats.fhir.malformed import build_malformed_error
from kinfill.formats.fhir.patients import SECONDS_PER_YEAR
from kinfill.formats.fhir.rows import Row, Times, inherit_times
from kinfill.formats.fhir.table import COLUMN_NAMES, describe_skipped
from kinfill.formats.options import Limits
from kinfill.formats.raw_table import RawTable, build_empty_error

_FRAME_ROWS = 20_000
_ROW_SCHEMA = dict.fromkeys(Row._fields, pl.String) | {
    "part": pl.Int32,
    "seconds": pl.Float64,
    "number": pl.Float64,
}


def read_fhir(path: Path, limits: Limits) -> RawTable:
    file, collector = FhirFile(path, limits), Collector()
    frames: list[pl.DataFrame] = []
    row_count, first_frame = 0, 0  # that of the document whose parts are being read
    for block in file.iter_blocks():
        is_starting = block.kind == "part" and not collector.is_in_document
        if is_starting or len(collector.rows) >= _FRAME_ROWS:
            row_count += len(collector.rows)
            limits.check_shape(row_count, len(COLUMN_NAMES))
            frames.append(_take_rows(collector.rows))
        if is_starting:
            first_frame = len(frames)
        was_in_document = collector.is_in_document
        _add_block(collector, block)
        if was_in_document and not collector.is_in_document:
            frames.append(_take_rows(collector.rows))
            for index in range(first_frame, len(frames)):
                frames[index] = _add_times(frames[index], collector.bundle_times)
    frames.append(_take_rows(collector.rows))
    if file.skipped_file_count:
        collector.skipped["File: it holds no FHIR resources"] = file.skipped_file_count
    frame = _drop_repeats(_finish_frames(frames, collector), collector)
    skipped = dict(collector.skipped.most_common())
    if frame.is_empty():
        raise build_empty_error(
            " ".join(
                [
                    "The FHIR file holds no Observation that can be used.",
                    *describe_skipped(skipped),
                    "To read it as plain JSON, set `long` to false.",
                ]
            )
        )
    return RawTable(frame, skipped=skipped)


def _add_block(collector: Collector, block: Block) -> None:
    file = f"file {block.file_number} of the zip" if block.file_number else None
    if block.kind != "lines":
        line = "line 1" if block.first_line else None
        location = ", ".join(filter(None, [file, line]))
        collector.add_document(block.items[0], location, is_part=block.kind == "part")
        return
    for number, item in enumerate(block.items, start=block.first_line or 1):
        try:
            collector.add_resource(item)
        except (MalformedError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            if item.strip():
                location = ", ".join(filter(None, [file, f"line {number}"]))
                raise build_malformed_error(error, location) from None


def _add_times(frame: pl.DataFrame, times: Times) -> pl.DataFrame:
    if not (times and frame["effective"].has_nulls()):
        return frame
    indices = frame["effective"].is_null().arg_true()
    rows = frame[indices].rows()
    try:
        inherit_times(rows, 0, times)
    except MalformedError as error:
        raise build_malformed_error(error, None) from None
    timed = _take_rows(rows).select("effective", "seconds")
    return frame.with_columns(frame[cells.name].scatter(indices, cells) for cells in timed)


def _take_rows(rows: list[Any]) -> pl.DataFrame:
    columns = list(zip(*rows, strict=True)) or [()] * len(_ROW_SCHEMA)
    rows.clear()
    return pl.DataFrame(dict(zip(_ROW_SCHEMA, columns, strict=True)), _ROW_SCHEMA)


def _finish_frames(frames: list[pl.DataFrame], collector: Collector) -> pl.DataFrame:
    """Empties `frames` as it goes, so that a large file's rows are never held twice."""
    people = collector.patients.resolve_references(collector.list_subjects())
    schema = {"subject": pl.String, "patient": pl.String, "sex": pl.String, "birth": pl.Float64}
    patients = pl.DataFrame([(r, *person) for r, person in people.items()], schema, orient="row")
    codes = pl.DataFrame(
        [(name, code.display, code.system) for name, code in collector.codes.items()],
        dict.fromkeys(("code", "display", "system"), pl.String),
        orient="row",
    )
    voided_schema = dict.fromkeys(("subject", "observation"), pl.String)
    voided = pl.DataFrame(list(collector.voided), voided_schema, orient="row")
    value, seconds = pl.col("number"), pl.col("seconds")
    if any(frame["text"].count() for frame in frames):
        value = pl.col("text").fill_null(value.cast(pl.String).str.strip_suffix(".0"))
    finished = []
    while frames:
        frame = frames.pop(0)
        rows = frame.join(voided, on=voided.columns, how="anti", maintain_order="left")
        if count := frame.height - rows.height:
            collector.skipped["Observation: another version of it was retracted"] += count
        rows = rows.join(patients, on="subject", how="left", maintain_order="left")
        rows = rows.join(codes, on="code", how="left", maintain_order="left").with_columns(
            time=(seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
            value=value,
            age=((seconds - pl.col("birth")) / SECONDS_PER_YEAR * 100).floor() / 100,
            key=pl.struct("patient", "observation", "part", "code", "seconds").hash(),
        )
        finished.append(rows.select(*COLUMN_NAMES, "key"))
    return pl.concat(finished, rechunk=False)


def _drop_repeats(rows: pl.DataFrame, collector: Collector) -> pl.DataFrame:
    """Overlapping exports repeat an Observation. Its last version counts."""
    is_kept = rows["key"].is_last_distinct() | rows["observation"].is_null()
    if count := rows.height - int(is_kept.sum()):
        collector.skipped["Observation: it is repeated later in the file"] = count
        rows = rows.filter(is_kept)
    return rows.drop("key")
