"""`tree`: forest climbing (Tusell 2002, section 2).

1. Grow a CART tree for each column.
2. Drop the record down the trees of its missing values, and intersect the leaves' donors. A missing
   predictor is drawn from its Gaussian conditional, whose mean serves for the point estimate.
3. While fewer than five remain, climb the tree whose step adds the least deviance, measured as a
   fraction of that tree's root deviance so that scales do not matter.
4. Copy one donor's obhas_donors values as a block.

Each draw number has its own bootstrap of the donors but not of the trees, and leaves flatten
trends. It is not fit for multiple imputation.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from kinfill.engine.core.arrays import (
    Array,
    Ints,
    Ints2,
    Singles,
    build_struct,
    compute_offsets,
    is_in_range,
    require_consistent,
)
from kinfill.engine.core.batch import (
    CANDIDATE,
    CLIMBED,
    LEAVES,
    Batch,
    Search,
    Trace,
    get_recipient,
)
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel, skip_dispatch
from kinfill.engine.core.randomness import draw_uniform, mix_key
from kinfill.engine.fitting.cross_fitting import CrossFitter, cross_fit_linear
from kinfill.engine.fitting.gaussian_fit import fit_gaussian
from kinfill.engine.fitting.glm import select_top_features
from kinfill.engine.matching.draws import build_pool, draw_values
from kinfill.engine.matching.pools import is_traced
from kinfill.engine.methods.base import Fit
from kinfill.engine.methods.blocks import (
    BlockMethod,
    collect_known_values,
    mark_too_few_donors,
)
from kinfill.engine.predictors.gaussian import (
    Gaussian,
    draw_missing_features,
    encode_record,
    fill_conditional_means,
    is_all_missing,
    new_conditional,
)
from kinfill.engine.sampling.donors import DonorFilter, is_eligible
from kinfill.engine.sampling.folds import assign_folds
from kinfill.engine.sampling.sample import Progress, SharedParameters, TrainingSample
from kinfill.spec import MIN_POOL, ModelSpec

MAX_PREDICTORS = 40
MAX_FITTED_ROWS = 5000
MIN_INTERVAL_DONORS = 60


class Trees(NamedTuple):
    """Every column's tree, end to end. A node's donors are consecutive in its column's order."""

    gaussian: Gaussian
    root: Ints  # (column_count,)
    link: Ints2  # (nodes, 3) the left child, the right child and the parent; -1 for none
    feature_index: Ints  # (nodes,)
    threshold: Singles  # (nodes,)
    cost: Singles  # (nodes,) the deviance added by undoing the node's split
    span: Ints2  # (nodes, 2)
    order: Ints2  # (column_count, donors) donors in the order of their leaves
    position: Ints2  # (column_count, donor_count) each donor's index in `order`, or -1

    def check_consistency(self, shared: SharedParameters) -> None:
        (donor_count, column_count), node_count = (
            shared.donors.values.shape,
            len(self.feature_index),
        )
        self.gaussian.check_consistency(len(shared.layout.level))
        require_consistent(
            self.link.shape == (node_count, 3) and is_in_range(self.link, node_count, -1),
            "tree links",
        )
        (left, right, parent), own = self.link.T, np.arange(node_count)
        require_consistent(
            (((left > own) & (right > own)) | (left < 0)).all() and (parent < own).all(), "trees"
        )
        require_consistent(
            len(self.root) == column_count and is_in_range(self.root, node_count), "tree roots"
        )
        require_consistent(
            is_in_range(self.feature_index, len(shared.layout.level)), "tree features"
        )
        require_consistent(len(self.threshold) == len(self.cost) == node_count, "tree splits")
        require_consistent(
            self.span.shape == (node_count, 2) and is_in_range(self.span, donor_count + 1),
            "tree leaves",
        )
        require_consistent(
            self.order.shape == self.position.shape == (column_count, donor_count), "tree donors"
        )
        require_consistent(is_in_range(self.order, donor_count), "tree order")


class _LeafSource(NamedTuple):
    estimates: Array
    next_block_size: int


class Tree(BlockMethod[Trees]):
    parameter_type = Trees
    fit_for_inference = False
    estimates_per_column = True
    # The splits were chosen to make a node's own donors alike, so new values vary more than they.
    pool_level = 0.93

    @classmethod
    def fit(
        cls, sample: TrainingSample, spec: ModelSpec, rng: np.random.Generator, progress: Progress
    ) -> Fit[Trees]:
        column_count = sample.shared.target_count
        gaussian = fit_gaussian(sample, rng)
        cross_fitter = cross_fit_linear(sample, gaussian.fold_fits, rng)

        def grow_trees(fold: int, gaussian_part: Gaussian) -> Trees:
            parts = []
            for column, relevance in enumerate(gaussian.relevance[:column_count]):
                parts.append(_grow_tree(sample, cross_fitter, column, relevance, fold))
                if fold < 0:
                    progress((column + 1) / column_count)
            return _join_trees(gaussian_part, parts)

        return Fit(
            grow_trees(-1, gaussian.full_fit),
            lambda fold: grow_trees(fold, gaussian.fold_fits[fold]),
        )

    def draw_block(
        self, block: Array, unknown: Array, rows: Array, batch: Batch, trace: Trace, may_build: bool
    ) -> bool:
        min_count, capacity = self.get_min_pool_size(block), self.pool_capacity
        return climb_forest(
            self.parameters, self.shared, min_count, capacity, block, rows, batch, trace
        )

    def get_min_pool_size(self, block: Array) -> int:
        return MIN_POOL

    @cached_property
    def interval_method(self) -> Tree:
        return _IntervalTree(self.parameters, self.shared, self.spec)


class _IntervalTree(Tree):
    """Climbs one column's tree to a node whose donors can bound 90% of new values.

    A leaf cannot: n donors span at most (n - 1) / (n + 1) of them.
    """

    pools_reflect_missing_predictors = False

    def get_min_pool_size(self, block: Array) -> int:
        return MIN_POOL if self.shared.layout.nominal[block[0]] else MIN_INTERVAL_DONORS

    def plan_blocks(self, impute_mask: Array, max_cells: int) -> list[Array]:
        return [
            column
            for block in super().plan_blocks(impute_mask, max_cells)
            for column in block[:, None]
        ]

    @property
    def pool_capacity(self) -> int:
        return max(self.spec.k_max, MIN_INTERVAL_DONORS)


def _grow_tree(
    sample: TrainingSample, cross_fitter: CrossFitter, column: int, relevance: Array, fold: int
) -> Trees:
    """One column's tree. Squared error on one-hot levels is CART's Gini criterion."""
    cells, donors = cross_fitter.select_column(column), sample.shared.donors
    feature_indices = np.append(select_top_features(relevance, MAX_PREDICTORS), 0)
    features = cells.features[:, feature_indices]
    features[:, -1] = 0.0  # so that a table of one column still has a predictor
    fitted = np.argsort(assign_folds(cells.row) == fold, kind="stable")
    fitted = fitted[: np.clip((assign_folds(cells.row) != fold).sum(), 1, MAX_FITTED_ROWS)]
    leaf_rows = max(MIN_POOL, round(math.sqrt(len(fitted)) / 2))
    cart = DecisionTreeRegressor(min_samples_leaf=leaf_rows, random_state=0)
    tree = cart.fit(features[fitted], cells.target[fitted], cells.weight[fitted]).tree_

    left, right = tree.children_left, tree.children_right
    inner = np.flatnonzero(left >= 0)
    parent, after = np.full(len(left), -1), np.arange(len(left)) + 1
    parent[left[inner]] = parent[right[inner]] = inner
    for node in inner[::-1]:  # nodes are numbered depth first, so a subtree is a run of numbers
        after[node] = after[right[node]]
    deviance = tree.impurity * tree.weighted_n_node_samples
    cost = (deviance - deviance[left] - deviance[right]) / max(deviance[0], 1e-12)

    has_value = ~np.isnan(donors.values[cells.row, column])
    leaves = cart.apply(features)[has_value]
    members = cells.row[has_value][np.argsort(leaves, kind="stable")]
    order, position = np.zeros(len(donors.row), int), np.full(len(donors.row), -1)
    order[: len(members)], position[members] = members, np.arange(len(members))
    return build_struct(
        Trees,
        link=np.c_[left, right, parent],
        feature_index=feature_indices[np.maximum(tree.feature, 0)],
        threshold=tree.threshold,
        cost=cost,
        span=np.searchsorted(np.sort(leaves), np.c_[np.arange(len(left)), after]),
        order=order[None],
        position=position[None],
    )


def _join_trees(gaussian: Gaussian, parts: list[Trees]) -> Trees:
    roots = compute_offsets([part.feature_index for part in parts])[:-1]
    links = [np.where(p.link < 0, -1, p.link + root) for p, root in zip(parts, roots, strict=True)]
    rest = {name: np.concatenate([getattr(p, name) for p in parts]) for name in Trees._fields[3:]}
    return build_struct(Trees, gaussian=gaussian, root=roots, link=np.concatenate(links), **rest)


@skip_dispatch
@compile_entry
def climb_forest(
    trees: Trees,
    shared: SharedParameters,
    min_count: int,
    capacity: int,
    block: Array,
    rows: Array,
    batch: Batch,
    trace: Trace,
) -> bool:
    layout = shared.layout
    conditional, known = new_conditional(layout), np.empty(batch.values.shape[1])
    nodes, pool = np.empty(len(block), np.int64), np.empty(capacity, CANDIDATE)
    source, has_donors = _LeafSource(np.full(len(block), np.nan), batch.max_cells), True
    for row in rows:
        recipient = get_recipient(batch, row)
        collect_known_values(shared, recipient, known)
        encode_record(layout, known, recipient.context, conditional)
        key, climbed = mix_key(recipient.key, as_int(len(known) + block[0])), 0
        if recipient.draw:  # at their means, every draw would reach the same few donors
            draw_missing_features(
                layout, trees.gaussian, conditional, mix_key(key, len(shared.donors.row))
            )
        else:
            fill_conditional_means(layout, trees.gaussian, conditional)
        all_missing = is_all_missing(conditional)
        for position in range(len(block)):
            root = trees.root[block[position]]
            nodes[position] = root if all_missing else _find_leaf(trees, root, conditional.features)
        donor_filter = DonorFilter(recipient.values, block, recipient.excluded)
        count = _intersect_nodes(trees, shared, nodes, donor_filter, key, pool)
        while count < min_count and _climb_one_node(trees, nodes):
            count = _intersect_nodes(trees, shared, nodes, donor_filter, key, pool)
            climbed += 1
        if count < MIN_POOL:
            mark_too_few_donors(recipient, block)
            has_donors = False
            continue
        search = Search(count, count, as_int(CLIMBED if climbed else LEAVES))
        pool_size = build_pool(source, shared, recipient, block, pool, search)
        draw_values(source, shared, recipient, block, pool[:pool_size], search, trace)
        for column in block:
            if is_traced(trace, row, as_int(column)):
                trace.searches[trace.pool_index[row, column]].climbed = climbed
    return has_donors


@compile_kernel
def _find_leaf(trees: Trees, node: int, features: Array) -> int:
    while trees.link[node, 0] >= 0:
        node = trees.link[
            node, int(np.float32(features[trees.feature_index[node]]) > trees.threshold[node])
        ]
    return node


@compile_kernel
def _climb_one_node(trees: Trees, nodes: Array) -> bool:
    """Replaces the cheapest node by its parent. False when every tree is at its root."""
    cheapest, min_cost = -1, np.inf
    for position in range(len(nodes)):
        parent = trees.link[nodes[position], 2]
        if parent >= 0 and trees.cost[parent] < min_cost:
            cheapest, min_cost = position, trees.cost[parent]
    if cheapest >= 0:
        nodes[cheapest] = trees.link[nodes[cheapest], 2]
    return cheapest >= 0


@compile_kernel
def _intersect_nodes(
    trees: Trees,
    shared: SharedParameters,
    nodes: Array,
    donor_filter: DonorFilter,
    key: np.uint64,
    pool: Array,
) -> int:
    """The donors that all the nodes share, or a random sample of them that fits the pool."""
    block, span, smallest = donor_filter.block, trees.span, 0
    for position in range(len(nodes)):
        if (
            span[nodes[position], 1] - span[nodes[position], 0]
            < span[nodes[smallest], 1] - span[nodes[smallest], 0]
        ):
            smallest = position
    found = 0
    for order_index in range(span[nodes[smallest], 0], span[nodes[smallest], 1]):
        donor, is_in_all_nodes = trees.order[block[smallest], order_index], True
        for position in range(len(nodes)):
            node = nodes[position]
            if not span[node, 0] <= trees.position[block[position], donor] < span[node, 1]:
                is_in_all_nodes = False
                break
        if is_in_all_nodes and is_eligible(shared.donors, donor, donor_filter):
            rank = found if found < len(pool) else int(draw_uniform(key, found) * (found + 1))
            if rank < len(pool):
                pool[rank].donor, pool[rank].distance, pool[rank].fitted = donor, np.nan, np.nan
            found += 1
    return min(found, len(pool))
