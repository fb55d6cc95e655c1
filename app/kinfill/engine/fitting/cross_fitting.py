"""Predicts every observed cell as if it were missing, with models that never saw its row."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.core.context import CELL_FEATURE_COUNT
from kinfill.engine.core.jit import compile_entry
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.predictors.cell_features import write_cell_features
from kinfill.engine.predictors.gaussian import (
    Gaussian,
    add_missing_column,
    add_missing_columns,
    compute_deviation,
    factorise_precision,
    load_row,
    new_conditional,
    solve_means,
)
from kinfill.engine.predictors.network import (
    Network,
    begin_record,
    new_activations,
    predict_network,
)
from kinfill.engine.sampling.folds import assign_folds
from kinfill.engine.sampling.sample import TrainingSample

LINEAR_PASSES = 24
SPARSE_ROWS = 0.3
# Their errors are large, and would otherwise decide every fit.
SPARSE_WEIGHT = 0.15
# A pass costs the cube of a row's hidden features. Past this many, each row is in one round only.
MERGING_FEATURES = 300


class OutOfFoldPredictions(NamedTuple):
    """One column's observed cells, once per round."""

    row: Array  # (cell_count,)
    round: Array  # (cell_count,)
    target: Array  # (cell_count, width)
    features: Array  # (cell_count, input_count) float32, as `Activations.filled`
    linear: Array  # (cell_count, width) the Gaussian's prediction
    deviation: Array  # (cell_count,) and its standard deviation
    weight: Array  # (cell_count,)
    full_weight: Array  # (cell_count,) with sparse rows undiscounted, for a fit of relative errors

    @property
    def history(self) -> Array:
        """(cell_count, CELL_FEATURE_COUNT) float32, starting with the history features."""
        return self.features[:, -CELL_FEATURE_COUNT:]


class _Plan(NamedTuple):
    sparse: Array  # (row_count,)
    pass_index: Array  # (row_count, column_count) in which pass each cell is hidden


class _Round(NamedTuple):
    plan: _Plan
    filled: Array  # (passes, rows, feature_count)
    linear: Array  # (row_count, feature_count)
    deviation: Array  # (row_count, column_count)


class CrossFitter:
    """A round assigns each row's columns to passes, and hides one pass's columns at a time."""

    def __init__(
        self,
        sample: TrainingSample,
        gaussians: list[Gaussian],
        network: Network,
        passes: list[int],
        rng: np.random.Generator,
    ) -> None:
        self.sample = sample
        plans = [_plan_round(sample, count, not number, rng) for number, count in enumerate(passes)]
        if len(plans) > 1 and len(sample.layout.level) > MERGING_FEATURES:
            chosen = rng.integers(len(plans), size=len(sample.values))
            rows = np.arange(len(chosen))
            plans = [_Plan(*(np.stack(parts)[chosen, rows] for parts in zip(*plans, strict=True)))]
        self.rounds = [_predict_round(sample, gaussians, network, plan) for plan in plans]

    def select_column(self, column: int) -> OutOfFoldPredictions:
        sample = self.sample
        rows = np.flatnonzero(~sample.missing_mask[:, column])
        weight = sample.weight[rows] / sample.weight[rows].mean() / len(self.rounds)
        input_count = len(sample.layout.level) + CELL_FEATURE_COUNT
        features = np.empty((len(self.rounds), len(rows), input_count), np.float32)
        for fitted, own_features in zip(self.rounds, features, strict=True):
            passes = fitted.plan.pass_index[:, column].astype(np.int64)
            _gather_features(
                sample.layout,
                sample.partners,
                column,
                sample.context,
                fitted.filled,
                passes,
                rows,
                own_features,
            )
        own, round_count = sample.layout.get_feature_slice(column), len(self.rounds)
        is_sparse = np.concatenate([fitted.plan.sparse[rows] for fitted in self.rounds])
        full_weight = np.tile(weight, round_count)
        return OutOfFoldPredictions(
            np.tile(rows, round_count),
            np.arange(round_count).repeat(len(rows)),
            np.tile(sample.target(column, rows), (round_count, 1)),
            features.reshape(-1, input_count),
            np.concatenate([fitted.linear[rows, own] for fitted in self.rounds]),
            np.concatenate([fitted.deviation[rows, column] for fitted in self.rounds]),
            full_weight * np.where(is_sparse, SPARSE_WEIGHT, 1.0),
            full_weight,
        )


@compile_entry
def _gather_features(
    layout: FeatureLayout,
    partners: Array,
    column: int,
    context: Array,
    filled: Array,
    passes: Array,
    rows: Array,
    features: Array,
) -> None:
    """Write each of `rows`' features, as they were in the pass that hid `column`."""
    for index, row in enumerate(rows):
        source, own = filled[passes[row], row], features[index]
        for k in range(len(source)):
            own[k] = source[k]
        for k in range(len(source), len(own)):
            own[k] = 0.0
        write_cell_features(layout, partners, column, context[row], own)


def _plan_round(
    sample: TrainingSample, pass_count: int, is_first: bool, rng: np.random.Generator
) -> _Plan:
    (row_count, column_count), donors = sample.values.shape, sample.shared.donors
    pass_index = rng.permuted(np.tile(np.arange(column_count) % pass_count, (row_count, 1)), axis=1)
    sparse = np.less(rng.random(row_count), 0.0 if is_first else SPARSE_ROWS)
    if is_first:  # columns that come from one donor are usually missing together
        pass_index = pass_index[:, donors.group]
    else:  # some rows keep next to nothing in their first pass, as some requests do
        kept = rng.uniform(-0.05, 0.4, (sparse.sum(), 1))
        is_kept = rng.random((sparse.sum(), column_count)) < kept
        pass_index[sparse] = is_kept * min(pass_count - 1, 1)
    return _Plan(sparse, np.pad(pass_index, ((0, 0), (0, donors.context.shape[1]))))


def _predict_round(
    sample: TrainingSample, gaussians: list[Gaussian], network: Network, plan: _Plan
) -> _Round:
    pass_count = int(plan.pass_index.max()) + 1
    filled = np.empty((pass_count, *sample.features.shape), np.float32)
    linear, deviations = np.empty(sample.features.shape), np.empty(plan.pass_index.shape)
    predict_pass = partial(_predict_pass, sample, gaussians, network, plan.pass_index)
    for step, (fills, means, scales) in enumerate(sample.map(predict_pass, range(pass_count))):
        filled[step], holdout_mask = fills, plan.pass_index == step
        np.copyto(linear, means, where=holdout_mask[:, sample.layout.feature_columns])
        np.copyto(deviations, scales, where=holdout_mask)
    return _Round(plan, filled, linear, deviations)


def _predict_pass(
    sample: TrainingSample,
    gaussians: list[Gaussian],
    network: Network,
    pass_index: Array,
    step: int,
) -> tuple[Array, Array, Array]:
    holdout_mask, rows = (pass_index == step) & sample.maskable, np.arange(len(pass_index))
    return predict_out_of_fold(
        sample.layout,
        gaussians,
        network,
        rows,
        sample.features,
        sample.add_derived_cells(sample.missing_mask | holdout_mask),
        holdout_mask,
        (pass_index == step).any(axis=1),
    )


def cross_fit_linear(
    sample: TrainingSample, gaussians: list[Gaussian], rng: np.random.Generator
) -> CrossFitter:
    """One light round with no network, for methods that only need their predictors filled."""
    passes = [min(sample.shared.target_count, LINEAR_PASSES)]
    return CrossFitter(sample, gaussians, build_struct(Network), passes, rng)


def predict_out_of_fold(
    layout: FeatureLayout,
    gaussians: list[Gaussian],
    network: Network,
    rows: Array,
    features: Array,
    hidden: Array,
    holdout_mask: Array,
    row_mask: Array | bool = True,
) -> tuple[Array, Array, Array]:
    """The network's and the Gaussian's predictions, and the deviations at `holdout_mask`.

    The rows outside `row_mask` are left undefined.
    """
    results = np.empty(features.shape, np.float32), np.empty(features.shape), np.ones(hidden.shape)
    for fold, gaussian in enumerate(gaussians):
        chosen = np.flatnonzero((assign_folds(rows) == fold) & row_mask)
        member = network.member(fold % max(len(network.first), 1))
        _predict_rows(layout, gaussian, member, chosen, features, hidden, holdout_mask, *results)
    return results


@compile_entry
def _predict_rows(
    layout: FeatureLayout,
    gaussian: Gaussian,
    network: Network,
    rows: Array,
    features: Array,
    hidden: Array,
    holdout_mask: Array,
    filled: Array,
    linear: Array,
    deviations: Array,
) -> None:
    conditional, state = new_conditional(layout), new_activations(layout, network)
    for row in rows:
        load_row(features[row], hidden[row], conditional)
        count = add_missing_columns(layout, conditional, holdout_mask[row])
        for column in range(hidden.shape[1]):  # last, where a deviation is cheapest
            if holdout_mask[row, column]:
                count = add_missing_column(layout, conditional, column, count)
        factorise_precision(gaussian, conditional, count)
        solve_means(gaussian, conditional, count, count)
        begin_record(layout, network, state)
        predict_network(layout, network, conditional, state)
        for feature_index in range(features.shape[1]):
            filled[row, feature_index], linear[row, feature_index] = (
                state.filled[feature_index],
                conditional.features[feature_index],
            )
        for column in range(hidden.shape[1]):
            if holdout_mask[row, column] and not layout.nominal[column]:
                deviations[row, column] = compute_deviation(conditional, column, count)
