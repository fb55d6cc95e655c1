"""From a file to a profiled table. The format is detected from content, never from the name."""

import gzip
import io
from dataclasses import replace
from pathlib import Path

from kinfill.formats.fhir.files import is_fhir_file
from kinfill.formats.fhir.reading import read_fhir
from kinfill.formats.fhir.table import LONG_COLUMNS, is_fhir_frame, profile_fhir
from kinfill.formats.long.detection import detect_long_columns
from kinfill.formats.long.profile import mark_long
from kinfill.formats.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions
from kinfill.formats.profiling.profile import Dataset, profile_source
from kinfill.formats.raw_table import RawTable, build_empty_error, translate_parser_errors
from kinfill.formats.readers.registry import BINARY_READERS, TEXT_READERS
from kinfill.formats.readers.text import decode_text
from kinfill.formats.readers.workbook.reader import is_workbook, list_sheet_names

_GZIP = b"\x1f\x8b"
_CONTENT_COPIES = 3  # the bytes, the decoded text and the parsed cells


def read_table(
    path: Path, options: ReadOptions = DEFAULT_OPTIONS, limits: Limits = DEFAULT_LIMITS
) -> Dataset:
    """Raises InvalidInputError or LimitExceededError, neither of which quotes a cell."""
    return profile_table(read_source(path, options, limits), options, limits)


def profile_table(source: RawTable, options: ReadOptions, limits: Limits) -> Dataset:
    if is_fhir_frame(source.frame):
        limits.check_shape(*source.frame.shape)
        return detect_long(profile_fhir(source, options), options)
    return detect_long(profile_source(source, options, limits), options)


def detect_long(dataset: Dataset, options: ReadOptions) -> Dataset:
    """`dataset` with its long columns and variables, if it has a row per measurement."""
    if is_fhir_frame(dataset.table.frame):
        return mark_long(dataset, LONG_COLUMNS)
    columns, warnings = detect_long_columns(dataset.table, options)
    if columns is None:
        return replace(dataset, warnings=dataset.warnings + warnings)
    return mark_long(dataset, columns)


def read_source(path: Path, options: ReadOptions, limits: Limits) -> RawTable:
    limits = limits.bind_file(path)
    if is_fhir_file(path, archives_only=options.long is False):
        return read_fhir(path, limits)
    data = _load_bytes(path, limits)
    if not data:
        raise build_empty_error("The file is empty.")
    for reader in BINARY_READERS:
        if reader.matches(data, options):
            return reader.read(data, options, limits)
    text, encoding, warnings = decode_text(data, options.encoding)
    del data
    text_reader = next(entry for entry in TEXT_READERS if entry.matches(text, options))
    source = text_reader.read(text, options, limits)
    used = source.options | {"encoding": encoding}
    return replace(source, warnings=warnings + source.warnings, options=used)


def list_sheets(path: Path, limits: Limits) -> list[str]:
    """The names of a workbook's sheets. Empty for any other file."""
    if is_fhir_file(path, archives_only=False):
        return []
    limits = limits.bind_file(path)
    data = _load_bytes(path, limits)
    return list_sheet_names(data, limits) if is_workbook(data) else []


def _load_bytes(path: Path, limits: Limits) -> bytes:
    limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        if not file.peek(2).startswith(_GZIP):
            return file.read()
        content = io.BytesIO()
        with translate_parser_errors("gzip"), gzip.open(file) as decompressed:
            while content.write(decompressed.read(2**22)):
                limits.check_bytes(content.tell())
                limits.check_memory(content.tell() * _CONTENT_COPIES)
    return content.getvalue()
