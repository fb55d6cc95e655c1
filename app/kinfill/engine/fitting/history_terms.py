"""The regression terms, and the bootstrap, of a model whose rows belong to subjects or clusters."""

from itertools import product

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import (
    CELL_FEATURE_COUNT,
    HISTORY_FEATURE_COUNT,
    INNOVATION,
    IS_LAST,
    LEVEL_SENSITIVITY,
    LOG_DEVIATION,
    NO_PARTNER,
    PREVIOUS,
    SLOPE_SENSITIVITY,
    SMOOTHED,
)
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.glm import select_top_features
from kinfill.engine.predictors.heads import ONE
from kinfill.engine.sampling.sample import TrainingSample
from kinfill.spec import MAX_DRAWS

MAX_COVARIATES = 4
HISTORY_RIDGE = 1.0
# These terms are small, and carry a treatment's effect past dropout, which a ridge would shrink.
SENSITIVITY_RIDGE = 0.02


def count_cell_features(sample: TrainingSample, column: int) -> int:
    """The number of the cell's own features that `column` uses. They come first."""
    partner_count = np.count_nonzero(sample.partners[column] != NO_PARTNER)
    return int(sample.has_series[column]) * (HISTORY_FEATURE_COUNT + 2 * int(partner_count))


def build_history_terms(sample: TrainingSample, column: int, relevance: Array) -> Array:
    """(term_count, 2): the cell's own features, a last row's weights for them, and the effects
    of the covariates that are constant within a sequence. Empty if `column` has no series.
    """
    if not sample.has_series[column]:
        return np.empty((0, 2), int)
    is_constant = np.isin(sample.layout.feature_columns, np.flatnonzero(~sample.has_series))
    index = len(sample.layout.level) + np.arange(count_cell_features(sample, column))
    sensitivities = ONE, index[LEVEL_SENSITIVITY], index[SLOPE_SENSITIVITY]
    return np.array(
        [
            *((feature, ONE) for feature in index),
            (index[LOG_DEVIATION], index[INNOVATION]),
            *((index[IS_LAST], index[k]) for k in (SMOOTHED, PREVIOUS, INNOVATION)),
            *product(select_top_features(relevance * is_constant, MAX_COVARIATES), sensitivities),
        ]
    )


def list_ridges(cells: OutOfFoldPredictions, term: Array, ridge: Array | float) -> Array:
    """(term_count,): `ridge`, but for the terms that have a sensitivity."""
    first = cells.features.shape[1] - CELL_FEATURE_COUNT
    has_sensitivity = np.isin(term - first, [LEVEL_SENSITIVITY, SLOPE_SENSITIVITY]).any(axis=1)
    return np.where(has_sensitivity, SENSITIVITY_RIDGE, ridge)


def draw_multipliers(sample: TrainingSample, rng: np.random.Generator) -> Array:
    """(row_count, MAX_DRAWS) float32 standard normal weights, equal for the rows of one unit."""
    units = sample.shared.donors.unit
    return np.asarray(rng.standard_normal((units.max() + 1, MAX_DRAWS), np.float32)[units])
