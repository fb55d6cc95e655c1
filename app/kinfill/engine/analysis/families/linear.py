"""Linear regression."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from kinfill.engine.analysis.families.base import Fit, GenerativePosterior, Sample, draw_normal
from kinfill.engine.analysis.families.glm import finish_fit
from kinfill.engine.core.arrays import Array

RIDGE = 1e-4
RESIDUAL_DONORS = 101


def fit_linear(sample: Sample) -> Fit:
    from statsmodels.regression.linear_model import WLS

    result = WLS(sample.response, sample.design, sample.weights, hasconst=True).fit()
    residual = sample.weights * result.resid
    return finish_fit(sample, result.params, result.normalized_cov_params, residual, result.scale)


class LinearPosterior(GenerativePosterior):
    def update(self, sample: Sample, observed_mask: Array, rng: np.random.Generator) -> None:
        design, response = sample.design[observed_mask], sample.response[observed_mask]
        weights, width = sample.weights[observed_mask], design.shape[1]
        centre = response.mean()
        gram = (design.T * weights) @ design + RIDGE * np.eye(width)
        mode = np.linalg.solve(gram, (weights * (response - centre)) @ design)
        mode[0] += centre
        self._fitted = design @ mode
        residual = response - self._fitted
        squares = weights @ residual**2 + 1e-100
        self._variance = squares / rng.chisquare(max(weights.sum() - width, 1))
        self._residual = residual * np.sqrt(self._variance * weights.sum() / squares)
        self.coefficients = draw_normal(mode, gram / self._variance, rng)

    def compute_log_likelihood(self, sample: Sample, rows: Array, predictor: Array) -> Array:
        return np.asarray((sample.response[rows] - predictor) ** 2 / (-2 * self._variance))

    def draw_response(self, sample: Sample, rng: np.random.Generator) -> Array:
        """Adds the residual of a row with a similar prediction, which keeps skew and spread."""
        predicted, order = sample.design @ self.coefficients, np.argsort(self._fitted)
        residual = self._residual[order]
        size = min(RESIDUAL_DONORS, len(order))
        position = np.searchsorted(self._fitted[order], predicted)
        first = np.clip(position - size // 2, 0, len(order) - size)
        local_mean = uniform_filter1d(residual, size)[first + size // 2]
        return np.asarray(
            predicted + residual[first + rng.integers(size, size=len(first))] - local_mean
        )
