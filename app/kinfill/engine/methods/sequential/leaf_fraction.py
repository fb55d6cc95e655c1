"""Chooses how many of a column's draws come from the forest's leaves, by a proper score."""

import numpy as np

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.core.batch import CANDIDATE
from kinfill.engine.core.jit import compile_entry
from kinfill.engine.core.randomness import mix_key
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.stacking import StackedFit
from kinfill.engine.matching.ball_tree import BallTreeIndex
from kinfill.engine.matching.residual_transfer import (
    Prediction,
    ResidualTransfer,
    rank_levels,
    transfer_values,
)
from kinfill.engine.methods.sequential.method import ColumnDonors
from kinfill.engine.sampling.sample import SharedParameters, TrainingSample

LEAF_FRACTIONS = np.array([0.0, 0.3, 0.6, 0.9])
SCORED_CELLS, TOTAL_SCORED_CELLS = 2000, 200_000
MIN_DONOR_COUNT = 50
NEIGHBOURHOOD_SIZE = 30
SEARCH_RADIUS = 40


def choose_leaf_fraction(
    sample: TrainingSample,
    column: int,
    cells: OutOfFoldPredictions,
    stacked: StackedFit,
    column_donors: ColumnDonors,
    leaf_donors: Array,
    rng: np.random.Generator,
) -> float:
    """The mix of matched and leaf donors with the best out-of-fold energy score."""
    layout, donors = sample.layout, sample.shared.donors
    weighted = np.ptp(donors.weight) > 0  # the trees ignore weights and classes
    too_few = len(column_donors.scale) < MIN_DONOR_COUNT
    if weighted or len(donors.exact) or donors.grouped[column] or too_few:
        return 0.0
    cell_count = min(SCORED_CELLS, TOTAL_SCORED_CELLS // sample.shared.target_count)
    scored = np.flatnonzero(cells.round == 0)[:cell_count]
    values, nominal = sample.values[:, column], layout.nominal[column]
    truth, leaves = values[cells.row[scored], None], values[leaf_donors[scored]]
    predictions, log_scales = stacked.prediction[scored], stacked.log_scale[scored]
    matched = _simulate_draws(sample, column, column_donors, predictions, log_scales, rng)
    matched = np.where(np.isnan(matched), leaves[:, :1], matched)[:, : leaves.shape[1]]

    def measure_distance(a: Array, b: Array) -> Array:
        return np.asarray((a != b if nominal else np.abs(a - b)).mean(axis=1))

    def measure_pairwise_distance(a: Array, b: Array) -> Array:
        return np.asarray(
            np.mean([measure_distance(a, np.roll(b, shift, axis=1)) for shift in (1, 2, 3)], axis=0)
        )

    s = LEAF_FRACTIONS[:, None]
    error = (1 - s) * measure_distance(matched, truth) + s * measure_distance(leaves, truth)
    variety = (1 - s) ** 2 * measure_pairwise_distance(
        matched, matched
    ) + s**2 * measure_pairwise_distance(leaves, leaves)
    scores = error - variety / 2 - s * (1 - s) * measure_pairwise_distance(matched, leaves)
    # Leaf donors are not shifted, so they must win significantly.
    margin = 2 * (scores - scores[0]).std(axis=1) / np.sqrt(len(scored))
    return float(LEAF_FRACTIONS[np.argmin(scores.mean(axis=1) + margin)])


def _simulate_draws(
    sample: TrainingSample,
    column: int,
    donors: ColumnDonors,
    predictions: Array,
    log_scales: Array,
    rng: np.random.Generator,
) -> Array:
    """(cell_count, NEIGHBOURHOOD_SIZE) draws. Sorting the predictions approximates the search."""
    entries = donors.entries
    order, first_axis = np.argsort(entries.point[:, 0]), predictions[:, 0]
    if sample.layout.nominal[column]:
        first_axis = 2 * predictions.argmax(axis=1) + predictions.max(axis=1)
    centres = np.searchsorted(entries.point[order, 0], first_axis)
    # The offsets skip the middle, where the cell's own row may be.
    offsets = rng.integers(2, SEARCH_RADIUS, (len(centres), NEIGHBOURHOOD_SIZE))
    positions = np.abs(centres[:, None] + offsets * rng.choice([-1, 1], offsets.shape))
    neighbours = order[len(order) - 1 - np.abs(len(order) - 1 - positions)]
    pools = np.zeros(neighbours.shape, CANDIDATE)
    pools["entry"], pools["donor"] = neighbours, entries.donor[neighbours]
    ball_trees = build_struct(BallTreeIndex, donor=entries.donor, residual=entries.residual)
    transfer = build_struct(
        ResidualTransfer, scale=donors.scale, cumulative_probability=donors.cumulative_probability
    )
    domain = sample.shared.domain
    shared = sample.shared._replace(domain=domain._replace(delta=np.zeros_like(domain.delta)))
    _transfer_rows(shared, ball_trees, transfer, column, predictions, log_scales, pools)
    return np.asarray(pools["value"])


@compile_entry
def _transfer_rows(
    shared: SharedParameters,
    ball_trees: BallTreeIndex,
    transfer: ResidualTransfer,
    column: int,
    predictions: Array,
    log_scales: Array,
    pools: Array,
) -> None:
    ranking, ranks = np.empty(predictions.shape[1], np.int64), range(pools.shape[1])
    for row in range(len(pools)):
        rank_levels(predictions[row], ranking)
        predicted = Prediction(column, predictions[row], ranking, log_scales[row])
        key = mix_key(np.uint64(column), row)
        transfer_values(shared, ball_trees, transfer, predicted, key, pools[row], ranks)
