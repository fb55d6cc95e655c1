"""The predictive distribution of missing cells, which `explain` shows and the report scores."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import BY_RULE, new_trace
from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.policy import Encoded
from kinfill.engine.imputation.filling import fill_encoded
from kinfill.engine.imputation.groups.cluster_draws import mask_unmeasured_cells
from kinfill.engine.imputation.rule_loop import Filled
from kinfill.engine.matching.intervals import Pools, read_pools
from kinfill.engine.model.model import Model


class Predictions(NamedTuple):
    """For each chosen cell, in row-major order. All of it rests on the observed cells alone."""

    estimates: Array  # (cell_count,) float64: the result of the mode `best`
    drawn_pools: Pools  # the values that the method draws from
    pools: Pools  # the values that the truth may have, for intervals and probabilities


def predict_cells(
    model: Model, encoded: Encoded, cell_mask: Array, options: FillOptions, redraw_count: int
) -> Predictions:
    """`cell_mask` is a subset of `encoded.impute_mask`. A pool with no weight means no value.

    Where the method's pool does not describe a cell, `redraw_count` draws of its row replace it.
    """
    best, drawn_pools = _trace_estimates(model, encoded, cell_mask, options, redraw_count)
    pools, method = drawn_pools, model.method.interval_method
    if method is not model.method:
        model = model.replace_method(method)
        _, pools = _trace_estimates(model, encoded, cell_mask, options, redraw_count)
    (rows, columns), estimates = cell_mask.nonzero(), best.values[cell_mask]

    is_unpooled = (best.source[cell_mask] == BY_RULE) | ~pools.weights.any(axis=1)
    # A rule's cell is certain unless another imputed cell, of its row or its subject, feeds it.
    is_certain = (encoded.impute_mask.sum(axis=1)[rows] == 1) & (encoded.positions is None)
    is_narrowed = model.schema.narrowed_mask[columns]
    is_redrawn = (is_unpooled & ~is_certain) | is_narrowed
    is_redrawn |= mask_unmeasured_cells(model.history.clusters, encoded.values)[cell_mask]
    if not method.pools_reflect_missing_predictors:
        is_redrawn |= np.isnan(encoded.values).sum(axis=1)[rows] > 1
    draws = np.full((len(rows), redraw_count), np.nan)
    draws[:, 0] = estimates
    if is_redrawn.any():
        is_needed = np.isin(np.arange(len(cell_mask)), rows[is_redrawn])
        needed = encoded._replace(impute_mask=encoded.impute_mask & is_needed[:, None])
        values = fill_encoded(
            model, needed, options._replace(mode="draw", draws=redraw_count)
        ).values
        by_cell = values.reshape(len(cell_mask), redraw_count, -1).transpose(0, 2, 1)[cell_mask]
        draws[is_redrawn] = by_cell[is_redrawn]
    return Predictions(
        estimates,
        drawn_pools.replace_cells(is_unpooled | is_narrowed, draws),
        pools.replace_cells(is_unpooled | is_redrawn, draws),
    )


def _trace_estimates(
    model: Model, encoded: Encoded, cell_mask: Array, options: FillOptions, min_capacity: int
) -> tuple[Filled, Pools]:
    trace = new_trace(cell_mask, max(model.method.pool_capacity, min_capacity))
    best = fill_encoded(model, encoded, options._replace(mode="best", draws=1), trace)
    return best, read_pools(trace.pools, trace.searches["count"])
