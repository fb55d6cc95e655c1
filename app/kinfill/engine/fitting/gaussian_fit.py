"""Fits the Gaussian by EM, with a ridge chosen on held-out cells."""

from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy.linalg import inv

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.core.jit import compile_entry
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.predictors.gaussian import (
    Gaussian,
    compute_conditional_means,
    fill_conditional_means,
    load_row,
    new_conditional,
)
from kinfill.engine.sampling.folds import FOLDS, assign_folds
from kinfill.engine.sampling.sample import TrainingSample

RIDGES = (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0)
MIN_PILOT_RIDGE, PILOT_STEPS, MIN_RIDGE_FACTOR = 0.02, 2, 0.01
# The squared missing fraction times the features per observed value. Below it, intervals cover.
MAX_LEAKAGE = 0.04
MAX_STEPS = 40
TOLERANCE = 3e-3
# Multiply-adds. A row's conditional covariance has cubic cost, so it is estimated from a sample.
COVARIANCE_BUDGET = 1e7
STEPS_BUDGET = 4e9


class GaussianFit(NamedTuple):
    full_fit: Gaussian
    fold_fits: list[Gaussian]  # one per fold, fitted to the other folds
    relevance: (
        Array  # (column_count, feature_count) a feature's association; 0 for the column's own
    )


def predict_means_out_of_fold(
    sample: TrainingSample, gaussians: list[Gaussian], rows: Array, hidden: Array
) -> Array:
    """Each row's conditional means, by the Gaussian that never saw it."""
    filled, folds = sample.features[rows], assign_folds(rows)

    def fill(fold: int) -> None:
        own = folds == fold
        filled[own] = compute_conditional_means(
            sample.layout, gaussians[fold], filled[own], hidden[own]
        )

    list(sample.map(fill, range(FOLDS)))
    return np.asarray(filled)


class _Moments(NamedTuple):
    mean: Array
    covariance: Array

    @property
    def variances(self) -> Array:
        """With a floor, so that a ridge shrinks a rare level's feature more than a common one's."""
        return np.asarray(np.maximum(np.diag(self.covariance), 0.2))

    def gaussian(self, ridge: float | Array) -> Gaussian:
        diagonal = np.diag(ridge * self.variances)
        precision = inv(self.covariance + diagonal, check_finite=False, assume_a="pos")
        return build_struct(Gaussian, mean=self.mean, precision=precision)


class _Estimator:
    """The state of EM on some of a sample's rows."""

    def __init__(self, sample: TrainingSample, rows: Array | slice) -> None:
        self._layout, self._features = sample.layout, sample.features[rows]
        self._missing_mask = sample.missing_mask[rows]
        hidden_features = self._missing_mask[:, self._layout.feature_columns]
        mean = self._features.sum(axis=0) / np.maximum((~hidden_features).sum(axis=0), 1)
        self.filled = np.where(hidden_features, mean, self._features)
        self.unexplained = np.diag(hidden_features.mean(axis=0) * self.filled.var(axis=0))
        self.moments = _compute_moments(self.filled, self.unexplained)
        self.cubic_cost = float(np.mean(hidden_features.sum(axis=1).astype(float) ** 3))

    def run_step(self, ridge: Array) -> float:
        """Returns the largest change of a covariance."""
        layout, features, missing_mask = self._layout, self._features, self._missing_mask
        gaussian, before = self.moments.gaussian(ridge / 2), self.moments
        sampled = max(100, int(COVARIANCE_BUDGET / (self.cubic_cost + 1)))
        self.filled = compute_conditional_means(layout, gaussian, features, missing_mask)
        self.unexplained = _compute_missing_covariance(
            layout, gaussian, features[:sampled], missing_mask[:sampled]
        )
        self.moments = _compute_moments(self.filled, self.unexplained)
        return float(np.abs(self.moments.covariance - before.covariance).max())


def fit_gaussian(sample: TrainingSample, rng: np.random.Generator) -> GaussianFit:
    (row_count, feature_count), full = sample.features.shape, _Estimator(sample, slice(None))
    separate = [
        _Estimator(sample, sample.fold != fold)
        for fold in range(FOLDS * _has_sparse_column(sample))
    ]

    def list_fold_moments() -> list[_Moments]:
        return [estimator.moments for estimator in separate] or [
            _compute_moments(full.filled[sample.fold != fold], full.unexplained)
            for fold in range(FOLDS)
        ]

    ridge = np.full(feature_count, _guess_ridge(sample))
    step_cost = row_count * (full.cubic_cost / 6 + feature_count**2 / 8)
    step_count = int(np.clip(STEPS_BUDGET / step_cost, 6, MAX_STEPS))
    for step in range(step_count if sample.missing_mask.any() else 0):
        if step == 3:
            ridge = _choose_ridge(sample, full.moments, list_fold_moments(), rng)
        change, *_ = sample.map(_Estimator.run_step, [full, *separate], repeat(ridge))
        if step > 3 and change < TOLERANCE:
            break

    folds = list_fold_moments()
    ridge = _choose_ridge(sample, full.moments, folds, rng)
    fold_fits = [fold.gaussian(ridge) for fold in folds]
    relevance = _compute_relevance(sample.layout, full.moments)
    return GaussianFit(full.moments.gaussian(ridge), fold_fits, relevance)


def _has_sparse_column(sample: TrainingSample) -> bool:
    """Whether each fold needs its own EM.

    The values that EM fills in repeat a column's fit to all its observed values. Folds that share
    them would know their held-out cells, the more so the fewer those are for each feature.
    """
    row_count, feature_count = sample.features.shape
    missing_count = int(sample.missing_mask.sum(axis=0).max())
    leverage = feature_count / max(row_count - missing_count, 1)
    return bool((missing_count / row_count) ** 2 * leverage > MAX_LEAKAGE)


def _compute_moments(filled: Array, unexplained: Array) -> _Moments:
    mean = filled.mean(axis=0)
    centred = filled - mean
    return _Moments(mean, centred.T @ centred / len(filled) + unexplained)


def _compute_fold_moments(
    sample: TrainingSample, filled: Array, unexplained: Array
) -> list[_Moments]:
    return [_compute_moments(filled[sample.fold != fold], unexplained) for fold in range(FOLDS)]


def _guess_ridge(sample: TrainingSample) -> float:
    row_count, feature_count = sample.features.shape
    return float(min(0.3, 0.3 * feature_count / row_count))


def _compute_ridge_factors(sample: TrainingSample, moments: _Moments) -> Array:
    """(feature_count,) up to 1. A number's is in proportion to its unexplained variance.

    Unrelated columns need a large ridge, which would otherwise blur the close relations of others.
    """
    is_numeric = ~sample.layout.nominal[sample.layout.feature_columns]
    pilot_ridge, factors = max(_guess_ridge(sample), MIN_PILOT_RIDGE), np.ones(len(is_numeric))
    for _ in range(PILOT_STEPS if is_numeric.any() else 0):
        precision = moments.gaussian(pilot_ridge * factors).precision
        unexplained = (1 / (np.diag(precision) * moments.variances))[is_numeric]
        factors[is_numeric] = np.clip(
            unexplained / np.quantile(unexplained, 0.9), MIN_RIDGE_FACTOR, 1
        )
    return factors


def _choose_ridge(
    sample: TrainingSample, moments: _Moments, folds: list[_Moments], rng: np.random.Generator
) -> Array:
    layout, (count, column_count) = sample.layout, sample.missing_mask.shape
    rows = np.arange(int(np.clip(20_000 / column_count, 100, 1500))) % count
    features, missing_mask = sample.features[rows], sample.missing_mask[rows]
    holdout_mask = (rng.random(missing_mask.shape) < 0.15) & sample.maskable[rows]
    hidden_mask = sample.add_derived_cells(missing_mask | holdout_mask)
    scored = holdout_mask[:, layout.feature_columns]
    ridges, errors = np.outer(RIDGES[::-1], _compute_ridge_factors(sample, moments)), []
    for ridge in ridges:
        gaussians = list(sample.map(_Moments.gaussian, folds, [ridge] * FOLDS))
        squared = (
            predict_means_out_of_fold(sample, gaussians, rows, hidden_mask) - features
        ) ** 2 * scored
        errors.append(np.sqrt(np.add.reduceat(squared.sum(axis=0), layout.start[:-1])).sum())
        if len(errors) > np.argmin(errors) + 2:  # two smaller ridges were both worse
            break
    return np.asarray(ridges[np.argmin(errors)])


def _compute_relevance(layout: FeatureLayout, moments: _Moments) -> Array:
    """Partial correlation measures what a feature adds; correlation, what it can replace."""
    strength = np.zeros_like(moments.covariance)
    for matrix, fraction in ((moments.gaussian(0.05).precision, 1.0), (moments.covariance, 0.5)):
        scale = np.sqrt(np.maximum(np.diag(matrix), 0.02))
        strength += fraction * np.abs(matrix / scale / scale[:, None])
    relevance = np.maximum.reduceat(strength, layout.start[:-1], axis=0) + 1e-6
    relevance[layout.feature_columns, np.arange(len(layout.level))] = 0.0
    # The second feature of two is redundant.
    relevance[:, layout.start[:-1][np.diff(layout.start) == 2] + 1] = 0.0
    return np.asarray(relevance)


@compile_entry
def _compute_missing_covariance(
    layout: FeatureLayout, gaussian: Gaussian, features: Array, hidden: Array
) -> Array:
    """The mean over rows of the missing values' conditional covariance, U⁻¹U⁻ᵀ."""
    total = np.zeros(gaussian.precision.shape)
    inverse = np.empty(gaussian.precision.shape)
    conditional = new_conditional(layout)
    factor, missing_features = conditional.factor, conditional.missing_features
    for row in range(len(features)):
        load_row(features[row], hidden[row], conditional)
        count = fill_conditional_means(layout, gaussian, conditional)
        for i in range(count - 1, -1, -1):
            for j in range(count - 1, i - 1, -1):
                value = 1.0 / factor[i, i] if i == j else 0.0
                for k in range(i + 1, count):
                    value -= factor[i, k] * inverse[j, k]
                inverse[i, j] = inverse[j, i] = value / factor[i, i]
        for i in range(count):
            for j in range(count):
                total[missing_features[i], missing_features[j]] += inverse[i, j] / len(features)
    return total
