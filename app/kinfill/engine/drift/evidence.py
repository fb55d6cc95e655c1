"""Tests whether a subgroup of the training population explains a column's counts."""

from typing import NamedTuple

from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.counting import OBSERVED, PAIRS

# Between two rows of one subject. Taken high, as some columns are constant within a subject.
SUBJECT_CORRELATION = 0.7
# Beyond this many values only the size of a difference matters, as no null model is exact.
MAX_SAMPLE_SIZE = 400
# Fewer values may all be typos.
MIN_SAMPLE_SIZE = 3


class Incompatibility(NamedTuple):
    reason: str  # completes a sentence that begins with the column's name
    factor: float | None = None


def compute_sample_size(counters: Array, count: float) -> float:
    """The number of independent values that `count` of the column's values are worth."""
    mean_subject_size = counters[PAIRS] / max(counters[OBSERVED], 1)
    return float(count / (1 + SUBJECT_CORRELATION * max(mean_subject_size - 1, 0)))


def compute_p_value(
    share: float, sample_size: float, rare_count: float, subgroup_size: float
) -> float:
    """The probability that at least `share` of a sample is of a kind that was rare in training.

    The null hypothesis is the worst case: the sample comes from a subgroup that had
    `subgroup_size` people in training, and all `rare_count` people of that kind are among them.
    """
    from scipy.stats import betabinom

    if (size := round(min(sample_size, MAX_SAMPLE_SIZE))) < MIN_SAMPLE_SIZE:
        return 1.0
    common_count = max(subgroup_size - rare_count, 1)
    return float(betabinom.sf(round(share * size) - 1, size, rare_count, common_count))
