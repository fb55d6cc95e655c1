"""Gives the subjects of a cluster what they share. Its random numbers depend on no subject."""

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import BY_RULE, Batch
from kinfill.engine.features.feature_layout import restore_column, transform_column
from kinfill.engine.history.clusters import ClusterModel
from kinfill.engine.model.model import Model


def _read_codes(clusters: ClusterModel, values: Array) -> Array:
    """(row_count,) int64 cluster codes, -1 where the cluster is missing or was not trained on."""
    codes = values[:, clusters.column[0]]
    return np.where(codes < len(clusters.deviation), codes, -1).astype(np.int64)


def copy_cluster_constants(clusters: ClusterModel, batch: Batch, seed: int) -> None:
    """A cluster with no value takes another's: the median one for draw 0, else one at random."""
    codes = _read_codes(clusters, batch.values)
    for known, column in zip(clusters.values.T, clusters.constant.tolist(), strict=True):
        rows = np.flatnonzero(batch.impute_mask[:, column] & (codes >= 0))
        values, options = known[codes[rows]], np.sort(known[~np.isnan(known)])
        for draw in np.unique(batch.draw[rows[np.isnan(values)]]).tolist():
            chosen = np.random.default_rng([seed, draw, column]).choice(options, len(known))
            is_open = np.isnan(values) & (batch.draw[rows] == draw)
            values[is_open] = chosen[codes[rows[is_open]]] if draw else options[len(options) // 2]
        batch.values[rows, column], batch.donor[rows, column] = values, BY_RULE
        batch.impute_mask[rows, column] = False


def mask_unmeasured_cells(clusters: ClusterModel, values: Array) -> Array:
    """Shaped as `values`: the cells of numbers that the row's cluster never had."""
    mask = np.zeros(values.shape, bool)
    if len(clusters.column):
        codes = _read_codes(clusters, values)
        mask[:, : clusters.deviation.shape[1]] = clusters.deviation[codes] > 0
        mask[codes < 0] = False
    return mask


def shift_unmeasured_clusters(
    model: Model, values: Array, shift_mask: Array, draws: Array, seed: int
) -> None:
    """Add one random effect to all of a cluster's draws of a number that it never measured.

    `values` and `shift_mask` have a row for each of `draws`. A column with rules is left as drawn.
    """
    clusters, (layout, domain, _) = model.history.clusters, model.method.shared
    codes = _read_codes(clusters, values)
    for column in np.flatnonzero(clusters.deviation.any(axis=0)).tolist():
        if model.schema.ruled_mask[column]:
            continue
        deviations = clusters.deviation[codes, column] * (codes >= 0)
        rows = np.flatnonzero(shift_mask[:, column] & (deviations > 0) & (draws > 0))
        if not len(rows):
            continue
        rng = np.random.default_rng([seed, column])
        effects = rng.standard_normal((draws.max() + 1, len(clusters.deviation)))
        transformed = transform_column(layout.transforms, column, values[rows, column])
        z = (transformed - layout.centre[column]) / layout.scale[column]
        z += deviations[rows] * effects[draws[rows], codes[rows]]
        low = max(domain.floor[column], domain.low[column])
        high = min(domain.ceiling[column], domain.high[column])
        shifted, steps = restore_column(layout, column, z), domain.steps_per_unit[column]
        shifted = np.rint(shifted * steps) / steps if steps else shifted
        values[rows, column] = np.where(
            (low <= shifted) & (shifted <= high), shifted, values[rows, column]
        )
