"""`auto`: predictive matching on a blend of linear, neural and tree predictions.

1. Fit a Gaussian by EM, and a mask-aware network that corrects it.
2. Cross-fit: predict every observed cell as a missing value, with models that never saw its row.
3. Per column, grow a forest on the cross-fitted rows, and weigh the three by their errors.
4. Index the donors by their out-of-fold prediction and error scale.

It is fit for multiple imputation: each draw number has its own bootstrap of the last step.
"""

from typing import NamedTuple

import numpy as np

from kinfill.engine.fitting.calibration import fit_calibration
from kinfill.engine.fitting.cross_fitting import CrossFitter
from kinfill.engine.fitting.design import stack_sources
from kinfill.engine.fitting.forest_fit import TREES, fit_forest, join_forests, select_fold_trees
from kinfill.engine.fitting.gaussian_fit import fit_gaussian
from kinfill.engine.fitting.history_terms import build_history_terms, draw_multipliers
from kinfill.engine.fitting.network_fit import NetworkConfig, count_rounds, fit_network
from kinfill.engine.fitting.split_search import plan_search
from kinfill.engine.fitting.stacking import stack_levels, stack_number
from kinfill.engine.methods.base import Fit
from kinfill.engine.methods.sequential.leaf_fraction import choose_leaf_fraction
from kinfill.engine.methods.sequential.method import ColumnDonors, IndexBuilder, SequentialMethod
from kinfill.engine.methods.sequential.parameters import SequentialParameters
from kinfill.engine.predictors.forest import Forest
from kinfill.engine.predictors.heads import Head, join_heads
from kinfill.engine.sampling.sample import Progress, TrainingSample, fit_columns, scale_progress
from kinfill.spec import ModelSpec

MAX_TREE_ROWS = 6000
# Rows summed over every tree of a model. It bounds the model's size, whatever the table's.
FOREST_BUDGET = 4_000_000
SERIES_FOREST_FACTOR = 2  # on both limits, as a table of subjects has a larger sample
# A light round and a heavy one: each pass hides one fraction of a row.
PASSES = (10, 3)
DECAY = 0.1
SPLINE_BUDGET = 128
UNITS = 128


class _Column(NamedTuple):
    donors: ColumnDonors
    forest: Forest
    head: Head
    leaf_fraction: float


class Auto(SequentialMethod):
    fit_for_inference = True

    @classmethod
    def fit(
        cls, sample: TrainingSample, spec: ModelSpec, rng: np.random.Generator, progress: Progress
    ) -> Fit[SequentialParameters]:
        layout, (row_count, column_count) = sample.layout, sample.values.shape
        gaussian = fit_gaussian(sample, rng)
        config = NetworkConfig(
            units=UNITS if row_count * column_count > 3000 else 64,
            decay=DECAY,
            spline_budget=SPLINE_BUDGET,
        )
        network, _ = fit_network(
            sample, gaussian, config, count_rounds(sample), rng, scale_progress(progress, 0.1, 0.6)
        )
        passes = [min(column_count, count) for count in PASSES]
        cross_fitter = CrossFitter(sample, gaussian.fold_fits, network, passes, rng)

        tree_rows = _limit_tree_rows(sample, len(cross_fitter.rounds))
        multipliers = draw_multipliers(sample, rng)
        indexes = IndexBuilder(sample, spec, gaussian.relevance)

        def fit_column(column: int, rng: np.random.Generator) -> _Column:
            cells, own = cross_fitter.select_column(column), layout.get_feature_slice(column)
            relevance = gaussian.relevance[column]
            nominal = bool(layout.nominal[column])
            search = plan_search(sample, cells, column, relevance)
            # A subject's level explains most of such a number, so its trees fit what is left.
            is_boosted = sample.has_series[column] and not nominal
            offset = cells.features[:, own] * is_boosted
            residuals = cells._replace(target=cells.target - offset)
            forest, voted, disagreement, leaf_donors = fit_forest(residuals, search, tree_rows, rng)
            sources = stack_sources(
                nominal, cells.linear, cells.features[:, own].astype(float), voted + offset
            )
            if nominal:
                stacked = stack_levels(cells, sources, relevance, multipliers)
            else:
                stacked = stack_number(
                    cells,
                    sources,
                    disagreement,
                    relevance,
                    build_history_terms(sample, column, relevance),
                    multipliers,
                )
            donors = indexes.index_donors(column, cells, stacked.prediction, stacked.log_scale, rng)
            leaf_fraction = choose_leaf_fraction(
                sample, column, cells, stacked, donors, leaf_donors, rng
            )
            head = stacked.head._replace(
                calibration=fit_calibration(sample, column, cells, stacked)
            )
            if is_boosted:
                head = head._replace(blend=head.blend + np.array([0.0, head.blend[2], 0.0]))
            return _Column(donors, forest, head, leaf_fraction)

        fitted = fit_columns(sample, fit_column, rng, scale_progress(progress, 0.6, 1))
        parameters = indexes.build_parameters(
            [column.donors for column in fitted],
            gaussian=gaussian.full_fit,
            network=network,
            forest=join_forests([column.forest for column in fitted]),
            heads=join_heads([column.head for column in fitted]),
            leaf_fraction=[column.leaf_fraction for column in fitted],
        )
        return Fit(
            parameters,
            lambda fold: parameters._replace(
                gaussian=gaussian.fold_fits[fold],
                network=network.member(fold),
                forest=select_fold_trees(parameters.forest, fold),
            ),
        )


def _limit_tree_rows(sample: TrainingSample, round_count: int) -> int:
    """The most rows for one tree. Sparse columns leave their part of the budget to the others."""
    factor = SERIES_FOREST_FACTOR if sample.has_series.any() else 1
    counts = np.sort(sample.maskable.sum(axis=0)) * round_count
    remaining = factor * FOREST_BUDGET // TREES - (np.cumsum(counts) - counts)
    return min(factor * MAX_TREE_ROWS, int(np.max(remaining // np.arange(len(counts), 0, -1))))
