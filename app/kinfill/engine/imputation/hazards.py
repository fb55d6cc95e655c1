"""Makes each cumulative hazard a predictor of the other columns (White and Royston 2009).

The hazards are the last context columns, so they are never filled, donated or returned.
"""

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import Batch
from kinfill.engine.core.context import HISTORY_FEATURE_COUNT
from kinfill.engine.model.model import Model
from kinfill.engine.schema.schema import Schema


def reserve_hazard_columns(model: Model, context: Array) -> Array:
    """Lays out `compute_contexts`' result, which counts each hazard as a target with no history."""
    count, start = len(model.schema.hazard_curves), model.history.context_count
    return np.insert(context[:, : -count * HISTORY_FEATURE_COUNT], [start] * count, 0.0, axis=1)


def write_hazards(model: Model, batch: Batch) -> Batch:
    """`batch` with the hazards of its own values, so that a hidden time stays hidden."""
    schema, start = model.schema, model.history.context_count
    stop = start + len(schema.hazard_curves)
    if batch.context.shape[1]:
        context = batch.context.copy()
    else:
        width = stop + len(schema.modelled) * HISTORY_FEATURE_COUNT
        context = np.zeros((len(batch.values), width), np.float32)
    context[:, start:stop] = compute_hazard_scores(schema, batch.values)
    return batch._replace(context=context)


def compute_hazard_scores(schema: Schema, values: Array) -> Array:
    """(row_count, hazard_count) float32 standardised hazards, NaN where the time is missing."""
    scores = np.empty((len(values), len(schema.hazard_curves)), np.float32)
    for index, (column, curve) in enumerate(schema.hazard_curves.items()):
        scores[:, index] = np.interp(values[:, column], *curve)
    return scores
