"""Number formats: decimal commas, grouped thousands, censored values and codes."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import methodcaller
from typing import Literal

import numpy as np
import polars as pl

from kinfill.cells import NUMBER, DecimalMark
from kinfill.parsing.numbers import normalise_number

EXACT_BELOW = 1e15
"""A float keeps every digit of a whole number below this."""

_NUMBER = re.compile(NUMBER)
_TO_SHAPE = str.maketrans("23456789", "11111111")
_PADDED = re.compile(r"0[0-9]+")
_LONG = re.compile(r"[+-]?[0-9]{16,}")
_DOTTED_CODE = re.compile(r"[0-9]{3}(?:\.[0-9]{1,2})?")
_WITH_UNIT = re.compile(rf"[$€£] ?[0-9][0-9.,]*|{NUMBER} ?(?:[%$€£°]|[^\W\d_])\S{{0,9}}")


def is_censored(token: str) -> bool:
    return token[0] in "<>≤≥"


def has_unit(cell: str) -> bool:
    # The pattern's time grows with the square of a run of digits.
    return len(cell) < 50 and _WITH_UNIT.fullmatch(cell) is not None


def count_shapes(cells: Iterable[str]) -> Counter[str]:
    """The cells with 1 for each digit but 0. A format depends on no more, and shapes are few."""
    return Counter(map(methodcaller("translate", _TO_SHAPE), cells))


def detect_decimal_mark(cells: Iterable[str]) -> DecimalMark | Literal["either"] | None:
    """The mark that most cells need. `either` if all are like 1,234; None if it is irrelevant."""
    points = commas = words = either = 0
    for shape, count in count_shapes(cells).items():
        if "," not in shape and "." not in shape:
            words += count * (normalise_number(shape, "point") is None)
            continue
        point, comma = (normalise_number(shape, mark) is not None for mark in ("point", "comma"))
        points += count * (point and not comma)
        commas += count * (comma and not point)
        either += count * (point and comma)
        words += count * (not point and not comma)
    if points + commas + either <= words and words > 5:
        return None
    if points or commas:
        return "comma" if commas > points else "point"
    return "either" if either else None


def collect_decimal_marks(columns: Iterable[Collection[str]]) -> set[str]:
    """The marks that some column is sure to use."""
    return {mark for cells in columns if (mark := detect_decimal_mark(cells)) in ("point", "comma")}


def are_codes(counts: Mapping[str, int]) -> bool:
    """Whether reading these cells as numbers would lose leading zeros or the digits of long ids.

    A stray `07` among ages is a number; `007`, or a column of months from `01`, is a code.
    """
    if any(map(_LONG.fullmatch, counts)) or are_dotted_codes(counts):
        return True
    padded = {cell: match.end() for cell in counts if (match := _PADDED.match(cell))}
    if not padded or max(padded.values()) > 2:
        return bool(padded)
    is_integer = all(cell.isdigit() for cell in padded)
    return is_integer and 20 * sum(counts[cell] for cell in padded) >= sum(counts.values())


def count_decimals(token: str) -> int:
    return len(token.partition(".")[2])


def has_significant_zeros(tokens: Collection[str]) -> bool:
    """Whether no number format explains the trailing zeros, as in `250.10` beside `401.9`."""
    is_padded = any(count_decimals(cell) > 1 and cell.endswith("0") for cell in tokens)
    return is_padded and len(set(map(count_decimals, tokens))) > 1


def are_dotted_codes(cells: Collection[str]) -> bool:
    """Whether cells are a classification's three-digit classes and subclasses, as in ICD-9.

    Measurements that were typed with uneven decimals differ in that they fill their range.
    """
    codes = [cell for cell in cells if _DOTTED_CODE.fullmatch(cell)]
    if any(cell[0].isdigit() for cell in set(cells).difference(codes)):
        return False
    if not has_significant_zeros(codes):
        return False
    classes = {int(code[:3]) for code in codes}
    return max(classes) - min(classes) > max(100, 4 * len(classes))


def convert_number(cell: object) -> object:
    """The finite number that `cell` denotes, or else `cell`."""
    if (
        not isinstance(cell, str)
        or not _NUMBER.fullmatch(cell)
        or math.isinf(number := float(cell))
    ):
        return cell
    return int(number) if number.is_integer() and abs(number) < EXACT_BELOW else number


def widen_floats(floats: pl.Series) -> pl.Series:
    """As Float64, through text, so that a Float32's 0.1 does not become 0.10000000149."""
    return floats if floats.dtype == pl.Float64 else floats.cast(pl.String).cast(pl.Float64)


def cast_plain(
    cells: pl.Series, mark: DecimalMark | None, is_missing: Callable[[str], bool]
) -> pl.Series | None:
    """The column as floats if every cell is a plain number or missing: a vectorised cast."""
    if mark == "comma":
        if cells.str.contains(r"\..|.\.").any():
            return None
        cells = cells.str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        others = cells.filter(numbers.is_null()).drop_nulls().unique()
        if not all(is_missing(cell.strip()) for cell in others):
            stripped = cells.str.strip_chars()
            return None if stripped.equals(cells) else cast_plain(stripped, None, is_missing)
    # The pattern is slow, so it sees only the cells that can match.
    suspects = cells.filter(cells.str.starts_with("0") | (numbers.abs() >= EXACT_BELOW))
    return None if suspects.str.contains(r"^0[0-9]|^[+-]?[0-9]{16,}$").any() else numbers


def has_fractions(cells: pl.Series) -> bool:
    return not all(are_integers(part.to_numpy()) for part in cells.get_chunks())


def are_integers(values: np.ndarray) -> bool:
    """NaN and infinite values are ignored."""
    if (np.floor(values) < values).any():
        return False
    return not np.isfinite(values[np.abs(values) >= EXACT_BELOW]).any()
