"""Derives a text column's notation, and formats imputed values in it."""

from collections.abc import Collection
from datetime import date, datetime

import polars as pl

from kinfill.cells import DateOrder, DecimalMark
from kinfill.formats.values import numbers
from kinfill.formats.values.date_templates import derive_template, format_date
from kinfill.parsing.numbers import normalise_number
from kinfill.table import Notation

_LOCAL_TIME = r"(?i):\d\d(?:[.,]\d+)? ?(?:[AP]M)? ?[+-][0:]*[1-9][\d:]*\s*$"


def describe_numbers(
    sample: Collection[str], mark: DecimalMark | None, *, is_assumed: bool
) -> Notation:
    tokens = (normalise_number(cell, mark or "point") for cell in numbers.count_shapes(sample))
    plain = [cell for cell in tokens if cell and cell.lstrip("+-").replace(".", "").isdigit()]
    return Notation(
        decimal=mark,
        is_assumed=is_assumed,
        min_decimals=min(map(numbers.count_decimals, plain), default=0),
        has_significant_zeros=numbers.has_significant_zeros(plain),
    )


def describe_dates(
    cells: pl.Series, sample: Collection[str], order: DateOrder | None, *, is_assumed: bool
) -> Notation:
    template, offset = derive_template(sample, order or "dmy")
    return Notation(
        date_order=order,
        is_assumed=is_assumed,
        date_template=template,
        utc_offset_minutes=offset,
        has_local_times=cells.str.contains(_LOCAL_TIME).any(),
    )


def describe_booleans(words: Collection[str]) -> Notation:
    """`words` are tokens for true and false, the commonest first."""
    example = next(iter(words))
    recase = str.upper if example.isupper() else str.lower if example.islower() else str.title
    return Notation(boolean_words=(recase("false"), recase("true")))


def format_values(values: pl.Series, notation: Notation) -> pl.Series:
    """Unnamed filled values, without nulls, as text in the column's notation."""
    if values.dtype == pl.Boolean and notation.boolean_words:
        return pl.Series(notation.boolean_words).gather(values.cast(pl.UInt32))
    if notation.date_template and len(values):
        distinct = values.unique()
        tokens = [_format_timestamp(value, notation) for value in distinct]
        return values.replace_strict(distinct, tokens, return_dtype=pl.String)
    if values.dtype == pl.Datetime:
        return values.dt.to_string("%FT%T")
    text = values.cast(pl.String)
    return text if notation.min_decimals is None else _format_numbers(text, notation)


def _format_timestamp(value: object, notation: Notation) -> str:
    try:
        timestamp = datetime.fromisoformat(str(value) if isinstance(value, date | str) else "")
    except ValueError:  # The model does not take this column for dates.
        return str(value)
    return format_date(timestamp, notation)


def _format_numbers(text: pl.Series, notation: Notation) -> pl.Series:
    parts = text.str.extract_groups(r"^(-?[0-9]+)(?:\.([0-9]*?)0*)?$").struct.unnest()
    integer_part, fraction = (part.alias("") for part in parts)
    fraction = fraction.fill_null("").str.pad_end(notation.min_decimals or 0, "0")
    padded = (
        (integer_part + "." + fraction)
        .str.strip_suffix(".")
        .zip_with(integer_part.is_not_null(), text)
    )
    return padded.str.replace(".", ",", literal=True) if notation.decimal == "comma" else padded
