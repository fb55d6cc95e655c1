"""Where a column's trees look for splits, and how hard."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import CELL_FEATURE_COUNT
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.glm import select_top_features
from kinfill.engine.fitting.history_terms import count_cell_features
from kinfill.engine.sampling.sample import TrainingSample

OWN_SPLIT_WEIGHT = 0.05
LOCAL_SPLIT_WEIGHT = 25.0
CELL_SPLIT_WEIGHT = 0.27
LOCAL_FEATURES = 24
SCORED_CELLS = 2000
# A column is far from linear past either of these.
NETWORK_ERROR_RATIO = 0.8
LOCAL_STRUCTURE = 0.05
MIN_SPLIT, GREEDY_MIN_SPLIT = 10, 3
MIN_TRIES, MAX_TRIES, SERIES_TRIES, GREEDY_TRIES = 3, 12, 30, 40
TRIED_FRACTION = 0.7  # of the effective number of features


class SplitSearch(NamedTuple):
    split_weights: Array  # (feature_count,) relative probabilities of being tried at a split
    try_count: int  # of random cuts at a split
    min_split: int  # the fewest rows that are split


def plan_search(
    sample: TrainingSample, cells: OutOfFoldPredictions, column: int, relevance: Array
) -> SplitSearch:
    """Every feature is tried, the relevant ones most. Noise is best met by few tries at random."""
    layout, own = sample.layout, sample.layout.get_feature_slice(column)
    evenly = (relevance > 0) / np.sqrt(
        np.maximum(np.diff(layout.start)[layout.feature_columns] - 1, 1)
    )
    local = _measure_local_structure(sample, cells, relevance)
    split_weights = relevance / (relevance.sum() or 1.0) + evenly / (evenly.sum() or 1.0)
    split_weights += LOCAL_SPLIT_WEIGHT * local
    split_weights[own] = OWN_SPLIT_WEIGHT / (own.stop - own.start)  # the network's prediction
    is_used = np.arange(CELL_FEATURE_COUNT) < count_cell_features(sample, column)
    split_weights = np.append(split_weights, CELL_SPLIT_WEIGHT * is_used)
    network, linear = (
        ((point_estimate - cells.target) ** 2)[cells.round == 0].sum()
        for point_estimate in (cells.features[:, own], cells.linear)
    )
    if network < NETWORK_ERROR_RATIO * linear or local.max() > LOCAL_STRUCTURE:
        return SplitSearch(split_weights, GREEDY_TRIES, GREEDY_MIN_SPLIT)
    try_count = TRIED_FRACTION / np.sum((split_weights / split_weights.sum()) ** 2)
    try_count = SERIES_TRIES if is_used.any() else np.clip(try_count, MIN_TRIES, MAX_TRIES)
    return SplitSearch(split_weights, int(try_count), MIN_SPLIT)


def _measure_local_structure(
    sample: TrainingSample, cells: OutOfFoldPredictions, relevance: Array
) -> Array:
    """Per feature, the significant autocorrelation of the linear residuals in its order.

    This finds what no smooth model does, such as a measurement that a whole batch or site shares.
    """
    layout, first = sample.layout, np.flatnonzero(cells.round == 0)[:SCORED_CELLS]
    errors, rows = (cells.target - cells.linear)[first, :8], cells.row[first]
    errors = np.tanh(errors / (errors.std() + 1e-9))  # so that outliers do not decide it
    errors -= errors.mean(axis=0)
    found = np.zeros(len(relevance))
    for feature_index in select_top_features(
        relevance * ~layout.nominal[layout.feature_columns], LOCAL_FEATURES
    ):
        seen = np.flatnonzero(~sample.missing_mask[rows, layout.feature_columns[feature_index]])
        ordered = errors[
            seen[np.argsort(sample.features[rows[seen], feature_index], kind="stable")]
        ]
        autocorrelation = np.vdot(ordered[1:], ordered[:-1]) / (np.vdot(ordered, ordered) + 1e-9)
        found[feature_index] = max(autocorrelation - 3 / np.sqrt(len(seen) + 1), 0.0)
    return found
