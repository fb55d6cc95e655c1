"""Logistic regression."""

import numpy as np
from scipy.special import expit

from kinfill.engine.analysis.families.base import Fit, Sample
from kinfill.engine.analysis.families.glm import GlmPosterior, fit_glm
from kinfill.engine.core.arrays import Array


def fit_logistic(sample: Sample) -> Fit:
    from statsmodels.genmod.families import Binomial

    return fit_glm(sample, Binomial())


class LogisticPosterior(GlmPosterior):
    @staticmethod
    def compute_cumulant(predictor: Array) -> Array:
        return np.asarray(np.logaddexp(0, predictor))

    @staticmethod
    def compute_moments(predictor: Array) -> tuple[Array, Array]:
        mean = expit(predictor)
        return mean, mean * (1 - mean)

    @staticmethod
    def compute_variance_slope(mean: Array) -> Array:
        return np.asarray(1 - 2 * mean)

    @staticmethod
    def compute_saturated(response: Array) -> Array:
        return np.zeros_like(response)

    def draw_response(self, sample: Sample, rng: np.random.Generator) -> Array:
        return 1.0 * (rng.random(len(sample.design)) < self.predict_mean(sample))
