"""Reads a long table's subjects, variables, units and values, whatever types they were given."""

import polars as pl

from kinfill.cells import DecimalMark
from kinfill.formats.options import ReadOptions
from kinfill.formats.values.missing_tokens import MissingTokens
from kinfill.formats.values.numbers import detect_decimal_mark, is_censored
from kinfill.long_table import LongColumns
from kinfill.parsing.numbers import normalise_number
from kinfill.table import Table

_SAMPLED_VALUES = 5000


def read_cells(table: Table, columns: LongColumns) -> pl.DataFrame:
    """`subject`, `key` and `unit` as text, and each value as a `number` or else as `text`.

    `text` is a censored number such as `<0.5`, a word or a placeholder.
    """
    number, text = _read_values(table, columns.value)
    return pl.DataFrame(
        {
            "subject": _read_labels(table, columns.subject),
            "key": _read_keys(table, columns.variable),
            "unit": _read_labels(table, columns.unit, as_sent=True),
            "number": number,
            "text": text,
        }
    )


def find_decimal_mark(table: Table, name: str) -> DecimalMark:
    """A column with many words has none in its notation, so its numbers decide."""
    if (notation := table.dialect.notations.get(name)) is None:
        return "point"
    if mark := notation.decimal or table.dialect.options.get("decimal"):
        return mark
    text = table.get_source_text(name).str.strip_chars()
    marked = text.filter(text.str.contains(r"^[<>=≤≥ +-]*[0-9.,]*[.,][0-9]+$"))
    sample = marked.unique(maintain_order=True).head(_SAMPLED_VALUES)
    return "comma" if detect_decimal_mark(sample) == "comma" else "point"


def _read_labels(table: Table, name: str | None, *, as_sent: bool = False) -> pl.Series:
    if name is None:
        return pl.repeat(None, table.frame.height, dtype=pl.String, eager=True)
    cells = table.frame.get_column(name).alias("").cast(pl.String)
    if as_sent and name in table.source:  # merging letter case would make `mM` and `mm` one unit
        cells = table.get_source_text(name).str.strip_chars().set(cells.is_null(), None)
    return cells


def _read_keys(table: Table, name: str) -> pl.Series:
    """`NA` is sodium here, as a measurement always has a variable."""
    keys = _read_labels(table, name)
    if name not in table.source or not keys.has_nulls():
        return keys
    sent = table.get_source_text(name).str.strip_chars()
    return sent.zip_with(sent.is_in(["NA", "na"]).fill_null(False) & keys.is_null(), keys)


def _read_values(table: Table, name: str) -> tuple[pl.Series, pl.Series]:
    typed = table.frame.get_column(name).alias("")
    no_text = _read_labels(table, None)
    if typed.dtype.is_numeric() and name not in table.source:
        numbers = typed.cast(pl.Float64)
        is_infinite = numbers.is_infinite().fill_null(False)
        return numbers.set(is_infinite, None), no_text.set(is_infinite, "inf")
    if name in table.dialect.notations:
        sent = table.get_source_text(name).str.strip_chars()
    else:
        sent = typed.cast(pl.String)
    tokens = MissingTokens(
        ReadOptions(missing=table.dialect.missing, answers=table.dialect.answers)
    )
    mark = find_decimal_mark(table, name)
    plain = sent
    if mark == "comma":
        plain = sent.set(sent.str.contains(".", literal=True).fill_null(False), None)
        plain = plain.str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    others = sent.set(numbers.is_not_null(), None)
    if distinct := others.drop_nulls().unique().to_list():
        parsed = [None if cell in tokens else parse_value(cell, mark) for cell in distinct]
        exact = pl.Series([v if isinstance(v, float) else None for v in parsed], dtype=pl.Float64)
        words = pl.Series([v if isinstance(v, str) else None for v in parsed], dtype=pl.String)
        numbers = numbers.fill_null(others.replace_strict(distinct, exact, default=None))
        others = others.replace_strict(distinct, words, default=None)
    return numbers.set(numbers.is_in(tokens.numbers).fill_null(False), None), others


def parse_value(cell: str, mark: DecimalMark) -> float | str:
    """A number, a censored number in its canonical form, or else `cell`."""
    token = normalise_number(cell, mark) or normalise_number(
        cell, "point" if mark == "comma" else "comma"
    )
    if token is None or is_censored(token):
        return token or cell
    return float(token) if abs(float(token)) < float("inf") else cell
