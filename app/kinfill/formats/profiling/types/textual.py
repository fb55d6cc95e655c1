"""Infers categories and free text."""

import polars as pl

from kinfill.cells import TEXT_MISSING_TOKENS, is_code_like
from kinfill.formats.profiling.types.context import (
    InferenceContext,
    TypedColumn,
)
from kinfill.formats.raw_table import (
    build_ambiguity_error,
)
from kinfill.formats.values.distinct_values import DistinctValues
from kinfill.formats.values.levels import merge_level_variants
from kinfill.formats.values.patterns import is_value


def infer_levels(context: InferenceContext, column: DistinctValues, name: str) -> TypedColumn:
    code_notes = _keep_missing_tokens(context, column, name)
    counts = column.counts
    merged, notes = merge_level_variants(counts, context.options.letter_case)
    distinct = len(counts) - len(merged)
    repeats = 2 * distinct <= counts.total()
    is_category = repeats and distinct <= context.limits.max_levels
    if not is_category:
        merged, notes, distinct = (
            {},
            [_describe_level_limit(context)] if repeats else [],
            len(counts),
        )
    notes += code_notes * is_category + column.build_text_warnings()
    cells = column.map_values({cell: merged.get(cell, cell) for cell in counts}, pl.String)
    levels = sorted(counts.keys() - merged.keys()) if is_category else None
    return TypedColumn(cells, "category" if is_category else "text", levels, distinct, notes)


def to_free_text(context: InferenceContext, cells: pl.Series) -> TypedColumn:
    cells = cells.str.strip_chars()
    missing_mask = cells.is_in(list(TEXT_MISSING_TOKENS))
    if context.missing_tokens.stated:
        missing_mask |= cells.str.to_lowercase().is_in(list(context.missing_tokens.stated))
    cells = cells.set(missing_mask & ~cells.is_in(list(context.missing_tokens.answers)), None)
    distinct = cells.drop_nulls().n_unique()
    notes = [_describe_level_limit(context)] if 2 * distinct <= cells.count() else []
    return TypedColumn(cells, "text", distinct=distinct, notes=notes)


def _keep_missing_tokens(context: InferenceContext, column: DistinctValues, name: str) -> list[str]:
    """Keep the missing tokens that are values in this text column, and return warnings."""
    column.keep_missing_tokens(
        [w for w in column.missing_counts if not context.missing_tokens.is_missing_text(w)]
    )
    unstated = sorted(
        w for w in column.missing_counts if w.casefold() not in context.missing_tokens.stated
    )
    codes = [word for word in unstated if is_code_like(word, column.counts)]
    for word in codes:
        if not column.has_empty_cells and _is_missing_in_typed_column(context, word):
            raise build_ambiguity_error(
                "missing",
                f"`{word}` could be a gap or a code in column '{name}', which holds similar "
                "codes. List it in `missing` if it is a gap, or in `answers` if it is a code.",
            )
    column.keep_missing_tokens(codes)
    return [
        f"has `{word}` among similar codes, so it was read as a code. If it is a gap, list it "
        "in `missing`."
        for word in codes
    ]


def _is_missing_in_typed_column(context: InferenceContext, word: str) -> bool:
    """Whether some column of numbers or dates has `word`, where it can only mean missing."""
    return any(
        any(map(is_value, sample))
        and all(is_value(cell) or cell in context.missing_tokens for cell in sample)
        and (context.source.frame.get_column(name).alias("") == word).any()
        for name, sample in context.samples.items()
    )


def _describe_level_limit(context: InferenceContext) -> str:
    return (
        f"has more than {context.limits.max_levels:,} levels (the limit max_levels), so it is "
        "text: it is passed through and not filled."
    )
