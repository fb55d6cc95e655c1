"""The output of every reader, and the errors with which it rejects a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from kinfill.errors import InvalidInputError, KinfillError
from kinfill.spec import Level


@dataclass(frozen=True)
class ColumnMetadata:
    """The metadata that a file declares for one column."""

    label: str | None = None
    levels: list[str] | None = None
    ordered: bool = False
    missing_codes: list[Level] = field(default_factory=list)


@dataclass(frozen=True)
class RawTable:
    """A file's cells before type inference."""

    frame: pl.DataFrame
    warnings: list[str] = field(default_factory=list)
    declared: dict[str, ColumnMetadata] = field(default_factory=dict)
    separator: str | None = None
    """Of a text file. It hints at the decimal mark."""
    options: dict[str, str | int] = field(default_factory=dict)
    """The `ReadOptions` that located the cells, whether they were given or detected."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Of a FHIR file: what is not in `frame`, by reason."""


def build_unreadable_error(detail: str) -> InvalidInputError:
    return InvalidInputError(detail, code="unreadable_file")


def build_empty_error(detail: str = "The file holds no rows of data.") -> InvalidInputError:
    return InvalidInputError(detail, code="empty_file")


def build_ambiguity_error(option: str, detail: str) -> InvalidInputError:
    """The file can be read once `option` is given, or given another value."""
    return InvalidInputError.at([option], detail, code="ambiguous_file")


@contextmanager
def translate_parser_errors(kind: str) -> Iterator[None]:
    """Replace a parser's exception, whose message may quote the file, with a safe error."""
    try:
        yield
    except KinfillError, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException:  # A panic in a Rust library is not an Exception.
        raise build_unreadable_error(
            f"The {kind} file is damaged, cut short or encrypted."
        ) from None
