"""Tusell's (2002) Algorithm 1: predict, find matches, select the neighbourhood, draw.

A method takes part through a `Matcher`, a named tuple whose type selects its implementation of
each generic step at compile time. `neural` matches a block and copies a donor's values; `auto`
matches a column and transfers a donor's residual.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import CANDIDATE, Recipient, Trace
from kinfill.engine.core.jit import compile_entry, compile_generic, compile_polymorphic
from kinfill.engine.matching.ball_tree import (
    BallTreeIndex,
    SearchSpace,
    find_nearest,
    new_search_space,
    sample_evenly,
)
from kinfill.engine.matching.draws import DrawSource, build_pool, draw_values
from kinfill.engine.matching.neighbourhood import MatchingSettings, select_neighbourhood
from kinfill.engine.sampling.donors import DonorFilter
from kinfill.engine.sampling.sample import SharedParameters
from kinfill.spec import MIN_POOL


class Matcher(DrawSource, Protocol):
    @property
    def ball_trees(self) -> BallTreeIndex: ...

    @property
    def tree(self) -> int:
        """The index of the ball tree to search."""

    @property
    def settings(self) -> MatchingSettings: ...


class Workspace(NamedTuple):
    query: Array  # (dimension_count,) float64
    candidates: Array  # (capacity,) CANDIDATE
    space: SearchSpace
    scatter: Array  # (2, q + 1, q) float64


@compile_polymorphic
def impute_block(
    matcher: Matcher,
    shared: SharedParameters,
    recipient: Recipient,
    block: Array,
    workspace: Workspace,
    trace: Trace,
) -> int:
    """Steps 5 to 14 for one recipient. Returns the size of the pool in `workspace.candidates`.

    With too few donors, that is 0 and nothing is filled.
    """
    query, candidates = workspace.query, workspace.candidates
    predict_query(matcher, shared, recipient, block, query)  # 5
    match_count = find_matches(matcher, shared, recipient, block, workspace)  # 6 and 7
    if match_count < MIN_POOL:
        return 0
    search = select_neighbourhood(
        matcher.ball_trees, candidates[:match_count], query, matcher.settings, workspace.scatter
    )  # 8 to 13
    pool_size = build_pool(matcher, shared, recipient, block, candidates, search)
    draw_values(matcher, shared, recipient, block, candidates[:pool_size], search, trace)  # 14
    return pool_size


@compile_generic
def predict_query(
    matcher: Matcher, shared: SharedParameters, recipient: Recipient, block: Array, query: Array
) -> None:
    """Write the recipient's point in the matcher's ball tree to `query`.

    With nothing to match on, the point is NaN followed by a uniform variate.
    """
    raise NotImplementedError


@compile_polymorphic
def find_matches(
    matcher: Matcher,
    shared: SharedParameters,
    recipient: Recipient,
    block: Array,
    workspace: Workspace,
) -> int:
    """Put up to `k_max` eligible donors in `workspace.candidates`, nearest first; count them."""
    trees, tree, k = matcher.ball_trees, matcher.tree, matcher.settings.k_max
    donors, query, matches = shared.donors, workspace.query, workspace.candidates
    donor_filter = DonorFilter(recipient.values, block, recipient.excluded)
    if math.isnan(query[0]):
        return sample_evenly(trees, tree, k, donors, donor_filter, query[1], matches)
    return find_nearest(trees, tree, query, k, donors, donor_filter, matches, workspace.space)


@compile_entry
def new_workspace(ball_trees: BallTreeIndex, k_max: int, pool_capacity: int) -> Workspace:
    q = ball_trees.fitted.shape[1]
    return Workspace(
        query=np.empty(ball_trees.point.shape[1]),
        candidates=np.empty(pool_capacity, CANDIDATE),
        space=new_search_space(k_max),
        scatter=np.empty((2, q + 1, q)),
    )
