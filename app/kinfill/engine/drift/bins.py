"""The bins of a column's histogram. Their labels disclose no one person's value."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.codec import Codec
from kinfill.engine.core.arrays import Array
from kinfill.engine.sampling.own_rows import MIN_ANONYMOUS_PEOPLE

MAX_BINS = 21
QUANTILE_BINS = 10


class Bins(NamedTuple):
    labels: list[str]
    edges: Array  # of numbers: rising, and each bin includes its upper edge
    level_bins: Array  # of levels: each level's bin. The last bin pools the rare ones.

    def find_bins(self, values: Array) -> Array:
        if len(self.level_bins):
            return np.asarray(self.level_bins[values.astype(int)])
        return np.searchsorted(self.edges, values)


def build_level_bins(codec: Codec, person_counts: Array) -> Bins:
    """`person_counts` has the number of people with each level."""
    common = np.argsort(-person_counts, kind="stable")[: MAX_BINS - 1]
    shown = np.sort(common[person_counts[common] >= MIN_ANONYMOUS_PEOPLE])
    level_bins = np.full(len(person_counts), len(shown))
    level_bins[shown] = np.arange(len(shown))
    labels = [str(codec.levels[code]) for code in shown.tolist()]
    return Bins([*labels, "(other)"], np.empty(0), level_bins)


def build_number_bins(codec: Codec, values: Array, person_count: int) -> Bins:
    """Deciles, or fewer quantiles for few people, rounded to a tenth of their range or less."""
    bin_count = min(QUANTILE_BINS, person_count // MIN_ANONYMOUS_PEOPLE)
    if bin_count < 3:
        return Bins(["all"], np.empty(0), np.empty(0, int))
    edges = np.quantile(values, np.arange(1, bin_count) / bin_count, method="lower")
    is_whole = codec.field.type == "date" or codec.field.steps_per_unit == 1
    if scale := edges[-1] - edges[0] or abs(edges[0]):
        decimals = -math.floor(math.log10(scale / QUANTILE_BINS))
        edges = np.round(edges, min(decimals, 0) if is_whole else decimals)
    edges = np.unique(edges) + 0.0
    return Bins(_label_ranges(codec, edges.tolist()), edges, np.empty(0, int))


def _label_ranges(codec: Codec, edges: list[float]) -> list[str]:
    def format_edge(edge: float) -> str:
        return str(codec.write(edge))[:10] if codec.field.type == "date" else f"{edge:.12g}"

    has_unit_steps = codec.field.steps_per_unit == 1
    middle = [
        format_edge(high)
        if has_unit_steps and high - low == 1
        else f"{format_edge(low + has_unit_steps)} to {format_edge(high)}"
        for low, high in pairwise(edges)
    ]
    return [f"≤ {format_edge(edges[0])}", *middle, f"> {format_edge(edges[-1])}"]
