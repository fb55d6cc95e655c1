"""Calibrates a number's point estimate on its original scale."""

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.jit import compile_entry
from kinfill.engine.features.domain import ValueDomain
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.features.power_transform import RAW_POWER
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.stacking import StackedFit
from kinfill.engine.predictors.estimates import (
    DEVIATION_RATIO,
    INTERCEPT,
    MEDIAN_WEIGHT,
    NEIGHBOUR_WEIGHT,
    SLOPE,
    estimate_number,
)
from kinfill.engine.sampling.sample import TrainingSample

# The standard deviation of a normal error, over its mean absolute value.
NORMAL_SCALE_RATIO = 1.25
SLOPE_PRIOR_SD = 0.15
SERIES_MEDIAN_WEIGHT = 0.75
NEIGHBOUR_WEIGHTS = np.linspace(0, 0.8, 9)


def fit_calibration(
    sample: TrainingSample, column: int, cells: OutOfFoldPredictions, stacked: StackedFit
) -> Array:
    """One row of `Heads.calibration`."""
    layout, domain, _ = sample.shared
    calibration, truth = stacked.head.calibration.copy(), sample.values[cells.row, column]

    def estimate_cells() -> Array:
        z, scale = stacked.prediction[:, 0].copy(), np.exp(stacked.log_scale)
        return _estimate_cells(layout, domain, column, calibration, z, scale, cells.features)

    if layout.transforms.power[column] != RAW_POWER:
        calibration[DEVIATION_RATIO] = NORMAL_SCALE_RATIO
        calibration[[INTERCEPT, SLOPE]] = _fit_correction(estimate_cells(), truth, cells.weight)
    if sample.has_series[column] and not layout.nominal[column]:
        calibration[MEDIAN_WEIGHT] = SERIES_MEDIAN_WEIGHT
        errors = estimate_cells() - truth
        calibration[NEIGHBOUR_WEIGHT] = 1.0
        shifts = estimate_cells() - truth - errors
        losses = np.abs(errors + NEIGHBOUR_WEIGHTS[:, None] * shifts) @ cells.weight
        calibration[NEIGHBOUR_WEIGHT] = NEIGHBOUR_WEIGHTS[losses.argmin()]
    return calibration


def _fit_correction(means: Array, truth: Array, weight: Array) -> tuple[float, float]:
    """The errors are not quite normal, so a line corrects the mean: its intercept and slope."""
    centred, errors = means - np.average(means, weights=weight), truth - means
    mean_error = np.average(errors, weights=weight)
    # A robust variance, so that a few large values cannot set the slope.
    information, scores = weight @ centred**2 + 1e-300, weight * centred * (errors - mean_error)
    variance = 2 * (scores @ scores) / information**2
    correction = scores.sum() / information * SLOPE_PRIOR_SD**2 / (SLOPE_PRIOR_SD**2 + variance)
    return mean_error - correction * np.average(means, weights=weight), 1 + correction


@compile_entry
def _estimate_cells(
    layout: FeatureLayout,
    domain: ValueDomain,
    column: int,
    calibration: Array,
    z: Array,
    scale: Array,
    features: Array,
) -> Array:
    estimates = np.empty(len(z))
    for row in range(len(z)):
        history = features[row][len(layout.level) :]
        estimates[row] = estimate_number(
            layout, domain, column, calibration, z[row], scale[row], history
        )
    return estimates
