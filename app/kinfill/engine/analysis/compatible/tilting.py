"""Calibrates the imputation model's draws of the covariates to the whole completed table.

That model was fitted to a sample of the observed rows, which is biased when missingness depends
on the outcome. So its density g(x | z) is tilted to g(x | z) exp(gamma . T(x, z)), where T holds
the covariates and their products with each other and with the other columns z. Among a unit's
value and alternatives drawn from g, the value follows a conditional logit in gamma, for any
number of alternatives. Drawing gamma from that posterior gives the draws their uncertainty.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from kinfill.engine.analysis.families.base import (
    Likelihood,
    build_summation,
    draw_normal,
    find_mode,
)
from kinfill.engine.core.arrays import Array

MAX_PRODUCTS = 300
UNITS_PER_PRODUCT = 10
PRIOR_PRECISION = 1.0
CHUNK_CELLS = 2_000_000


class Tilt:
    def __init__(
        self, current: Array, alternatives: Array, context: Array, units: Array, weights: Array
    ) -> None:
        """`current`: (row_count, q) features of x. `alternatives`: (count, row_count, q).

        `context`: (row_count, p) an intercept, then features of z. `units`: (row_count,) from 0.
        """
        self._choices = np.concatenate([current[None], alternatives], dtype=np.float32)
        self._context, self._units = context.astype(np.float32), units
        self._summation = build_summation(units)
        self._weights = self._summation @ weights / np.bincount(units)
        self._left, self._right = self._select_products()
        self._mode = self._gamma = np.zeros(len(self._left))

    def update(self, current: Array, rng: np.random.Generator, *, refit: bool) -> None:
        """Draw gamma. Without `refit`, take one Newton step with the last information matrix."""
        self._choices[0] = current
        if refit:
            self._mode, self._information = find_mode(
                self._evaluate, self._mode, PRIOR_PRECISION, 0.1
            )
            self._factor = cho_factor(self._information)
        else:
            score = self._compute_score(self._compute_probabilities(self._mode))
            self._mode = self._mode + cho_solve(self._factor, score - PRIOR_PRECISION * self._mode)
        self._gamma = draw_normal(self._mode, self._information, rng)

    def compute_log_weights(self, features: Array, rows: Array) -> Array:
        """(count, len(rows)), for `features` of shape (count, len(rows), q)."""
        return self._compute_exponent(self._gamma, features, self._context[rows])

    def _select_products(self) -> tuple[Array, Array]:
        """Indices into x and into (x, z): means and squares, then the most correlated pairs."""
        width = self._choices.shape[2]
        columns = np.column_stack([self._choices[0], self._context])
        columns /= np.linalg.norm(columns, axis=0) + 1e-9
        left, right = np.triu_indices(width, m=columns.shape[1])
        is_required = (left == right) | (right == width)
        strength = np.abs(columns[:, :width].T @ columns)[left, right] + is_required
        count = 2 * width + min(MAX_PRODUCTS, len(self._weights) // UNITS_PER_PRODUCT)
        selected = np.argsort(-strength, kind="stable")[:count]
        return left[selected], right[selected]

    def _compute_exponent(self, gamma: Array, features: Array, context: Array) -> Array:
        width = features.shape[2]
        matrix = np.zeros((width + context.shape[1], width), np.float32)
        matrix[self._right, self._left] = gamma
        slopes = np.dot(features.reshape(-1, width), matrix[:width]).reshape(features.shape)
        slopes += context @ matrix[width:]
        return np.asarray(np.einsum("krq,krq->kr", slopes, features))

    def _compute_probabilities(self, gamma: Array) -> Array:
        """(1 + count, unit_count), with the unit's own value first."""
        exponent = self._compute_exponent(gamma, self._choices, self._context)
        return np.asarray(softmax(np.ascontiguousarray((self._summation @ exponent.T).T), axis=0))

    def _compute_score(self, probabilities: Array) -> Array:
        residual = -probabilities * self._weights
        residual[0] += self._weights
        weighted = self._choices * residual[:, self._units, None].astype(np.float32)
        width = weighted.shape[2]
        moments = np.column_stack(
            [
                weighted.reshape(-1, width).T @ self._choices.reshape(-1, width),
                weighted.sum(axis=0).T @ self._context,
            ]
        )
        return moments[self._left, self._right].astype(float)

    def _evaluate(self, gamma: Array) -> Likelihood:
        probabilities = self._compute_probabilities(gamma)
        information = np.zeros((len(gamma), len(gamma)))
        unit_count, choice_count = len(self._weights), len(self._choices)
        chunk_size = max(
            CHUNK_CELLS * unit_count // (len(self._units) * choice_count * len(gamma)), 1
        )
        for start in range(0, unit_count, chunk_size):
            units = slice(start, start + chunk_size)
            summation = self._summation[units]
            rows = summation.indices
            choices = self._choices[:, rows].transpose(1, 0, 2)
            context = np.repeat(self._context[rows, None], choice_count, axis=1)
            products = choices[..., self._left] * np.dstack([choices, context])[..., self._right]
            totals = (
                np.add.reduceat(products, summation.indptr[:-1])
                if len(rows) > summation.shape[0]
                else products
            )
            probability = probabilities[:, units].T[..., None].astype(np.float32)
            totals -= (probability * totals).sum(axis=1, keepdims=True)
            totals *= np.sqrt(probability * self._weights[units, None, None])
            flat = totals.reshape(-1, len(gamma)).astype(float)
            information += flat.T @ flat
        value = self._weights @ np.log(probabilities[0] + 1e-300)
        return Likelihood(value, self._compute_score(probabilities), information)
