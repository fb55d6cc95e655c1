"""A histogram of absolute values on a logarithmic axis, along which a change of unit is a shift."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array

BINS_PER_DECADE = 32
# Seven decades on each side of training's median. The outer bins take all that lies beyond.
BIN_COUNT = 14 * BINS_PER_DECADE + 1
MIN_VALUE_COUNT = 10
TAIL_FRACTION = 0.01
# Below training's minimum, in its lower tail, between the tails, in its upper tail, and above it.
ZONE_COUNT = 5


class MagnitudeReference(NamedTuple):
    """Of the training values other than 0."""

    origin: float  # the decimal logarithm of the middle bin's centre
    counts: Array  # (BIN_COUNT,) int64
    zone_edges: Array  # (ZONE_COUNT - 1,) rising
    mean_log: float
    person_count: int

    def find_bins(self, magnitudes: Array) -> Array:
        offsets = np.rint((np.log10(magnitudes) - self.origin) * BINS_PER_DECADE)
        return np.asarray(np.clip(offsets + BIN_COUNT // 2, 0, BIN_COUNT - 1), int)

    def find_zones(self, magnitudes: Array) -> Array:
        return np.searchsorted(self.zone_edges, magnitudes)

    def count_remote_values(self, counts: Array, ratio: float) -> int:
        """Those of a histogram that lie beyond training's extremes by more than `ratio`."""
        low, high = self.find_bins(self.zone_edges[[0, -1]] * [1 / ratio, ratio])
        return int(counts[:low].sum() + counts[high + 1 :].sum())

    @property
    def logs(self) -> Array:
        """The decimal logarithm of each bin's centre."""
        return self.origin + (np.arange(BIN_COUNT) - BIN_COUNT // 2) / BINS_PER_DECADE


def build_magnitude_reference(values: Array, people: Array) -> MagnitudeReference | None:
    magnitudes = np.sort(np.abs(values[values != 0]))
    if len(magnitudes) < MIN_VALUE_COUNT:
        return None
    logs, tail = np.log10(magnitudes), int(TAIL_FRACTION * len(magnitudes))
    # A value that equals an edge belongs to the inner zone.
    edges = np.append(np.nextafter(magnitudes[[0, tail]], 0), magnitudes[[-1 - tail, -1]])
    person_count = len(np.unique(people[values != 0]))
    reference = MagnitudeReference(
        logs[len(logs) // 2], np.empty(0), edges, logs.mean(), person_count
    )
    counts = np.bincount(reference.find_bins(magnitudes), minlength=BIN_COUNT)
    return reference._replace(counts=counts)
