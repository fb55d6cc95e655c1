"""Fills the columns that restrict their predictors last, each with the other columns hidden."""

from collections.abc import Callable

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import NO_DONOR, Batch
from kinfill.engine.imputation.rule_loop import Filled
from kinfill.engine.schema.restrictions import Restriction


def fill_restricted(
    restrictions: list[Restriction],
    batch: Batch,
    fill_batch: Callable[[Batch, Array | None], Filled],
) -> Filled:
    """`fill_batch` also takes the columns to hide in the other rows of a subject or cluster."""
    is_deferred = np.any([restriction.filled_mask for restriction in restrictions], axis=0)
    values, source, violated_rule = fill_batch(
        batch._replace(impute_mask=batch.impute_mask & ~is_deferred), None
    )
    for filled_mask, hidden_mask in restrictions:
        if not (impute_mask := batch.impute_mask & filled_mask).any():
            continue
        donor = np.where(filled_mask | hidden_mask, np.int32(NO_DONOR), source)
        visible = np.where(hidden_mask, np.nan, values)
        part = fill_batch(
            batch._replace(values=visible, impute_mask=impute_mask, donor=donor), hidden_mask
        )
        np.copyto(values, part.values, where=impute_mask)
        np.copyto(source, part.source, where=impute_mask)
        if part.violated_rule is not None:
            earlier = -1 if violated_rule is None else violated_rule
            violated_rule = np.maximum(earlier, part.violated_rule)
    return Filled(values, source, violated_rule)
