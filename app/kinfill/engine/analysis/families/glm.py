"""What the generalised linear models share."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np

from kinfill.engine.analysis.families.base import (
    PRIOR_PRECISION,
    Fit,
    FitError,
    GenerativePosterior,
    Likelihood,
    Sample,
    compute_sandwich,
    draw_normal,
    find_mode,
    limit_df,
)
from kinfill.engine.core.arrays import Array


def fit_glm(sample: Sample, family: Any) -> Fit:
    """`family` is a statsmodels family with its canonical link."""
    from statsmodels.genmod.generalized_linear_model import GLM

    model = GLM(
        sample.response, sample.design, family, offset=sample.offset, var_weights=sample.weights
    )
    with warnings.catch_warnings(action="ignore"):  # separation is detected below
        result = model.fit(maxiter=50, tol=1e-10, rtol=1e-12)
    residual = sample.weights * (sample.response - result.mu)
    curvature = sample.weights * family.variance(result.mu)
    inverse = np.linalg.pinv((sample.design.T * curvature) @ sample.design, 1e-15, hermitian=True)
    # The deviance also converges under separation, but a further Newton step stays large.
    step = inverse @ (residual @ sample.design)
    if not np.abs(sample.design @ step).max() < 1e-3:
        raise FitError(
            "the fit does not converge, because '{term}' separates the outcome's values",
            int(np.abs(step[1:]).argmax()) + 1 if len(step) > 1 else 0,
        )
    return finish_fit(sample, result.params, inverse, residual)


def finish_fit(
    sample: Sample, coefficients: Array, inverse: Array, residual: Array, dispersion: float = 1.0
) -> Fit:
    """Robust errors have the HC1 correction. `residual` is weighted."""
    row_count, df = len(residual), len(residual) - len(coefficients)
    if not sample.is_robust:
        return Fit(coefficients, dispersion * inverse, df)
    covariance = compute_sandwich(sample, inverse, sample.design * residual[:, None])
    group_count = sample.groups.max() + 1
    correction = group_count / (group_count - 1) * (row_count - 1) / df
    return Fit(coefficients, correction * covariance, limit_df(sample, df))


class GlmPosterior(GenerativePosterior):
    """The Laplace approximation, for a family with no dispersion."""

    _mode: Array | None = None

    @staticmethod
    @abstractmethod
    def compute_cumulant(predictor: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def compute_moments(predictor: Array) -> tuple[Array, Array]:
        """The response's mean and variance."""

    @staticmethod
    @abstractmethod
    def compute_variance_slope(mean: Array) -> Array:
        """The derivative of the response's variance with respect to its mean."""

    @staticmethod
    @abstractmethod
    def compute_saturated(response: Array) -> Array:
        """The maximum over the predictor of `response * predictor - cumulant`."""

    def update(self, sample: Sample, observed_mask: Array, rng: np.random.Generator) -> None:
        known = sample.select_rows(observed_mask)
        mode, information = self.find_mode(known)
        # Firth's correction. Without it, every iteration would add the mode's small-sample bias.
        mean, variance = self.compute_moments(known.design @ mode + known.offset)
        influence = np.linalg.solve(information, known.design.T * known.weights)
        leverage = variance * np.einsum("rc,cr->r", known.design, influence)
        score = known.design.T @ (leverage * self.compute_variance_slope(mean)) / 2
        self.coefficients = draw_normal(
            mode + np.linalg.solve(information, score), information, rng
        )

    def find_mode(self, known: Sample) -> tuple[Array, Array]:
        """The mode and its information matrix."""
        design, weights = known.design, known.weights

        def evaluate(coefficients: Array) -> Likelihood:
            predictor = design @ coefficients + known.offset
            mean, variance = self.compute_moments(predictor)
            return Likelihood(
                weights @ (known.response * predictor - self.compute_cumulant(predictor)),
                (weights * (known.response - mean)) @ design,
                (design.T * (weights * variance)) @ design,
            )

        precision = np.r_[1e-4, np.full(design.shape[1] - 1, PRIOR_PRECISION)]
        if self._mode is None:
            self._mode = np.r_[-known.offset.mean(), np.zeros(design.shape[1] - 1)]
        self._mode, information = find_mode(evaluate, self._mode, precision, 1e-2)
        return self._mode, information

    def compute_log_likelihood(self, sample: Sample, rows: Array, predictor: Array) -> Array:
        predictor = predictor + sample.offset[rows]
        response = sample.response[rows]
        log_likelihood = response * predictor - self.compute_cumulant(predictor)
        return np.asarray(log_likelihood - self.compute_saturated(response))

    def predict_mean(self, sample: Sample) -> Array:
        return self.compute_moments(sample.design @ self.coefficients + sample.offset)[0]
