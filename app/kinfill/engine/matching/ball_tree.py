"""Finds a prediction's nearest donors, by a compiled walk of scikit-learn's BallTree arrays."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import BallTree

from kinfill.engine.core.arrays import (
    Array,
    Ints,
    Ints2,
    Singles,
    Singles2,
    are_offsets,
    build_struct,
    compute_offsets,
    is_in_range,
    require_consistent,
)
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel
from kinfill.engine.matching.top_k import (
    LANES,
    TopKBuffer,
    new_top_k_buffer,
    prune_candidates,
    sort_candidates,
)
from kinfill.engine.sampling.donors import DonorFilter, Donors, has_conditions, is_eligible

LEAF_SIZE = 32
MAX_LEAF = 2 * LEAF_SIZE + 1  # scikit-learn's bound
FAR = float(np.finfo(np.float32).max)


class BallTreeIndex(NamedTuple):
    """BallTrees laid end to end. Entries are in tree order; node i has children 2i+1 and 2i+2."""

    first_node: Ints  # (trees + 1,)
    span: Ints2  # (nodes, 2) each node's entries
    centre: Singles2  # (nodes, dimensions)
    radius: Singles  # (nodes,)
    point: Singles2  # (entries, dimensions)
    donor: Ints  # (entries,)
    fitted: Singles2  # (entries, responses) out-of-fold predictions
    residual: Singles2  # (entries, responses)

    def check_consistency(self, tree_count: int, donor_count: int) -> None:
        node_count, (entry_count, dimension_count) = len(self.radius), self.point.shape
        require_consistent(are_offsets(self.first_node, tree_count, node_count), "index")
        require_consistent(
            self.span.shape == (node_count, 2) and is_in_range(self.span, entry_count + 1),
            "index nodes",
        )
        require_consistent(
            self.centre.shape == (node_count, dimension_count) and dimension_count >= 2,
            "index centres",
        )
        for first, stop in pairwise(self.first_node):
            leaves = self.span[first + (stop - first - 1) // 2 : stop]
            require_consistent(is_in_range(np.diff(leaves), MAX_LEAF + 1), "index leaves")
        require_consistent(
            len(self.donor) == entry_count and is_in_range(self.donor, donor_count), "index donors"
        )
        require_consistent(
            self.fitted.shape == self.residual.shape == (entry_count, 1), "index residuals"
        )


class Entries(NamedTuple):
    """The donors of one tree, in any order."""

    point: Array
    donor: Array
    fitted: Array
    residual: Array


def build_index(trees: list[Entries]) -> tuple[BallTreeIndex, Array]:
    """Also returns each entry's index in the concatenated input."""
    dimensions = trees[0].point.shape[1]
    orders, spans, centres, radii = zip(*(_build_ball_tree(t.point) for t in trees), strict=True)
    firsts = compute_offsets(list(orders))[:-1]
    order = np.concatenate([part + first for part, first in zip(orders, firsts, strict=True)])
    members = zip(Entries._fields, zip(*trees, strict=True), strict=True)
    index = build_struct(
        BallTreeIndex,
        first_node=compute_offsets(list(radii)),
        span=np.concatenate([part + first for part, first in zip(spans, firsts, strict=True)]),
        centre=np.concatenate(centres).reshape(-1, dimensions),
        radius=np.concatenate(radii) * (1 + 1e-5) + 1e-5,  # covers rounding to single precision
        **{name: np.concatenate(parts)[order] for name, parts in members},
    )
    return index, order


def _build_ball_tree(points: Array) -> tuple[Array, Array, Array, Array]:
    if not len(points):
        return np.empty(0, int), np.empty((0, 2), int), points, np.empty(0)
    _, order, nodes, bounds = BallTree(points.astype(np.float32), LEAF_SIZE).get_arrays()
    return order, np.c_[nodes["idx_start"], nodes["idx_end"]], bounds[0], nodes["radius"]


class SearchSpace(NamedTuple):
    node: Array  # a stack of those still to visit
    away: Array  # and the query's distance from each one's ball
    buffer: TopKBuffer


@compile_entry
def new_search_space(k: int) -> SearchSpace:
    return SearchSpace(np.empty(64, np.uint64), np.empty(64), new_top_k_buffer(2 * k + MAX_LEAF))


@compile_kernel
def _compute_squared_distance(points: Array, row: np.uint64, query: Array) -> float:
    """Most indexes have just the two axes that all have."""
    total = (points[row, 0] - query[0]) ** 2 + (points[row, 1] - query[1]) ** 2
    for axis in range(2, points.shape[1]):
        total += (points[row, axis] - query[axis]) ** 2
    return float(total)


@compile_kernel
def _scan_leaf(
    index: BallTreeIndex,
    span: Array,
    query: Array,
    farthest: float,
    buffer: TopKBuffer,
    count: int,
) -> int:
    """Appends the leaf's entries that are near enough, and returns the new count."""
    points = index.point[span[0] : span[1]]
    distances, x, y = buffer.squared[count:], np.float32(query[0]), np.float32(query[1])
    if points.shape[1] == 2:  # the usual case, whose constant stride lets the loop vectorise
        coordinates = points.flat
        for i in range(len(points)):
            distances[i] = (coordinates[2 * i] - x) ** 2 + (coordinates[2 * i + 1] - y) ** 2
    else:
        for i in range(len(points)):
            distances[i] = _compute_squared_distance(points, np.uint64(i), query)
    found, first, limit = np.uint64(count), np.uint32(span[0]), np.float32(farthest)
    for i in range(len(points)):
        distance = distances[i]
        buffer.squared[found], buffer.entry[found] = distance, first + i
        found += np.uint64(distance <= limit)
    return as_int(found)


@compile_kernel
def _search_tree(
    index: BallTreeIndex,
    tree: int,
    query: Array,
    k: int,
    donors: Donors,
    donor_filter: DonorFilter,
    is_filtered: bool,
    space: SearchSpace,
) -> int:
    """Sorts the k nearest entries into `space.buffer`, and returns how many there are."""
    nodes = slice(index.first_node[tree], index.first_node[tree + 1])
    centre, radius, span = index.centre[nodes], index.radius[nodes], index.span[nodes]
    buffer, squared, entries = space.buffer, space.buffer.squared, space.buffer.entry
    count, farthest, search_radius = 0, FAR, math.inf
    space.node[0], space.away[0], depth = 0, 0.0, min(len(radius), 1)
    while depth:
        depth -= 1
        node = space.node[depth]
        if space.away[depth] > search_radius:
            continue
        left, right = node + node + np.uint64(1), node + node + np.uint64(2)
        if as_int(right) < len(radius):
            to_left = math.sqrt(_compute_squared_distance(centre, left, query))
            to_right = math.sqrt(_compute_squared_distance(centre, right, query))
            at_left, at_right = depth + (to_left <= to_right), depth + (not to_left <= to_right)
            space.node[at_left], space.away[at_left] = left, to_left - radius[left]
            space.node[at_right], space.away[at_right] = right, to_right - radius[right]
            depth += 2
            continue
        found = _scan_leaf(index, span[node], query, farthest, buffer, count)
        if is_filtered:
            for at in range(count, found):
                squared[count], entries[count] = squared[at], entries[at]
                count += is_eligible(donors, index.donor[entries[at]], donor_filter)
        else:
            count = found
        if count > 2 * k or (count >= k and farthest == FAR):
            count, farthest = prune_candidates(buffer, count, k)
            search_radius = math.sqrt(farthest)
        if count > 2 * k:  # ties, which no bound separates
            sort_candidates(buffer, count)
            count = k
    if count > k + LANES:  # sorting costs the square of the count
        count, _ = prune_candidates(buffer, count, k)
    sort_candidates(buffer, count)
    return min(count, k)


@compile_kernel
def find_nearest(
    index: BallTreeIndex,
    tree: int,
    query: Array,
    k: int,
    donors: Donors,
    donor_filter: DonorFilter,
    pool: Array,
    space: SearchSpace,
) -> int:
    """Puts the k nearest eligible donors in `pool`, nearest first, and returns how many."""
    squared, entries = space.buffer.squared, space.buffer.entry
    # Only a report's held-out donors have no weight, so the first search ignores weights.
    is_filtered = has_conditions(donors, donor_filter)
    while True:
        count = _search_tree(index, tree, query, k, donors, donor_filter, is_filtered, space)
        all_weighted = True
        for rank in range(count):
            match, donor = pool[rank], index.donor[entries[rank]]
            match.entry, match.distance = entries[rank], math.sqrt(squared[rank])
            match.donor, match.fitted = donor, index.fitted[entries[rank], 0]
            all_weighted &= donors.weight[np.uint32(donor)] != 0
        if all_weighted or is_filtered:
            return count
        is_filtered = True


@compile_kernel
def sample_evenly(
    index: BallTreeIndex,
    tree: int,
    k: int,
    donors: Donors,
    donor_filter: DonorFilter,
    variate: float,
    pool: Array,
) -> int:
    """For a record with nothing to match on: k eligible donors from across the whole tree."""
    root = index.first_node[tree]
    if root == index.first_node[tree + 1]:
        return 0
    entries, eligible = range(index.span[root, 0], index.span[root, 1]), 0
    for entry in entries:
        eligible += is_eligible(donors, index.donor[entry], donor_filter)
    count, passed, step = 0, 0, max(eligible / k, 1.0)
    for entry in entries:
        if is_eligible(donors, index.donor[entry], donor_filter):
            passed += 1
            if count < k and passed > (count + variate) * step:
                match = pool[count]
                match.entry, match.distance = entry, 0.0
                match.donor, match.fitted = index.donor[entry], index.fitted[entry, 0]
                count += 1
    return count
