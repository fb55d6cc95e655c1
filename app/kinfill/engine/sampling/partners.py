"""Finds the numbers whose changes within a subject go together."""

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import (
    INTERPOLATED,
    NEXT_PROXIMITY,
    NO_PARTNER,
    PARTNER_COUNT,
    PREVIOUS_PROXIMITY,
    SMOOTHED,
)

MIN_SCORE = 4.0  # in standard errors


def select_partners(z: Array, observed_mask: Array, histories: Array) -> Array:
    """(column_count, PARTNER_COUNT) column indices, strongest first, and then NO_PARTNER.

    `z` is (row_count, column_count), and `histories` has each of those cells' history features.
    """
    proximity = np.minimum(histories[..., PREVIOUS_PROXIMITY] + histories[..., NEXT_PROXIMITY], 1)
    changes = z - histories[..., SMOOTHED] - histories[..., INTERPOLATED]
    changes = np.tanh(changes) * proximity * observed_mask  # so that outliers do not decide it
    squares = changes**2
    scores = np.abs(changes.T @ changes) / np.sqrt(squares.T @ squares + 1e-9)
    np.fill_diagonal(scores, 0.0)
    scores = np.pad(scores, ((0, 0), (0, PARTNER_COUNT)))
    strongest = np.argsort(-scores, axis=1, kind="stable")[:, :PARTNER_COUNT]
    return np.where(np.take_along_axis(scores, strongest, 1) > MIN_SCORE, strongest, NO_PARTNER)
