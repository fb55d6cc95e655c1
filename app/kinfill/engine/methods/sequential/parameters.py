"""What a sequential model stores, and the work buffers that filling it needs."""

from typing import NamedTuple

from kinfill.engine.core.arrays import Array, Ints, Ints2, Singles, is_in_range, require_consistent
from kinfill.engine.core.context import CELL_FEATURE_COUNT, NO_PARTNER, PARTNER_COUNT
from kinfill.engine.matching.algorithm import Workspace
from kinfill.engine.matching.ball_tree import BallTreeIndex
from kinfill.engine.matching.residual_transfer import ResidualTransfer
from kinfill.engine.predictors.forest import Forest
from kinfill.engine.predictors.gaussian import Conditional, Gaussian
from kinfill.engine.predictors.heads import Heads
from kinfill.engine.predictors.network import Activations, Network
from kinfill.engine.sampling.sample import SharedParameters


class SequentialParameters(NamedTuple):
    gaussian: Gaussian
    network: Network
    forest: Forest
    heads: Heads
    ball_trees: BallTreeIndex
    transfer: ResidualTransfer
    leaf_fraction: Singles  # (column_count,) of the draws, from the forest's leaves
    order: Ints  # the columns in the order of drawing
    partners: Ints2  # (column_count, at most PARTNER_COUNT)

    def check_consistency(self, shared: SharedParameters) -> None:
        (donor_count, column_count), feature_count = (
            shared.donors.values.shape,
            len(shared.layout.level),
        )
        self.gaussian.check_consistency(feature_count)
        self.network.check_consistency(shared.layout)
        input_count = feature_count + CELL_FEATURE_COUNT
        self.forest.check_consistency(column_count, input_count, donor_count)
        self.heads.check_consistency(
            column_count, input_count, int(shared.layout.start[column_count])
        )
        self.ball_trees.check_consistency(column_count, donor_count)
        entry_count, dimension_count = self.ball_trees.point.shape
        self.transfer.check_consistency(entry_count, dimension_count, column_count, feature_count)
        require_consistent(
            len(self.leaf_fraction) == column_count and is_in_range(self.order, column_count),
            "leaf fractions",
        )
        require_consistent(len(self.order) == len(set(self.order)) == column_count, "order")
        require_consistent(
            len(self.partners) == column_count
            and self.partners.shape[1] <= PARTNER_COUNT
            and is_in_range(self.partners, column_count, NO_PARTNER),
            "partners",
        )


class SequentialSettings(NamedTuple):
    k_max: int
    critical: float
    noise_factor: float  # of normal errors; 0 takes the errors from donors
    typical: Array  # (feature_count,) the donors' weighted means
    means: Array  # (column_count,) the same, of the values on their original scale
    has_groups: bool  # whether any column is in a `together` rule


class SequentialWorkspace(NamedTuple):
    matching: Workspace
    conditional: Conditional
    activations: Activations
    leaves: Array  # (tree_count,) int32
    prediction: Array  # (feature_count,) float64
    ranking: Array  # (feature_count,) int64
    design: Array  # (term_count,) float64
    block: Array  # (column_count,) int32
    estimates: Array  # (1,) float64
