"""Thins the candidates by rejection, so that a row with an improbable outcome gets more draws.

Such a row needs a value from the tail of the covariates' distribution, which a fixed number of
candidates seldom includes. Weighting each accepted candidate by the inverse of its acceptance
probability leaves the target distribution unchanged.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kinfill.engine.analysis.plan import Values
from kinfill.engine.core.arrays import Array

# A candidate is always accepted if its likelihood is at least this fraction of the maximum.
LIKELIHOOD_THRESHOLD = 0.1
ACCEPTANCE_FLOORS = (1 / 64, 1 / 16, 1 / 4, 1.0)
# For a model in which one row, whose value lies far in a tail, can decide the fit.
DEEP_ACCEPTANCE_FLOORS = (1 / 1024, 1 / 256, *ACCEPTANCE_FLOORS)
MAX_DRAWS_PER_CANDIDATE = 4.0  # on average over the rows


class Candidates(NamedTuple):
    """Each array is (candidate_count, row_count)."""

    values: Values
    log_weights: Array


def draw_accepted_candidates(
    draw_batch: Callable[[Array, int], tuple[Values, Array]],
    row_count: int,
    candidate_count: int,
    floors: tuple[float, ...],
    rng: np.random.Generator,
) -> Candidates:
    """`draw_batch(indices, count)` draws at least `count` candidates for each of those rows.

    It also returns their log-likelihoods, relative to the maximum.
    """
    indices, counts = np.arange(row_count), np.zeros(row_count, int)
    batch, log_likelihood = draw_batch(indices, candidate_count)
    floor, batch_size = _choose_floor(log_likelihood, floors), 1
    values = {name: np.empty((candidate_count, row_count)) for name in batch}
    log_weights = np.empty((candidate_count, row_count), np.float32)
    while True:
        acceptance = _compute_acceptance(log_likelihood, floor)
        is_accepted = rng.random(acceptance.shape) < acceptance
        slots = counts[indices] + is_accepted.cumsum(axis=0) - 1
        is_accepted &= slots < candidate_count
        targets = slots[is_accepted], indices[np.nonzero(is_accepted)[1]]
        for name, drawn in batch.items():
            values[name][targets] = drawn[is_accepted]
        log_weights[targets] = -np.log(acceptance[is_accepted])
        counts[indices] += is_accepted.sum(axis=0)
        indices = np.flatnonzero(counts < candidate_count)
        if not len(indices):
            return Candidates(values, log_weights)
        # No batch is larger than the first, which bounds the memory.
        batch_size = min(math.ceil(1.5 * batch_size), candidate_count * row_count // len(indices))
        batch, log_likelihood = draw_batch(indices, batch_size)


def _compute_acceptance(log_likelihood: Array, floor: float) -> Array:
    return np.asarray(np.fmin(np.fmax(np.exp(log_likelihood) / LIKELIHOOD_THRESHOLD, floor), 1.0))


def _choose_floor(log_likelihood: Array, floors: tuple[float, ...]) -> float:
    return next(
        floor
        for floor in floors
        if np.mean(1 / _compute_acceptance(log_likelihood, floor).mean(axis=0))
        <= MAX_DRAWS_PER_CANDIDATE
    )
