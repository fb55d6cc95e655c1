"""Poisson regression."""

import numpy as np
from scipy.special import xlogy

from kinfill.engine.analysis.families.base import Fit, FitError, Sample
from kinfill.engine.analysis.families.glm import GlmPosterior, fit_glm
from kinfill.engine.core.arrays import Array

MAX_PREDICTOR = 40.0  # its exponential is below the largest rate that numpy draws from
DOMINANT_FRACTION = 0.005  # of all counts; a row in a tail has many times that leverage


def fit_poisson(sample: Sample) -> Fit:
    from statsmodels.genmod.families import Poisson

    if sample.response.min() < 0 or sample.response.max() == 0:
        raise FitError("the counts must not be negative, or all zero", path="outcome")
    return fit_glm(sample, Poisson())


class PoissonPosterior(GlmPosterior):
    def has_dominant_row(self, sample: Sample, row_mask: Array) -> bool:
        """A row's information is in proportion to its count."""
        largest = sample.response.max(initial=0.0, where=row_mask)
        return bool(largest > DOMINANT_FRACTION * sample.response.sum())

    @staticmethod
    def compute_cumulant(predictor: Array) -> Array:
        return np.asarray(np.exp(predictor))

    @staticmethod
    def compute_moments(predictor: Array) -> tuple[Array, Array]:
        mean = np.exp(np.minimum(predictor, MAX_PREDICTOR))
        return mean, mean

    @staticmethod
    def compute_variance_slope(mean: Array) -> Array:
        return np.ones_like(mean)

    @staticmethod
    def compute_saturated(response: Array) -> Array:
        return np.asarray(xlogy(response, response) - response)

    def draw_response(self, sample: Sample, rng: np.random.Generator) -> Array:
        return 1.0 * rng.poisson(self.predict_mean(sample))
