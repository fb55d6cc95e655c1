"""Detects whether the covariates' missingness depends on the outcome."""

import numpy as np
from scipy.stats import chi2

from kinfill.engine.core.arrays import Array

SIGNIFICANCE_LEVEL = 0.01


def is_selected_on_outcome(missing_mask: Array, outcome: Array, predictors: Array) -> bool:
    """A score test of each column of `missing_mask` on `outcome`, with Bonferroni's correction.

    Each argument is (row_count, width). `predictors` has an intercept, and is partialled out.
    """
    columns = np.column_stack([missing_mask, outcome])
    columns -= predictors @ np.linalg.lstsq(predictors, columns)[0]
    columns /= np.linalg.norm(columns, axis=0) + 1e-9
    correlations = columns[:, : missing_mask.shape[1]].T @ columns[:, missing_mask.shape[1] :]
    critical_value = chi2.isf(SIGNIFICANCE_LEVEL / max(correlations.size, 1), 1)
    return bool((len(columns) * correlations**2 > critical_value).any())
