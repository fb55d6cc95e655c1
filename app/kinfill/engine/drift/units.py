"""Tells another unit from another population, in a column of numbers.

A subgroup, however sick, stays within the values that training saw. So another unit needs both
more values beyond them than a subgroup would have, and a conversion that explains those.
"""

import math

from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.conversions import Conversion, fit_conversion, round_factor
from kinfill.engine.drift.counting import IMPOSSIBLE, MAGNITUDES, OBSERVED, OFF_GRID, ROWS, ZONES
from kinfill.engine.drift.evidence import Incompatibility, compute_p_value, compute_sample_size
from kinfill.engine.drift.magnitudes import TAIL_FRACTION, MagnitudeReference
from kinfill.engine.drift.reference import ColumnReference

MAX_P_VALUE = 1e-4
# The fractions of training's population that the input may be a sample of: if its other columns
# show that it is a subgroup; in general; and if a very large factor keeps the whole spread.
KNOWN_SUBGROUP, SMALL_SUBGROUP, LARGE_SUBGROUP = 0.025, 0.1, 0.3
MIN_OBSERVED_RATIO = 0.25
# Of the input: beyond training's extreme or impossible, and in or beyond its tail.
MIN_OUTSIDE_SHARE, MIN_TAIL_SHARE = 0.1, 0.2
# A value is remote if it is this many times training's maximum, or this far below its minimum.
REMOTE_RATIO = 3.0
# Training may have had this many gross outliers in 100 values, and the donors show none.
OUTLIERS_PER_HUNDRED = 3
# Populations can differ by less than `LARGE_FACTOR`, so a smaller one must keep the spread too.
MIN_FACTOR, LARGE_FACTOR, VERY_LARGE_FACTOR = 1.9, 4.0, 7.0
# A column that varies little shows a smaller factor, if that is this many standard deviations.
MIN_NARROW_FACTOR, MIN_NARROW_DEVIATIONS = 1.4, 3.5
MAX_SPREAD_RATIO, MAX_LOOSE_SPREAD_RATIO = 1.2, 3.0
MIN_SPREAD_SAMPLE_SIZE, MIN_DIVIDED_SAMPLE_SIZE = 25, 5


def find_unit_change(
    column: ColumnReference, counters: Array, is_subgroup: bool
) -> Incompatibility | None:
    """`is_subgroup` is whether the other columns show that the input is one."""
    # A column that few rows still have was measured in a subgroup.
    expected_count = (1 - column.missing_share) * counters[ROWS]
    is_subgroup = is_subgroup or counters[OBSERVED] < MIN_OBSERVED_RATIO * expected_count
    is_impossible = _exceeds_outliers(counters, counters[IMPOSSIBLE])
    if column.magnitudes and counters[ZONES].any():
        conversion = _find_conversion(column.magnitudes, counters, is_subgroup, is_impossible)
        if conversion:
            return _describe_conversion(conversion)
    if is_impossible:
        return Incompatibility(
            f"has impossible numbers in {counters[IMPOSSIBLE] / counters[OBSERVED]:.0%} of its "
            "values, which suggests another unit or a code for missing values"
        )
    return None


def _find_conversion(
    reference: MagnitudeReference, counters: Array, is_subgroup: bool, is_impossible: bool
) -> Conversion | None:
    zones, magnitudes = counters[ZONES], counters[MAGNITUDES]
    sample_size = compute_sample_size(counters, zones.sum())

    def exceeds_subgroup(fraction: float) -> bool:
        fraction = KNOWN_SUBGROUP if is_subgroup else fraction
        return _test_tails(reference, zones, sample_size, fraction) < MAX_P_VALUE

    remote_count = reference.count_remote_values(magnitudes, REMOTE_RATIO)
    is_remote = is_impossible or _exceeds_outliers(counters, remote_count)
    # Division adds decimals, which no subgroup has.
    is_divided = 2 * counters[OFF_GRID] > zones.sum() and sample_size >= MIN_DIVIDED_SAMPLE_SIZE
    if not (is_remote or is_divided or exceeds_subgroup(LARGE_SUBGROUP)):
        return None
    conversion = fit_conversion(reference, magnitudes, sample_size)
    if (is_remote or exceeds_subgroup(SMALL_SUBGROUP)) and _is_plausible(conversion, is_impossible):
        return conversion
    if is_divided and conversion.share == 1 and conversion.log_factor < 0:
        is_large = conversion.size >= LARGE_FACTOR
        return conversion if is_large and _is_plausible(conversion, False) else None
    return conversion if _is_evident(conversion) and exceeds_subgroup(LARGE_SUBGROUP) else None


def _exceeds_outliers(counters: Array, count: int) -> bool:
    """Whether `count` of the column's values are too many to be typos."""
    share, size = count / counters[OBSERVED], compute_sample_size(counters, counters[OBSERVED])
    return bool(
        share >= MIN_OUTSIDE_SHARE
        and compute_p_value(share, size, OUTLIERS_PER_HUNDRED, 100) < MAX_P_VALUE
    )


def _test_tails(
    reference: MagnitudeReference, zones: Array, sample_size: float, subgroup_fraction: float
) -> float:
    """The smallest p-value of the shares beyond training's extremes, and in or beyond its tails."""
    subgroup_size = subgroup_fraction * reference.person_count
    tail_size, shares = 1 + TAIL_FRACTION * reference.person_count, zones / zones.sum()
    # A known subgroup may be so small that it lies wholly within a tail.
    min_tail_share = MIN_TAIL_SHARE if subgroup_fraction > KNOWN_SUBGROUP else math.inf
    p_values = [
        compute_p_value(share, sample_size, rare_count, subgroup_size)
        for outside, tail in (shares[:2], shares[:2:-1])
        for share, min_share, rare_count in (
            (outside, MIN_OUTSIDE_SHARE, 1),
            (outside + tail, min_tail_share, tail_size),
        )
        if share >= min_share
    ]
    return min(p_values, default=1.0)


def _is_evident(conversion: Conversion) -> bool:
    is_large = conversion.share == 1 and conversion.size >= VERY_LARGE_FACTOR
    has_known_spread = conversion.sample_size >= MIN_SPREAD_SAMPLE_SIZE
    return is_large and has_known_spread and _has_training_spread(conversion)


def _is_plausible(conversion: Conversion, is_impossible: bool) -> bool:
    is_partial = conversion.share < 1
    if conversion.size >= (VERY_LARGE_FACTOR if is_partial else LARGE_FACTOR):
        return conversion.spread_ratio <= MAX_LOOSE_SPREAD_RATIO
    if is_partial and not is_impossible:  # a minority of sick patients looks the same
        return False
    if conversion.temperature_scales:
        return True
    is_narrow = abs(conversion.log_factor) >= MIN_NARROW_DEVIATIONS * conversion.training_deviation
    is_large = conversion.size >= (MIN_NARROW_FACTOR if is_narrow else MIN_FACTOR)
    return is_large and _has_training_spread(conversion)


def _has_training_spread(conversion: Conversion) -> bool:
    sampling_error = math.exp(1 / math.sqrt(conversion.sample_size))
    return conversion.spread_ratio <= MAX_SPREAD_RATIO * sampling_error


def _describe_conversion(conversion: Conversion) -> Incompatibility:
    subject = "has values that"
    if conversion.share < 1:
        subject = f"has values of which about {conversion.share:.0%}"
    if scales := conversion.temperature_scales:
        return Incompatibility(f"{subject} look like {scales[0]}, where training had {scales[1]}")
    factor = round_factor(conversion)
    inverse = f" (1/{1 / factor:.3g})" if 1e-3 < factor < 1 else ""
    return Incompatibility(
        f"{subject} are about {factor:g}{inverse} times those in training, "
        "which suggests another unit",
        factor,
    )
