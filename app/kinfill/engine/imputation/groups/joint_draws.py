"""Fills the rows of subjects or clusters, each given its sequence's other rows and earlier draws.

The rows are filled in waves: every sequence's first incomplete row, then every second, and so on.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import Batch, Trace
from kinfill.engine.encoding.policy import Encoded
from kinfill.engine.history.sequences import sort_sequences
from kinfill.engine.history.smoother import (
    compute_contexts,
    start_forward_pass,
    summarise_later_rows,
)
from kinfill.engine.imputation.hazards import reserve_hazard_columns
from kinfill.engine.imputation.rule_loop import Filled
from kinfill.engine.imputation.sequence_cells import (
    broadcast_values,
    copy_constants,
    find_incomplete_rows,
)
from kinfill.engine.model.model import Model


def fill_sequences(
    model: Model,
    encoded: Encoded,
    batch: Batch,
    trace: Trace,
    fill_batch: Callable[[Batch, Trace], Filled],
    hidden_mask: Array | None = None,
) -> Filled:
    """`batch` has a row for each draw of each of `encoded`'s rows, and is filled in place.

    The columns at `hidden_mask` inform no other row.
    """
    history, (layout, domain, _) = model.history, model.method.shared
    is_causal, draw_count = model.spec.direction == "past", len(batch.key) // len(encoded.values)
    assert encoded.positions is not None
    ties = encoded.content + encoded.occurrences.astype(np.uint64)
    order, sequences = sort_sequences(encoded.positions, ties, is_causal)
    values, impute_mask = (
        encoded.values.take(order, 0),
        batch.impute_mask.take(order * draw_count, 0),
    )
    rows, leaders, has_open_constants = find_incomplete_rows(
        impute_mask, sequences.first, history.constant
    )
    violated_rule = None if model.schema.rules is None else np.full(len(batch.key), -1)
    if not len(rows):
        return Filled(batch.values, batch.donor, violated_rule)

    def expand_draws(indices: Array) -> Array:
        if draw_count == 1:
            return indices
        return np.asarray(indices[:, None] * draw_count + np.arange(draw_count)).ravel()

    if batch.excluded.shape[1]:
        own = batch.excluded[order * draw_count]
        merged = broadcast_values(values, sequences.first, is_causal)
        excluded = model.disclosure.find_sequence_exclusions(
            values, own, merged, sequences.first, is_causal
        )
        batch = batch._replace(excluded=excluded[np.argsort(order)].repeat(draw_count, 0))
    if hidden_mask is not None:
        values[:, hidden_mask] = np.nan
    later = summarise_later_rows(history, layout, sequences, values, rows, is_causal)
    forward, evidence = (
        start_forward_pass(history, sequences, draw_count),
        values.repeat(draw_count, 0),
    )
    if has_open_constants:
        constants = broadcast_values(values.take(history.constant, 1), sequences.first, is_causal)
        copy_constants(
            batch, expand_draws(order), history.constant, constants.repeat(draw_count, 0)
        )
    is_draw = bool(batch.draw[0])
    waves = _list_waves(leaders, is_draw or has_open_constants, is_draw)
    for number, wave in enumerate(waves):
        sorted_rows = rows[wave]
        batch_rows = expand_draws(order[sorted_rows])
        if has_open_constants and number:  # each was drawn once, in its sequence's first row
            drawn = batch.values[expand_draws(order[rows[leaders[wave]]])]
            copy_constants(batch, batch_rows, history.constant, drawn.take(history.constant, 1))
        context = compute_contexts(
            history, layout, sequences, evidence, forward, sorted_rows, later[wave]
        )
        if model.schema.hazard_curves:
            context = reserve_hazard_columns(model, context)
        filled = fill_batch(
            batch.select_rows(batch_rows)._replace(context=context), trace.select_rows(batch_rows)
        )
        batch.values[batch_rows], batch.donor[batch_rows] = filled.values, filled.source
        if violated_rule is not None and filled.violated_rule is not None:
            violated_rule[batch_rows] = filled.violated_rule
        if is_draw and number + 1 < len(waves):
            shifts = (
                impute_mask[sorted_rows, : len(domain.delta)].repeat(draw_count, 0) * domain.delta
            )
            evidence[expand_draws(sorted_rows), : len(domain.delta)] = (
                filled.values[:, : len(domain.delta)] - shifts
            )
    return Filled(batch.values, batch.donor, violated_rule)


def _list_waves(leaders: Array, separates_first: bool, separates_all: bool) -> list[Array | slice]:
    """`leaders` is (count,) int64: for each incomplete row, its sequence's first such row."""
    if not separates_first or len(leaders) == 1:
        return [slice(None)]
    ranks = np.arange(len(leaders)) - leaders
    ranks = ranks if separates_all else np.minimum(ranks, 1)
    order = np.argsort(ranks, kind="stable")
    return [order[start:stop] for start, stop in pairwise([0, *np.cumsum(np.bincount(ranks))])]
