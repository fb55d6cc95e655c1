"""What the inference of every type takes and returns."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import cast

import polars as pl

from kinfill.cells import DateOrder, DecimalMark
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.raw_table import (
    RawTable,
)
from kinfill.formats.values import numbers
from kinfill.formats.values.missing_tokens import MissingTokens
from kinfill.formats.values.numbers import has_fractions
from kinfill.spec import ColumnType
from kinfill.table import Notation

SAMPLE_ROWS = 200
FEW_LEVELS = 12


@dataclass
class TypedColumn:
    cells: pl.Series
    type: ColumnType
    levels: list[str] | None = None
    distinct: int | None = None
    notes: list[str] = field(default_factory=list)
    """Warnings, each to follow the words `Column 'name'`."""
    notation: Notation | None = None
    """None unless the column arrived as text."""
    source: pl.Series | None = None
    """The cells as they were sent, unless `cells` reproduces them."""


class InferenceContext:
    """The decimal marks and date orders that a table's columns show, for each other."""

    def __init__(self, source: RawTable, options: ReadOptions, limits: Limits) -> None:
        self.source, self.options, self.limits = source, options, limits
        self.missing_tokens = MissingTokens(options)
        self.date_orders: set[DateOrder] = set()
        sample = source.frame[:: max(1, source.frame.height // SAMPLE_ROWS)]
        self.samples = {
            cells.name: {cell.strip() for cell in set(cells.to_list()) if cell}
            for cells in sample
            if cells.dtype == pl.String
        }
        self.marks = numbers.collect_decimal_marks(self.samples.values())
        if source.separator == "," and _has_decimal_points(self.samples.values()):
            self.marks.add("point")
        if any(cells.dtype.is_float() and has_fractions(cells) for cells in sample):
            self.marks.add("point")
        self.mark = options.decimal
        if self.mark is None and len(self.marks) == 1:
            self.mark = cast(DecimalMark, next(iter(self.marks)))


def take_sample(cells: Collection[str]) -> list[str]:
    return sorted(cells)[:: len(cells) // SAMPLE_ROWS + 1]


def _has_decimal_points(samples: Collection[set[str]]) -> bool:
    """Whether `1.250` is a fraction in a file whose only commas may be lists such as `1,3`."""
    marks = [(numbers.detect_decimal_mark(sample), sample) for sample in samples]
    if any(mark == "comma" and len(sample) > FEW_LEVELS for mark, sample in marks):
        return False
    return any(mark == "either" and "," not in "".join(sample) for mark, sample in marks)
