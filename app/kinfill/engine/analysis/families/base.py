"""What every family takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinfill.engine.core.arrays import Array

MAX_NEWTON_STEPS = 25
# The prior precision of a standardised coefficient. It keeps a separated posterior proper.
PRIOR_PRECISION = 0.1


class Sample(NamedTuple):
    """The analysed rows of one completed table. Each array has a first axis of `row_count`."""

    design: Array  # (row_count, coefficient_count) float64, with any intercept first
    response: Array  # float64; for the mean of a category, a column for each level
    event: Array  # bool
    offset: Array
    strata: Array  # int64, from 0
    weights: Array
    groups: Array  # int64, from 0: of the random effects, or else the independent units
    random_design: Array  # (row_count, effect_count) float64
    is_robust: bool

    def select_rows(self, rows: Array) -> Sample:
        members: list[Any] = [member[rows] for member in self[:-1]]
        return Sample._make([*members, self.is_robust])


class Fit(NamedTuple):
    coefficients: Array
    covariance: Array
    df_complete: float


class FitError(Exception):
    """`cause` may hold `{term}`, for the name of the coefficient at `index`."""

    def __init__(self, cause: str, index: int = 0, path: str = "terms") -> None:
        super().__init__(cause)
        self.cause, self.index, self.path = cause, index, path


class Likelihood(NamedTuple):
    value: float
    score: Array
    information: Array


class Posterior(ABC):
    """A Markov chain over the parameters of the outcome's model."""

    coefficients: Array

    def has_dominant_row(self, sample: Sample, row_mask: Array) -> bool:
        """Whether the outcome of one row at `row_mask` could outweigh most of the others."""
        return False

    @abstractmethod
    def update(self, sample: Sample, observed_mask: Array, rng: np.random.Generator) -> None:
        """Draw the parameters given the rows at `observed_mask`, whose response is known."""

    @abstractmethod
    def compute_log_likelihood(self, sample: Sample, rows: Array, predictor: Array) -> Array:
        """Relative to each row's maximum over the predictor, so at most zero.

        `predictor`: (candidate_count, len(rows)), without offset.
        """


class GenerativePosterior(Posterior):
    @abstractmethod
    def draw_response(self, sample: Sample, rng: np.random.Generator) -> Array:
        """(row_count,) a new response for each row."""


def build_summation(groups: Array) -> sparse.csr_array:
    """(group_count, row_count): multiplying by it sums the rows of each group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def require_clusters(sample: Sample) -> None:
    if sample.groups.max() == 0:
        raise FitError("robust standard errors need at least 2 clusters", path="imputation")


def compute_sandwich(sample: Sample, covariance: Array, scores: Array) -> Array:
    """The cluster-robust covariance, from each row's weighted score."""
    require_clusters(sample)
    influence = build_summation(sample.groups) @ scores @ covariance
    return np.asarray(influence.T @ influence)


def limit_df(sample: Sample, df: int) -> int:
    """Clustered rows have no more degrees of freedom than their clusters."""
    return max(min(df, int(sample.groups.max())), 1)


def find_mode(
    evaluate: Callable[[Array], Likelihood],
    start: Array,
    precision: Array | float,
    tolerance: float,
) -> tuple[Array, Array]:
    """Newton's method under a normal prior: the mode and its information."""

    def evaluate_posterior(point: Array) -> Likelihood:
        value, score, information = evaluate(point)
        return Likelihood(
            value - 0.5 * float(np.sum(precision * point**2)),
            score - precision * point,
            information + precision * np.eye(len(point)),
        )

    point, current = start, evaluate_posterior(start)
    for _ in range(MAX_NEWTON_STEPS):
        step = np.linalg.solve(current.information, current.score)
        if np.abs(step).max() < tolerance:
            return point + step, current.information
        for _ in range(30):
            proposed = evaluate_posterior(point + step)
            if proposed.value >= current.value - 1e-10 * abs(current.value):
                point, current = point + step, proposed
                break
            step = step / 2
    return point, current.information


def draw_normal(mean: Array, information: Array, rng: np.random.Generator) -> Array:
    noise = np.linalg.solve(np.linalg.cholesky(information).T, rng.standard_normal(len(mean)))
    return np.asarray(mean + noise)
