"""A number's point estimate on its original scale, from its prediction as a feature."""

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import NEXT, NEXT_PROXIMITY, PREVIOUS, PREVIOUS_PROXIMITY, SMOOTHED
from kinfill.engine.core.jit import compile_kernel
from kinfill.engine.features.domain import ValueDomain, clip_to_range, compute_original_mean
from kinfill.engine.features.feature_layout import FeatureLayout, restore_number

# A row of `Heads.calibration`: the error's standard deviation over its predicted scale; the
# intercept and the slope of a correction to the mean; and how far a series moves from that mean.
DEVIATION_RATIO, INTERCEPT, SLOPE, MEDIAN_WEIGHT, NEIGHBOUR_WEIGHT = range(5)


@compile_kernel
def estimate_number(
    layout: FeatureLayout,
    domain: ValueDomain,
    column: int,
    calibration: Array,
    z: float,
    scale: float,
    history: Array,
) -> float:
    """`z` is the predicted feature and `scale` that of its error. `history` is the cell's."""
    mean = compute_original_mean(layout, domain, column, z, calibration[DEVIATION_RATIO] * scale)
    estimate = calibration[INTERCEPT] + calibration[SLOPE] * mean
    if not calibration[MEDIAN_WEIGHT] or history[PREVIOUS_PROXIMITY] + history[NEXT_PROXIMITY] == 0:
        return float(estimate)
    # A subject's values mostly stay close and sometimes jump, so their mean is seldom the nearest
    # guess. The estimate moves towards the median, and to each adjacent value within its error.
    estimate += calibration[MEDIAN_WEIGHT] * (
        _restore_in_range(layout, domain, column, z) - estimate
    )
    width = _restore_in_range(layout, domain, column, z + scale / 2)
    width -= _restore_in_range(layout, domain, column, z - scale / 2)
    shift = 0.0
    for offset, proximity in ((PREVIOUS, PREVIOUS_PROXIMITY), (NEXT, NEXT_PROXIMITY)):
        if history[proximity] > 0 and width > 0:
            adjacent = np.float64(history[SMOOTHED] + history[offset])
            distance = _restore_in_range(layout, domain, column, adjacent) - estimate
            shift += distance / (1 + (distance / width) ** 2)
    return float(estimate + calibration[NEIGHBOUR_WEIGHT] * shift)


@compile_kernel
def _restore_in_range(layout: FeatureLayout, domain: ValueDomain, column: int, z: float) -> float:
    return clip_to_range(domain, column, restore_number(layout, column, z))
