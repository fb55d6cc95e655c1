"""`regression`: multiple linear regression, and logistic or multinomial regression for levels.

1. Regress each column on the others, with a missing predictor at its Gaussian conditional mean.
2. For each draw number, draw the coefficients and the error variance from their posterior.
3. Fill the missing values in turn with a prediction plus a normal error, or with a drawn level.

It is fit for multiple imputation when the relations are linear and the errors near normal.
"""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.core.context import LOG_DEVIATION
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions, cross_fit_linear
from kinfill.engine.fitting.design import build_design
from kinfill.engine.fitting.gaussian_fit import fit_gaussian
from kinfill.engine.fitting.glm import (
    build_linear_terms,
    compute_gram,
    compute_level_hessians,
    fit_level_terms,
    select_top_features,
)
from kinfill.engine.fitting.history_terms import (
    HISTORY_RIDGE,
    build_history_terms,
    draw_multipliers,
    list_ridges,
)
from kinfill.engine.fitting.stacking import bootstrap_coefficients
from kinfill.engine.methods.base import Fit
from kinfill.engine.methods.sequential.method import ColumnDonors, IndexBuilder, SequentialMethod
from kinfill.engine.methods.sequential.parameters import SequentialParameters
from kinfill.engine.predictors.forest import Forest
from kinfill.engine.predictors.heads import (
    SCALE_FEATURES,
    SCALE_FLOOR,
    SOURCES,
    Head,
    discount_deviation,
    join_heads,
)
from kinfill.engine.sampling.folds import FOLDS, assign_folds
from kinfill.engine.sampling.sample import Progress, TrainingSample, fit_columns, scale_progress
from kinfill.spec import MAX_DRAWS, ModelSpec

MAX_PREDICTORS = 64
NUMBER_RIDGE = 0.01
POWER_RIDGE = 0.1
MAX_SLOPE = 4.0
LEVEL_RIDGE = 0.2  # keeps a logistic fit finite when a predictor separates the levels
# Rows x levels x terms in one multinomial fit.
LEVEL_BUDGET = 3_000_000


class _Column(NamedTuple):
    donors: ColumnDonors
    head: Head
    fold_fits: list[Head]  # by fold


class Regression(SequentialMethod):
    fit_for_inference = True
    noise_factor = 1.0

    @classmethod
    def fit(
        cls, sample: TrainingSample, spec: ModelSpec, rng: np.random.Generator, progress: Progress
    ) -> Fit[SequentialParameters]:
        column_count = sample.shared.target_count
        gaussian = fit_gaussian(sample, rng)
        cross_fitter = cross_fit_linear(sample, gaussian.fold_fits, rng)
        marginals = np.sqrt(np.linalg.inv(gaussian.full_fit.precision).diagonal())
        indexes = IndexBuilder(sample, spec, gaussian.relevance)
        multipliers = draw_multipliers(sample, rng) if sample.context.shape[1] else None

        def fit_column(column: int, rng: np.random.Generator) -> _Column:
            relevance = gaussian.relevance[column]
            cells, nominal = cross_fitter.select_column(column), bool(sample.layout.nominal[column])
            term = build_linear_terms(
                select_top_features(relevance, min(MAX_PREDICTORS, len(cells.row) // 3))
            )
            marginal = float(marginals[sample.layout.start[column]])
            regress = _regress_levels if nominal else partial(_regress_number, marginal)
            if not nominal:
                term = np.vstack([term, build_history_terms(sample, column, relevance)])
            head, design = regress(cells, term, MAX_DRAWS, rng), build_design(cells, term)
            linear = design @ head.coefficient[0].T
            deviations = discount_deviation(cells.deviation, head.excess_variance)
            scale = head.scale[0, 0] + head.scale[0, 1] * np.log(deviations + SCALE_FLOOR)
            scale += head.scale[0, -1] * cells.history[:, LOG_DEVIATION]
            prediction = softmax(linear, axis=1) if nominal else linear
            if multipliers is not None:
                head = _resample_units(head, cells, design, prediction, multipliers)
            fold_fits = [regress(_exclude_fold(cells, fold), term, 1, rng) for fold in range(FOLDS)]
            return _Column(
                indexes.index_donors(column, cells, prediction, scale, rng), head, fold_fits
            )

        # A fit that stops early still serves.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = fit_columns(sample, fit_column, rng, scale_progress(progress, 0.1, 1))
        parameters = indexes.build_parameters(
            [column.donors for column in fitted],
            gaussian=gaussian.full_fit,
            forest=build_struct(Forest, root=np.empty((column_count, 0)), node=np.empty((0, 4))),
            heads=join_heads([column.head for column in fitted]),
            leaf_fraction=np.zeros(column_count),
        )
        return Fit(
            parameters,
            lambda fold: parameters._replace(
                gaussian=gaussian.fold_fits[fold],
                heads=join_heads([column.fold_fits[fold] for column in fitted]),
            ),
        )


def _resample_units(
    head: Head, cells: OutOfFoldPredictions, design: Array, prediction: Array, multipliers: Array
) -> Head:
    """The posterior assumes independent rows, so a bootstrap of the units replaces it."""
    errors, levels = (cells.target - prediction) * cells.weight[:, None], prediction.shape[1]
    hessian = compute_gram(design, cells.weight, list_ridges(cells, head.term, HISTORY_RIDGE))[None]
    if levels > 1:
        hessian = compute_level_hessians(design, prediction, cells.weight, LEVEL_RIDGE)
        errors *= 1 - 1 / levels  # every level's logit moves
    sets = bootstrap_coefficients(
        head.coefficient[0], design, errors, hessian, multipliers[cells.row]
    )
    return head._replace(coefficient=sets)


def _exclude_fold(cells: OutOfFoldPredictions, fold: int) -> OutOfFoldPredictions:
    rows = assign_folds(cells.row) != fold
    return OutOfFoldPredictions(*(member[rows] for member in cells)) if rows.any() else cells


def _draw_coefficient_noise(hessian: Array, draws: int, rng: np.random.Generator) -> Array:
    """(draws, width, terms), each with covariance the inverse of its Hessian."""
    root = np.linalg.cholesky(hessian).transpose(0, 2, 1)
    return np.linalg.solve(root, rng.standard_normal((*hessian.shape[:2], draws))).transpose(
        2, 0, 1
    )


def _regress_number(
    marginal: float, cells: OutOfFoldPredictions, term: Array, draws: int, rng: np.random.Generator
) -> Head:
    """`marginal` is the Gaussian's deviation of the column when nothing else is known."""
    design, log_deviation = build_design(cells, term), cells.history[:, LOG_DEVIATION]
    ridges = list_ridges(cells, term, HISTORY_RIDGE if log_deviation.any() else NUMBER_RIDGE)

    def fit_weighted(deviations: Array) -> tuple[Array, Array, Array, Array]:
        """A row with missing predictors has a larger error, in proportion to its deviation."""
        weight = cells.weight * (np.median(deviations) / deviations) ** 2
        hessian = compute_gram(design, weight, ridges)
        estimate = np.linalg.solve(hessian, (design.T * weight) @ cells.target).T
        return weight, hessian, estimate, (cells.target - design @ estimate.T)[:, 0]

    # The Gaussian's ridge inflates its variances and compresses their range. A line maps the
    # typical one to the residuals' variance, and the marginal one to the column's own, 1.
    freedom, typical_variance = max(len(design) - len(term), 1), np.median(cells.deviation) ** 2
    weight, _, _, residuals = fit_weighted(cells.deviation + SCALE_FLOOR)
    variance = weight @ residuals**2 / freedom
    slope = np.clip((1 - variance) / max(marginal**2 - typical_variance, 1e-9), 1.0, MAX_SLOPE)
    excess = float(np.clip(typical_variance - variance / slope, 0.0, cells.deviation.min() ** 2))
    deviations = discount_deviation(cells.deviation, excess) + SCALE_FLOOR
    weight, hessian, estimate, residuals = fit_weighted(deviations)
    # The error also grows with the smoother's deviation, by a power from 0 to 1.
    centred = log_deviation - log_deviation.mean()
    log_errors = np.log(np.abs(residuals) / deviations + 1e-3)
    history_power = np.clip(centred @ log_errors / (centred @ centred + 1.0), 0, 1)
    squares = weight @ (residuals / np.exp(history_power * log_deviation)) ** 2 + 1e-12
    sigma = np.sqrt(squares / np.append(freedom, rng.chisquare(freedom, draws)))
    shifts = sigma[1:, None, None] * _draw_coefficient_noise(hessian[None], draws, rng)
    # The power gives sigma at the typical deviation, and about the column's own standard
    # deviation, 1, when nothing is known.
    log_typical = np.log(np.median(deviations))
    log_ratio = log_typical - np.log(discount_deviation(marginal, excess))
    log_sigma = np.log(sigma[0]) + history_power * np.median(log_deviation)
    power = 1 + (log_sigma - log_ratio) * log_ratio / (log_ratio**2 + POWER_RIDGE)
    scale = np.zeros((draws + 1, SCALE_FEATURES))
    scale[:, 0], scale[:, 1] = np.log(sigma) - power * log_typical, power
    scale[:, -1] = history_power
    return _build_head(term, estimate, shifts, scale)._replace(excess_variance=excess)


def _regress_levels(
    cells: OutOfFoldPredictions, term: Array, draws: int, rng: np.random.Generator
) -> Head:
    levels = cells.target.shape[1]
    rows = slice(LEVEL_BUDGET // (levels * len(term)))
    design, target, weight = (
        build_design(cells, term, rows),
        cells.target[rows],
        cells.weight[rows],
    )
    estimate = fit_level_terms(design, target, weight, LEVEL_RIDGE)
    hessian = compute_level_hessians(
        design, softmax(design @ estimate.T, axis=1), weight, LEVEL_RIDGE
    )
    shifts = _draw_coefficient_noise(hessian, draws, rng) * np.sqrt(1 - 1 / levels)
    return _build_head(term, estimate, shifts, np.zeros((draws + 1, SCALE_FEATURES)))


def _build_head(term: Array, estimate: Array, shifts: Array, scale: Array) -> Head:
    sets = np.concatenate([estimate[None], estimate + shifts])
    return Head(term, sets, np.zeros(SOURCES), scale, np.array([-30.0, 30.0]))
