"""Chooses each number's transform by the leave-one-out log score of a small regression.

The score includes the transform's Jacobian, so it is a proper score on the original scale. Each
predictor is offered both raw and transformed, so a sum stays raw and a product takes logarithms.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.features.domain import mask_boundary_spikes
from kinfill.engine.features.power_transform import RAW_POWER, PowerTransforms

MAX_ROWS = 2000
MIN_ROW_COUNT = 20
MIN_DISTINCT_COUNT = 8
MIN_SKEWNESS = 0.4
POWERS = (0.5, 0.25, 0.0)
MAX_PREDICTORS = 6
SCREENED_FEATURES = 40
# In nats: per row, and in total. Below these the raw scale, whose mean needs no correction, stays.
MIN_MEAN_GAIN, MIN_TOTAL_GAIN = 0.03, 4.0
MAX_SPIKE_FRACTION = 0.5


class _Transform(NamedTuple):
    power: float = RAW_POWER
    origin: float = 0.0
    direction: float = 1.0

    def transform_values(self, values: Array) -> tuple[Array, Array]:
        """The transformed values, and the logarithm of the derivative at each."""
        if self.power == RAW_POWER:
            return values, np.zeros(len(values))
        log_distance = np.log(self.direction * (values - self.origin))
        if self.power == 0:
            return log_distance, -log_distance
        return np.exp(self.power * log_distance) / self.power, (self.power - 1) * log_distance


def select_transforms(values: Array, is_numeric: Array, is_nominal: Array) -> PowerTransforms:
    """`values` is (row_count, column_count) float64, shuffled. The masks are (column_count,)."""
    candidates = {
        column: found
        for column in np.flatnonzero(is_numeric).tolist()
        if (found := list(_list_candidates(values[~np.isnan(values[:, column]), column])))
    }
    chosen = [_Transform()] * values.shape[1]
    if candidates:
        features, feature_columns = _build_features(values, candidates, is_nominal)
        for column, transforms in candidates.items():
            rows = np.flatnonzero(~np.isnan(values[:, column]))[:MAX_ROWS]
            predictors = features[rows].compress(feature_columns != column, axis=1)
            chosen[column] = _select_transform(values[rows, column], predictors, transforms)
    return build_struct(
        PowerTransforms, **dict(zip(_Transform._fields, np.array(chosen).T, strict=True))
    )


def _list_candidates(observed: Array) -> Iterator[_Transform]:
    distinct, counts = np.unique(observed, return_counts=True)
    if len(observed) < MIN_ROW_COUNT or len(distinct) < MIN_DISTINCT_COUNT:
        return
    centred = (observed - observed.mean()) / np.ptp(observed)
    skewness = np.mean(centred**3) / np.mean(centred**2) ** 1.5
    if not abs(skewness) > MIN_SKEWNESS or counts.max() > MAX_SPIKE_FRACTION * len(observed):
        return
    direction = float(np.sign(skewness))
    oriented = direction * observed
    edge = oriented.min()
    distances = oriented[oriented > edge] - edge
    offsets = {float(np.quantile(distances, 0.05)), float(np.median(distances))}
    if direction > 0 and edge > 0:  # zero is the natural origin, unless it is far from the data
        offsets = {edge} | {offset for offset in offsets if offset < edge / 2}
    for offset in sorted(offsets):
        for power in POWERS:
            yield _Transform(power, direction * (edge - offset), direction)


def _build_features(
    values: Array, candidates: dict[int, list[_Transform]], is_nominal: Array
) -> tuple[Array, Array]:
    """(row_count, feature_count) float32 predictors, NaN where missing, and their columns."""
    features, columns = [], []
    for column, cells in enumerate(values.T):
        variants = [cells]
        if is_nominal[column]:
            levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            common = levels[np.argsort(-counts)[: min(len(levels) - 1, 3)]]
            variants = [np.where(np.isnan(cells), np.nan, cells == level) for level in common]
        elif column in candidates:
            variants.append(candidates[column][-1].transform_values(cells)[0])
        features += [(x - np.nanmean(x)) / (np.nanstd(x) or 1.0) for x in variants]
        columns += [column] * len(variants)
    return np.stack(features, axis=1, dtype=np.float32), np.array(columns)


def _select_transform(target: Array, predictors: Array, candidates: list[_Transform]) -> _Transform:
    # A spike at either end, such as a true zero, has no density to score.
    kept = ~mask_boundary_spikes(target)
    target, predictors = target[kept], predictors[kept]
    if len(np.unique(target)) < MIN_DISTINCT_COUNT - 2:
        return _Transform()
    transforms = [_Transform(), *candidates]
    responses, log_slopes = map(
        np.column_stack, zip(*(t.transform_values(target) for t in transforms), strict=True)
    )
    responses = responses - responses.mean(axis=0)
    features = np.where(np.isnan(predictors), np.float32(0), predictors)
    selected = sorted(
        {index for k in (0, -1) for index in _select_predictors(features, responses[:, k])}
    )
    is_complete = ~np.isnan(predictors[:, selected]).any(axis=1)
    rows = is_complete if is_complete.sum() >= max(50, 5 * len(selected)) else slice(None)
    design = np.nan_to_num(predictors[:, selected].astype(float))[rows]
    basis = np.linalg.qr(np.column_stack([np.ones(len(design)), design]))[0]
    leverage = np.minimum((basis**2).sum(axis=1, keepdims=True), 0.9)
    residuals = (responses[rows] - basis @ (basis.T @ responses[rows])) / (1 - leverage)
    # Laplace errors: the score of a few large ones does not decide the choice.
    errors = np.abs(residuals).mean(axis=0) + 1e-6 * responses.std(axis=0)
    scores = log_slopes[rows].mean(axis=0) - np.log(errors)
    best = int(scores.argmax())
    is_clear = scores[best] - scores[0] > max(MIN_MEAN_GAIN, MIN_TOTAL_GAIN / len(design))
    return transforms[best if is_clear else 0]


def _select_predictors(features: Array, response: Array) -> list[int]:
    """Forward selection. A missing predictor is at its mean, zero."""
    screened = np.argsort(-np.abs(response.astype(np.float32) @ features))[:SCREENED_FEATURES]
    features, residual, selected = features[:, screened].astype(float), response, []
    for _ in range(min(MAX_PREDICTORS, len(screened), len(response) // 20)):
        gains = (residual @ features) ** 2 / ((features**2).sum(axis=0) + 1e-6)
        best = int(gains.argmax())
        if gains[best] <= 8 * np.mean(residual**2):
            break
        selected.append(int(screened[best]))
        unit = features[:, best] / np.linalg.norm(features[:, best])
        residual, features = (
            residual - unit * (unit @ residual),
            features - np.outer(unit, unit @ features),
        )
    return selected
