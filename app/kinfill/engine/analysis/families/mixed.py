"""Linear mixed models with one grouping, fitted by REML as R's `lme4::lmer` does."""

import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.stats import invwishart

from kinfill.engine.analysis.families.base import (
    Fit,
    FitError,
    GenerativePosterior,
    Sample,
    build_summation,
    draw_normal,
)
from kinfill.engine.core.arrays import Array

GIBBS_SWEEPS = 3
RIDGE = 1e-4
MIN_RELATIVE_VARIANCE = 1e-8
# The prior scale of the random effects' covariance, as a fraction of the response's variance.
PRIOR_SCALE = 0.01


class _GroupMoments:
    """The cross-products that generalised least squares needs. The response is the last column."""

    def __init__(self, sample: Sample, row_mask: Array) -> None:
        slopes = sample.random_design[:, 1:]
        scale = slopes.std(axis=0)
        standardised = (slopes - slopes.mean(axis=0)) / np.where(scale > 0, scale, 1)
        self.effects = np.column_stack([sample.random_design[:, 0], standardised])
        columns = np.where(row_mask[:, None], np.column_stack([sample.design, sample.response]), 0)
        summation, masked = build_summation(sample.groups), self.effects * row_mask[:, None]
        self.gram = columns.T @ columns
        # (group_count, effect_count, effect_count) and (group_count, effect_count, column_count)
        self.effect_gram = np.stack([summation @ (masked * z[:, None]) for z in masked.T], axis=1)
        self.cross = np.stack([summation @ (columns * z[:, None]) for z in masked.T], axis=1)

    def marginalise(self, relative: Array) -> tuple[Array, Array]:
        """The Gram matrix with the effects integrated out, and each group's posterior covariance.

        `relative` is the effects' covariance over the residual variance. It may be singular.
        """
        posterior = np.linalg.solve(np.eye(len(relative)) + relative @ self.effect_gram, relative)
        explained = np.tensordot(self.cross, posterior @ self.cross, ((0, 1), (0, 1)))
        return self.gram - explained, posterior


def _estimate_start(moments: _GroupMoments, row_count: int) -> Array:
    """The relative covariance that minimises the profiled REML criterion.

    `MixedLM` loops over the groups in Python at every step, so it starts from this optimum.
    """
    identity, width = np.eye(moments.effects.shape[1]), len(moments.gram) - 1
    lower = np.tril_indices_from(identity)

    def build_covariance(parameters: Array) -> Array:
        factor = np.zeros_like(identity)
        factor[lower] = parameters
        return factor @ factor.T + MIN_RELATIVE_VARIANCE * identity

    def compute_criterion(parameters: Array) -> float:
        relative = build_covariance(parameters)
        gram, _ = moments.marginalise(relative)
        # The determinant of `gram` is that of its design part times the residual sum of squares.
        design_part, whole = np.linalg.slogdet(gram[:-1, :-1])[1], np.linalg.slogdet(gram)[1]
        effects_part = np.linalg.slogdet(identity + relative @ moments.effect_gram)[1].sum()
        return float((effects_part + design_part) / (row_count - width) + whole - design_part)

    start = identity[lower]
    return build_covariance(minimize(compute_criterion, start, method="BFGS", tol=1e-6).x)


def fit_mixed(sample: Sample) -> Fit:
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams

    row_count, width = sample.design.shape
    group_count, effect_count = sample.groups.max() + 1, sample.random_design.shape[1]
    if group_count < 2 or group_count * effect_count >= row_count:
        raise FitError(
            "a mixed model needs at least 2 groups, and more rows than random effects",
            path="random",
        )
    centre, scale = sample.response.mean(), sample.response.std()
    if not scale > 0:
        raise FitError("the outcome is constant", path="outcome")
    sample = sample._replace(response=(sample.response - centre) / scale)
    moments = _GroupMoments(sample, np.ones(row_count, bool))
    model = MixedLM(sample.response, sample.design, sample.groups, moments.effects)
    start = MixedLMParams.from_components(np.zeros(width), _estimate_start(moments, row_count))
    with warnings.catch_warnings(action="ignore"):  # a variance of zero is a valid estimate
        # Gradient methods stall near that boundary, where Powell's method does not.
        result = model.fit(start, method=["bfgs", "powell"], maxiter=200)
    if not result.converged:
        raise FitError("the mixed model does not converge", path="random")
    # As in lme4, the covariance is conditional on the variance components.
    gram, _ = moments.marginalise(np.asarray(result.cov_re) / result.scale)
    covariance = scale**2 * result.scale * np.linalg.inv(gram[:-1, :-1])
    coefficients = scale * np.asarray(result.fe_params)
    coefficients[0] += centre
    variance_count = effect_count * (effect_count + 1) // 2 + 1
    return Fit(coefficients, covariance, max(row_count - width - variance_count, 1))


class MixedPosterior(GenerativePosterior):
    """A Gibbs sampler. The coefficients are drawn with the random effects integrated out."""

    _covariance: Array | None = None

    def update(self, sample: Sample, observed_mask: Array, rng: np.random.Generator) -> None:
        observed = sample.response[observed_mask]
        centre, total_variance = observed.mean(), observed.var() + 1e-100
        moments = _GroupMoments(sample._replace(response=sample.response - centre), observed_mask)
        identity, width = np.eye(moments.effects.shape[1]), sample.design.shape[1]
        if self._covariance is None:
            self._covariance, self._variance = identity * total_variance / 2, total_variance / 2
        for _ in range(GIBBS_SWEEPS):
            gram, posterior = moments.marginalise(self._covariance / self._variance)
            information = gram[:-1, :-1] + RIDGE * np.eye(width)
            mode = np.linalg.solve(information, gram[:-1, -1])
            self.coefficients = draw_normal(mode, information / self._variance, rng)
            mean = posterior @ (moments.cross @ np.r_[-self.coefficients, 1])[..., None]
            noise = np.linalg.cholesky(posterior * self._variance) @ rng.standard_normal(mean.shape)
            effects = (mean + noise)[..., 0]
            self.coefficients[0] += centre
            self._random_part = (moments.effects * effects[sample.groups]).sum(axis=1)
            residual = observed - self._predict_response(sample)[observed_mask]
            self._variance = (residual @ residual + 1e-100) / rng.chisquare(len(residual))
            scale = effects.T @ effects + PRIOR_SCALE * total_variance * identity
            self._covariance = np.atleast_2d(
                invwishart.rvs(len(effects) + len(identity) - 1, scale, random_state=rng)
            )

    def compute_log_likelihood(self, sample: Sample, rows: Array, predictor: Array) -> Array:
        residual = sample.response[rows] - self._random_part[rows] - predictor
        return np.asarray(residual**2 / (-2 * self._variance))

    def draw_response(self, sample: Sample, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(self._predict_response(sample), np.sqrt(self._variance)))

    def _predict_response(self, sample: Sample) -> Array:
        return np.asarray(sample.design @ self.coefficients + self._random_part)
