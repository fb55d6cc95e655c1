"""Fits a column's forest, and predicts each row with the trees that never saw it."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array, build_struct, compute_offsets
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.split_search import SplitSearch
from kinfill.engine.fitting.tree_growth import FEATURE_TABLE_SIZE, grow_tree
from kinfill.engine.predictors.forest import Forest, predict_rows
from kinfill.engine.sampling.folds import FOLDS, assign_folds

TREES = 48
SCORED_CELLS = 3000


class ForestFit(NamedTuple):
    """A column's forest, and its out-of-fold predictions of each training cell."""

    forest: Forest
    prediction: Array  # (cell_count, width)
    disagreement: Array  # (cell_count,) the standard deviation of the trees' predictions
    leaf_donors: Array  # (cell_count, trees / FOLDS)


def fit_forest(
    cells: OutOfFoldPredictions,
    search: SplitSearch,
    tree_rows: int,
    rng: np.random.Generator,
) -> ForestFit:
    split_weights, tries, min_split = search
    features, target, donor = cells.features, cells.target, cells.row
    width, scored = target.shape[1], np.flatnonzero(cells.round == 0)[:SCORED_CELLS]
    response = (target.argmax(axis=1) if width > 2 else target[:, 0]).astype(np.float32)
    feature_table = np.searchsorted(
        np.cumsum(split_weights) / split_weights.sum(),
        (np.arange(FEATURE_TABLE_SIZE) + 0.5) / FEATURE_TABLE_SIZE,
    )
    levels = width if width > 2 else 0
    by_feature, used = np.empty(features.shape[::-1], np.float32), np.unique(feature_table)
    by_feature[used] = features.take(used, axis=1).T
    others = [np.flatnonzero(assign_folds(donor) != fold) for fold in range(FOLDS)]
    trees = []
    for tree in range(TREES):
        rows = others[tree % FOLDS] if len(others[tree % FOLDS]) else np.arange(len(donor))
        size = min(tree_rows, len(rows))
        rows = np.sort(rng.choice(rows, size, replace=False, shuffle=False)).astype(np.uint32)
        key = np.uint64(rng.integers(2**63))
        trees.append(
            grow_tree(
                by_feature, response, levels, donor, rows, feature_table, tries, min_split, key
            )
        )
    nodes, values = zip(*trees, strict=True)
    root = compute_offsets(list(values))[None, :-1]
    choices = np.concatenate(values)
    forest = build_struct(Forest, root=root, node=np.concatenate(nodes))
    forest.value[:] = choices[:, 0]
    prediction, disagreement, leaves = _predict_out_of_fold(forest, features, donor, width)
    if width <= 2 and (best := _select_shrinkage(choices[leaves[scored]], response[scored])):
        forest.value[:] = choices[:, best]
        means = forest.value[leaves]
        prediction = np.c_[means.mean(axis=1), 1 - means.mean(axis=1)][:, :width].astype(float)
        disagreement = means.std(axis=1, ddof=1)
    return ForestFit(forest, prediction, disagreement, forest.node[leaves, 1])


def _predict_out_of_fold(
    forest: Forest, features: Array, donor: Array, width: int
) -> tuple[Array, Array, Array]:
    count, trees = len(donor), forest.root.shape[1] // FOLDS
    results = np.empty((count, width)), np.empty(count), np.empty((count, trees), int)
    for fold in range(FOLDS):
        rows = np.flatnonzero(assign_folds(donor) == fold)
        parts = predict_rows(select_fold_trees(forest, fold), features, rows, width)
        for result, part in zip(results, parts, strict=True):
            result[rows] = part
    return results


def _select_shrinkage(means: Array, truth: Array) -> int:
    """`means` is (cell_count, trees, shrinkages). The full forest is less noisy than these."""
    excess = means.var(axis=1, ddof=1) / means.shape[1] * (1 - 1 / FOLDS)
    return int(((means.mean(axis=1) - truth[:, None]) ** 2 - excess).sum(axis=0).argmin())


def join_forests(forests: list[Forest]) -> Forest:
    firsts = compute_offsets([forest.node for forest in forests])[:-1]
    return build_struct(
        Forest,
        root=np.concatenate([forest.root for forest in forests]) + firsts[:, None],
        node=np.concatenate([forest.node for forest in forests]),
    )


def select_fold_trees(forest: Forest, fold: int) -> Forest:
    return forest._replace(root=np.ascontiguousarray(forest.root[:, fold::FOLDS]))
