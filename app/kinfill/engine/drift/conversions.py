"""Finds the change of unit that best turns a column's training values into the input's."""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.magnitudes import BIN_COUNT, BINS_PER_DECADE, MagnitudeReference

# Besides powers of ten: pounds in a kilogram, centimetres in an inch, mmHg in a kPa, months and
# days in a year, and the molar factors of bilirubin, glucose, cholesterol, urate and creatinine.
COMMON_FACTORS = (2.205, 2.54, 7.5, 12, 365.25, 17.1, 18, 38.67, 59.48, 88.4)
# Of the input that may have changed unit.
SHARES = (1.0, 0.9, 0.75, 0.5, 0.3, 0.15)
# In log-likelihood: what a share below 1 must gain, for at most `MAX_FIT_SIZE` values.
PARTIAL_PENALTY, MAX_FIT_SIZE = 8.0, 100
# The probability of a value anywhere on the axis, so that a typo does not decide the fit.
CONTAMINATION = 0.01
# Above this mean, a column is no temperature in Celsius: 70 kg is 154 lb, and 70 °C is 158 °F.
MAX_CELSIUS = 42.0
_BIN_WIDTH = 1 / BINS_PER_DECADE


class Conversion(NamedTuple):
    share: float  # of the input's values, which are in the other unit
    sample_size: float  # of those values
    log_factor: float  # decimal, as are the next two
    standard_error: float
    training_deviation: float
    spread_ratio: float  # of the larger spread of logarithms to the smaller: 1 for a mere unit
    temperature_scales: tuple[str, str] | None  # the input's and training's

    @property
    def size(self) -> float:
        """The factor or its inverse, whichever is above 1."""
        return 10 ** abs(self.log_factor)


def fit_conversion(reference: MagnitudeReference, counts: Array, sample_size: float) -> Conversion:
    """`counts` is the input's histogram of magnitudes, and is not empty."""
    logs = reference.logs
    deviation = _compute_spread(logs, reference.counts)
    weights = _weigh_converted_values(reference, deviation, counts, sample_size)
    share, spread = weights.sum() / counts.sum(), _compute_spread(logs, weights)
    variance = deviation**2 * (1 / (share * sample_size) + 1 / reference.person_count)
    return Conversion(
        share=share,
        sample_size=share * sample_size,
        log_factor=np.average(logs, weights=weights) - reference.mean_log,
        standard_error=math.sqrt(variance),
        training_deviation=deviation,
        spread_ratio=max(spread / deviation, deviation / spread),
        temperature_scales=_match_temperatures(reference, weights, share * sample_size),
    )


def round_factor(conversion: Conversion) -> float:
    """A common factor, if the estimate singles one out. Otherwise two significant digits."""
    size = abs(conversion.log_factor)
    candidates = np.array([*COMMON_FACTORS, 10.0 ** max(1, round(size))])
    errors = np.abs(np.log10(candidates) - size)
    close_count = np.count_nonzero(errors <= 2 * conversion.standard_error + _BIN_WIDTH / 2)
    if close_count == 1 or errors.min() <= _BIN_WIDTH / 2:
        factor = float(candidates[errors.argmin()])
        return factor if conversion.log_factor > 0 else float(f"{1 / factor:.4g}")
    return float(f"{10**conversion.log_factor:.2g}")


def _compute_spread(logs: Array, weights: Array) -> float:
    """A standard deviation from the mean absolute one, and at least the bins' own."""
    deviations = np.abs(logs - np.average(logs, weights=weights))
    return math.hypot(1.25 * np.average(deviations, weights=weights), _BIN_WIDTH / 2)


def _weigh_converted_values(
    reference: MagnitudeReference, deviation: float, counts: Array, sample_size: float
) -> Array:
    """The part of `counts` that is in the other unit, by the likeliest mixture of two units."""
    from scipy.ndimage import gaussian_filter1d

    bandwidth = max(1.0, deviation * BINS_PER_DECADE * reference.person_count**-0.2)
    density = gaussian_filter1d(reference.counts / reference.counts.sum(), bandwidth)
    bins, shifts = np.flatnonzero(counts), np.arange(BIN_COUNT) - BIN_COUNT // 2
    shifted = np.pad(density, BIN_COUNT)[BIN_COUNT + bins - shifts[:, None]]
    shares = np.array(SHARES)[:, None, None]
    mixtures = shares * shifted + (1 - shares) * density[bins] + CONTAMINATION / BIN_COUNT
    scores = np.log(mixtures) @ counts[bins] * min(sample_size, MAX_FIT_SIZE) / counts.sum()
    scores[1:] -= PARTIAL_PENALTY
    share, shift = np.unravel_index(scores.argmax(), scores.shape)
    weights = counts.astype(float)
    if SHARES[share] < 1:
        weights[bins] *= SHARES[share] * shifted[shift] / mixtures[share, shift]
    return weights


def _match_temperatures(
    reference: MagnitudeReference, weights: Array, sample_size: float
) -> tuple[str, str] | None:
    """Fahrenheit and Celsius differ by an offset too, so they are compared on a linear axis."""
    values = 10**reference.logs
    moments = [
        (mean := np.average(values, weights=w), np.average(np.abs(values - mean), weights=w))
        for w in (weights, reference.counts)
    ]
    (celsius, celsius_spread), (fahrenheit, fahrenheit_spread) = sorted(moments)
    resolution = celsius * (10 ** (_BIN_WIDTH / 2) - 1)
    tolerance = celsius_spread * (0.25 + 3 / math.sqrt(sample_size)) + 1.5 * resolution
    is_match = (
        5 < celsius <= MAX_CELSIUS
        and abs((fahrenheit - 32) / 1.8 - celsius) <= tolerance
        and abs(fahrenheit_spread / 1.8 - celsius_spread) <= 0.25 * celsius_spread + resolution
    )
    if not is_match:
        return None
    return ("Fahrenheit", "Celsius") if moments[0] > moments[1] else ("Celsius", "Fahrenheit")
