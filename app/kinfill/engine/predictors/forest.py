"""A forest of extremely randomised trees per column. Each leaf keeps a mean and one donor."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array, Ints2, Shorts2, is_in_range, require_consistent
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel

LEAF = 0xFFFF
# Levels walked before each look for trees that have reached a leaf.
FIRST_STEPS, LATER_STEPS = 10, 3


class Forest(NamedTuple):
    root: Ints2  # (column_count, trees); tree t never saw fold t % FOLDS
    # (nodes, 4): a feature and the offset of the left child, or LEAF and a donor. The rest hold a
    # float32, so that a node is one read: a threshold, or a leaf's mean or level.
    node: Shorts2

    def check_consistency(self, column_count: int, feature_count: int, donor_count: int) -> None:
        node_count = len(self.node)
        require_consistent(
            len(self.root) == column_count and is_in_range(self.root, node_count), "forest roots"
        )
        require_consistent(
            self.node.shape == (node_count, 4)
            and _has_valid_nodes(self.node, feature_count, donor_count),
            "forest",
        )

    @property
    def value(self) -> Array:
        return self.node.view(np.float32)[:, 1]


@compile_entry
def _has_valid_nodes(node: Array, feature_count: int, donors: int) -> bool:
    sound = True
    for at in range(len(node)):
        feature_index, link = node[at, 0], node[at, 1]
        inner = (feature_index < feature_count) & (link > 0) & (at + link + 1 < len(node))
        sound &= inner if feature_index != LEAF else link < donors
    return sound


@compile_kernel
def find_leaves(forest: Forest, roots: Array, features: Array, leaves: Array) -> None:
    """Steps all the trees together and with no branch, so that their cache misses overlap."""
    # Flat views, whose strides are constants.
    word, value = forest.node.view(np.uint32).flat, forest.node.view(np.float32).flat
    for tree in range(len(leaves)):
        leaves[tree] = roots[tree]
    moving, steps = len(leaves), FIRST_STEPS
    while moving:
        for _ in range(steps):
            for tree in range(moving):
                at = np.uint32(leaves[tree])
                feature_index, link = np.uint32(word[2 * at] & 0xFFFF), word[2 * at] >> 16
                inner = np.uint32((np.int32(feature_index) - LEAF) >> 31)  # ones, or 0 at a leaf
                right = np.uint32(features[np.uint32(feature_index & inner)] > value[2 * at + 1])
                leaves[tree] = at + (inner & (link + right))
        unfinished = 0
        for tree in range(moving):  # unlike in the next loop, these cache misses overlap
            unfinished += word[2 * np.uint32(leaves[tree])] & 0xFFFF != LEAF
        kept = np.uint32(0)
        for tree in range(moving if unfinished else 0):  # finished trees go to the back
            at = np.uint32(leaves[tree])
            leaves[tree], leaves[kept] = leaves[kept], at
            kept = np.uint32(kept + (word[2 * at] & 0xFFFF != LEAF))
        moving, steps = as_int(kept), LATER_STEPS


@compile_kernel
def aggregate_leaves(forest: Forest, leaves: Array, prediction: Array) -> float:
    """Write the leaves' mean, or fraction per level, and return their standard deviation."""
    width, fraction = len(prediction), 1.0 / max(len(leaves), 1)
    for k in range(width):
        prediction[k] = 0.0
    squares, values = 0.0, forest.node.view(np.float32)
    for leaf in leaves:
        value = values[leaf, 1]
        if width > 2:
            prediction[min(max(int(value), 0), width - 1)] += fraction
        else:
            prediction[0] += fraction * value
            squares += fraction * value * value
    if width == 2:
        prediction[1] = 1.0 - prediction[0]
    variance = max(squares - prediction[0] ** 2, 0.0) * len(leaves) / max(len(leaves) - 1, 1)
    return float(np.sqrt(variance))


@compile_entry
def predict_rows(
    forest: Forest, features: Array, rows: Array, width: int
) -> tuple[Array, Array, Array]:
    """The first column's prediction, standard deviation and leaves for each of `rows`."""
    trees = forest.root.shape[1]
    predictions, scales = np.empty((len(rows), width)), np.empty(len(rows))
    leaves = np.empty((len(rows), trees), np.int32)
    for index, row in enumerate(rows):
        find_leaves(forest, forest.root[0], features[row], leaves[index])
        scales[index] = aggregate_leaves(forest, leaves[index], predictions[index])
    return predictions, scales, leaves
