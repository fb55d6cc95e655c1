"""Infers columns of numbers."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from kinfill.cells import DecimalMark
from kinfill.errors import describe_rows
from kinfill.formats.profiling.types.context import (
    FEW_LEVELS,
    InferenceContext,
    TypedColumn,
    take_sample,
)
from kinfill.formats.raw_table import (
    build_ambiguity_error,
)
from kinfill.formats.values import numbers
from kinfill.formats.values.distinct_values import DistinctValues
from kinfill.formats.values.notation import describe_numbers
from kinfill.formats.values.numbers import are_integers, has_fractions
from kinfill.parsing.numbers import normalise_number


def infer_numeric(context: InferenceContext, cells: pl.Series) -> TypedColumn:
    if context.missing_tokens.numbers:
        cells = cells.set(cells.cast(pl.Float64).is_in(context.missing_tokens.numbers), None)
    if cells.dtype.is_integer():
        return TypedColumn(cells.cast(pl.Int64), "integer")
    notes = []
    if not math.isfinite(cells.sum()):
        cells = cells.fill_nan(None)
        if (infinite := cells.is_infinite()).any():
            notes.append(
                f"is infinite in {describe_rows(infinite.arg_true())}. Such a cell is kept, "
                "but is not used to predict and is never donated."
            )
    finite = cells.is_finite().any() if notes else cells.count()
    if not finite or has_fractions(cells.head(32)) or has_fractions(cells):
        return TypedColumn(cells, "number", notes=notes)
    return TypedColumn(cells if notes else cells.cast(pl.Int64), "integer", notes=notes)


def cast_numbers(
    context: InferenceContext, cells: pl.Series, sample: list[str]
) -> TypedColumn | None:
    own_mark = numbers.detect_decimal_mark(sample)
    is_ambiguous = own_mark == "either" and context.mark is None
    if context.missing_tokens.answers or (is_ambiguous and context.source.separator == ";"):
        return None
    floats = numbers.cast_plain(cells, context.mark, context.missing_tokens.__contains__)
    if floats is None:
        return None
    typed = infer_numeric(context, floats)
    mark = context.mark or ("point" if own_mark or typed.type == "number" else None)
    is_assumed = context.mark is None and own_mark != "point"
    return replace(typed, notation=describe_numbers(sample, mark, is_assumed=is_assumed))


def infer_numbers(
    context: InferenceContext, column: DistinctValues, name: str
) -> TypedColumn | None:
    counts = column.measured
    own_mark = numbers.detect_decimal_mark(counts)
    mark = context.options.decimal or (context.mark if own_mark == "either" else own_mark)
    effective_mark: DecimalMark = "comma" if mark == "comma" else "point"
    normalised = {cell: s for cell in counts if (s := normalise_number(cell, effective_mark))}
    exact = [text for text in normalised.values() if not numbers.is_censored(text)]
    if not exact or not column.is_mostly(normalised) or numbers.are_codes(counts):
        return None
    # Beside decimal points, a few values such as `1,3` are the answers to a multiple choice.
    listed = own_mark == "comma" and "point" in context.marks and len(counts) <= FEW_LEVELS
    if listed and context.options.decimal is None:
        return None
    notes = column.build_measure_warnings(normalised, "a number")
    if own_mark == "either" and mark is None:
        commas, separator = any("," in cell for cell in normalised), context.source.separator
        if separator == ";" or (commas and separator not in (",", None)):
            raise build_ambiguity_error(
                "decimal",
                f"The marks in the numbers of column '{name}' could set off decimals or "
                "thousands. Set `decimal` to `comma` or `point`.",
            )
        if commas:
            notes.append("has commas that were read as thousands. If not, set `decimal`.")
    is_assumed = mark is None and context.mark is None
    notation = describe_numbers(
        take_sample(normalised),
        effective_mark if own_mark else context.mark,
        is_assumed=is_assumed,
    )
    if len(exact) == len(counts):
        floats = {cell: float(text) for cell, text in normalised.items()}
        typed = infer_numeric(context, column.map_values(floats, pl.Float64))
        return TypedColumn(typed.cells, typed.type, notes=notes + typed.notes, notation=notation)
    is_integer = len(exact) == len(normalised) and are_integers(np.array(exact, dtype=float))
    cells = column.map_values({cell: normalised.get(cell, cell) for cell in counts}, pl.String)
    return TypedColumn(cells, "integer" if is_integer else "number", notes=notes, notation=notation)
