"""Reads a file as further rows of a dataset, and joins the two tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from kinfill.cells import normalise_text
from kinfill.errors import Fault, InvalidInputError, build_json_pointer
from kinfill.formats.fhir.table import concatenate_fhir, is_fhir_frame
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.profiling.profile import Dataset, profile_source
from kinfill.formats.raw_table import RawTable
from kinfill.formats.reading import profile_table, read_source
from kinfill.identity.detection import describe_personal_column, mark_personal_columns
from kinfill.identity.hierarchy import mark_roles
from kinfill.services.editing.column_merging import TableColumn, merge_columns
from kinfill.services.editing.reprofiling import index_columns, reprofile_table
from kinfill.table import Table

# The options that describe one file rather than the data. A file of another kind needs others.
_LAYOUT_OPTIONS = frozenset({"separator", "encoding", "skip_rows", "header_rows", "sheet"})
_NOTATION_OPTIONS = ("decimal", "date_order")
_MAX_LISTED_NAMES = 10


def append_file(
    table: Table, warnings: Sequence[str], path: Path, requested: ReadOptions, limits: Limits
) -> tuple[Dataset, RawTable]:
    """`table`, which has `warnings`, followed by the rows of the file. Also the file's cells."""
    inherited = table.dialect.options
    shared = {
        name: value
        for name, value in inherited.items()
        if name not in {*_LAYOUT_OPTIONS, *_NOTATION_OPTIONS}
    }
    options = ReadOptions.model_validate(shared | requested.model_dump(exclude_defaults=True))
    raw = _read_cells(table, path, options, limits)
    limits.check_shape(table.frame.height + raw.frame.height, table.frame.width)
    if is_fhir_frame(table.frame) and is_fhir_frame(raw.frame):
        return profile_table(concatenate_fhir(table, raw), options, limits), raw
    added = _infer_types(table, raw, options, limits)
    merged, personal = _merge_tables(table, added.table, options, limits)
    dataset = reprofile_table(merged, [*warnings, *personal])
    # A few rows are no evidence about a column, but the file's own faults are worth a warning.
    measured = {*reprofile_table(added.table).warnings}
    file_warnings = [
        f"In the appended file: {warning}"
        for warning in added.warnings
        if warning not in measured and warning not in dataset.warnings
    ]
    return replace(dataset, warnings=dataset.warnings + file_warnings), raw


def _read_cells(table: Table, path: Path, options: ReadOptions, limits: Limits) -> RawTable:
    """The options of the dataset's own file apply only if detection does not fit the dataset."""
    given = options.model_dump(exclude_defaults=True)
    layout = {n: v for n, v in table.dialect.options.items() if n in _LAYOUT_OPTIONS - given.keys()}
    try:
        raw = _align_columns(table, read_source(path, options, limits))
    except InvalidInputError:
        if not layout:
            raise
        options = options.model_copy(update=layout)
        return _align_columns(table, read_source(path, options, limits))
    if "encoding" in layout and raw.options.get("encoding") == "cp1252":  # it was a guess
        options = options.model_copy(update={"encoding": layout["encoding"]})
        return _align_columns(table, read_source(path, options, limits))
    return raw


def _align_columns(table: Table, raw: RawTable) -> RawTable:
    """With the dataset's names, in its order. Names may differ in case and outer spaces."""
    expected, found = table.frame.columns, raw.frame.columns
    unmatched = {normalise_text(name): name for name in set(found).difference(expected)}
    exact = set(found)
    names = {
        name: name if name in exact else unmatched.pop(normalise_text(name), None)
        for name in expected
    }
    absent = [name for name, file_name in names.items() if file_name is None]
    used = set(names.values())
    extra = [name for name in found if name not in used]
    if absent or extra:
        raise _build_column_error(absent, extra, is_header=2 * len(absent) <= len(expected))
    pairs = [(name, file_name) for name, file_name in names.items() if file_name is not None]
    return replace(
        raw,
        frame=pl.DataFrame({name: raw.frame.get_column(old) for name, old in pairs}),
        declared={name: raw.declared[old] for name, old in pairs if old in raw.declared},
    )


def _build_column_error(
    absent: Sequence[str], extra: Sequence[str], *, is_header: bool
) -> InvalidInputError:
    def list_names(names: Sequence[str]) -> str:
        rest = len(names) - _MAX_LISTED_NAMES
        listed = ", ".join(f"'{name}'" for name in names[:_MAX_LISTED_NAMES])
        return f"{listed} and {rest:,} more" if rest > 0 else listed

    sentences = [f"The file lacks the dataset's columns {list_names(absent)}."] * bool(absent)
    if extra and is_header:
        sentences.append(f"The dataset lacks the file's columns {list_names(extra)}.")
    elif extra:  # the first row may hold a patient's values
        sentences.append(f"Its first row has {len(extra):,} other names. Does it have a header?")
    return InvalidInputError(" ".join(sentences), code="column_mismatch")


def _infer_types(table: Table, raw: RawTable, options: ReadOptions, limits: Limits) -> Dataset:
    """Where the file's own cells leave a notation open, it is the dataset's."""
    known: dict[str, Any] = {}
    for name in _NOTATION_OPTIONS:
        values = {getattr(notation, name) for notation in table.dialect.notations.values()} - {None}
        if len(values) == 1 and getattr(options, name) is None:
            known[name] = values.pop()
    if any("NA" in (column.levels or ()) for column in table.columns):
        known["missing"] = (*options.missing, "NA")  # merging restores it where it is a level
    while True:
        try:
            added = profile_source(raw, options, limits)
        except InvalidInputError as error:
            name = error.faults[0].pointer[1:] if error.code == "ambiguous_file" else ""
            if name not in known:
                raise
        else:
            name = "decimal"
            is_assumed = any(
                n.is_assumed and n.decimal for n in added.table.dialect.notations.values()
            )
            if not (is_assumed and raw.separator and name in known):
                return added
        options = options.model_copy(update={name: known.pop(name)})


def _merge_tables(
    old: Table, new: Table, options: ReadOptions, limits: Limits
) -> tuple[Table, list[str]]:
    """Also a warning for each column that the added rows show to be personal."""
    merged, faults = {}, []
    for old_column, new_column in zip(old.columns, new.columns, strict=True):
        parts = TableColumn.from_table(old, old_column), TableColumn.from_table(new, new_column)
        try:
            merged[old_column.name] = merge_columns(*parts, options, limits)
        except InvalidInputError as error:
            faults.append(Fault(build_json_pointer("columns", old_column.name), error.detail))
    if faults:
        raise InvalidInputError(faults[0].detail, code="type_mismatch", faults=faults)
    frame = pl.DataFrame({name: part.cells.rechunk() for name, part in merged.items()})
    indexed = index_columns(frame)
    columns, personal = mark_personal_columns(indexed, [part.column for part in merged.values()])
    source = {name: part.source for name, part in merged.items() if part.source is not None}
    notations = {name: part.notation for name, part in merged.items() if part.notation}
    dialect = old.dialect.model_copy(update={"notations": notations})
    table = Table(frame, tuple(mark_roles(indexed, columns, {})), source, dialect)
    return table, [describe_personal_column(name, content) for name, content in personal.items()]
