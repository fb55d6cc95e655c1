"""Cox regression with Efron's ties, strata and case weights, as in R's `survival::coxph`.

The fit is the package `survival`'s: statsmodels' `PHReg` takes no weights, and its robust errors
ignore Efron's ties. The sampler needs a prior, and the same risk sets at every iteration, so its
partial likelihood is computed here.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from kinfill.engine.analysis.families.base import (
    PRIOR_PRECISION,
    Fit,
    FitError,
    Likelihood,
    Posterior,
    Sample,
    build_summation,
    draw_normal,
    find_mode,
    limit_df,
    require_clusters,
)
from kinfill.engine.core.arrays import Array


class _Hazards(NamedTuple):
    risk: Array  # (row_count,) the exponential of the linear predictor
    denominator: Array  # (event_count,)
    increment: Array  # (event_count,) of the baseline hazard


class PartialLikelihood:
    """A tie is the rows that share a stratum and a time. Ties are numbered in that order."""

    def __init__(self, sample: Sample) -> None:
        self._weights, self._events = sample.weights, np.flatnonzero(sample.event)
        time_rank = np.unique(sample.response, return_inverse=True)[1]
        keys, self._tie = np.unique(sample.strata * len(time_rank) + time_rank, return_inverse=True)
        strata = keys // len(time_rank)
        self._stratum_start = np.searchsorted(strata, strata)
        self._stratum_stop = np.searchsorted(strata, strata, "right")
        self._events = self._events[np.argsort(self._tie[self._events], kind="stable")]
        self._event_tie = tie = self._tie[self._events]
        self._sum_rows = build_summation(self._tie)
        self._sum_events = self._sum_rows[:, self._events]
        self._tie_size = np.bincount(tie)[tie]
        self._fraction = (np.arange(len(tie)) - np.searchsorted(tie, tie)) / self._tie_size
        self._event_stop = self._stratum_stop[tie]
        self._event_weight = self._sum_tied_events(self._weights[self._events]) / self._tie_size

    def evaluate(self, design: Array, coefficients: Array) -> Likelihood:
        predictor = design @ coefficients
        hazards = self._compute_hazards(predictor)
        means = self._compute_means(design, hazards)
        expected = self._weights * hazards.risk * self._accumulate(hazards.increment[:, None])[:, 0]
        weights = self._weights[self._events]
        return Likelihood(
            weights @ predictor[self._events] - self._event_weight @ np.log(hazards.denominator),
            weights @ design[self._events] - expected @ design,
            (design.T * expected) @ design - (means.T * self._event_weight) @ means,
        )

    def compute_cumulative_hazard(self, predictor: Array) -> Array:
        """(row_count,) the baseline hazard up to each row's time."""
        return self._accumulate(self._compute_hazards(predictor).increment[:, None])[:, 0]

    def _sum_tied_events(self, values: Array) -> Array:
        return np.asarray((self._sum_events @ values)[self._event_tie])

    def _sum_risk_sets(self, values: Array) -> Array:
        """From (row_count, width) to (event_count, width), less Efron's part of the tied events."""
        later = np.zeros((len(self._stratum_stop) + 1, values.shape[1]))
        np.cumsum((self._sum_rows @ values)[::-1], axis=0, out=later[-2::-1])
        at_risk = later.take(self._event_tie, 0) - later.take(self._event_stop, 0)
        if self._fraction.any():
            at_risk -= self._fraction[:, None] * self._sum_tied_events(values.take(self._events, 0))
        return np.asarray(at_risk)

    def _accumulate(self, values: Array) -> Array:
        """From (event_count, width) to (row_count, width): the transpose of `_sum_risk_sets`."""
        earlier = np.vstack(
            [np.zeros(values.shape[1]), np.cumsum(self._sum_events @ values, axis=0)]
        )
        totals = (earlier[1:] - earlier[self._stratum_start])[self._tie]
        totals[self._events] -= self._sum_tied_events(self._fraction[:, None] * values)
        return np.asarray(totals)

    def _compute_hazards(self, predictor: Array) -> _Hazards:
        risk = np.exp(predictor)
        denominator = self._sum_risk_sets((self._weights * risk)[:, None])[:, 0]
        # Cancellation can leave zero for a diverging fit. NaN makes Newton's method step back.
        denominator[denominator <= 0] = np.nan
        return _Hazards(risk, denominator, self._event_weight / denominator)

    def _compute_means(self, design: Array, hazards: _Hazards) -> Array:
        totals = self._sum_risk_sets(design * (self._weights * hazards.risk)[:, None])
        return np.asarray(totals / hazards.denominator[:, None])


def fit_cox(sample: Sample) -> Fit:
    try:
        from survival.regression import coxph_fit
    except ModuleNotFoundError:
        raise FitError(
            "the family 'cox' needs the package `survival`. Run the service on Python 3.14",
            path="family",
        ) from None

    if not sample.event.any():
        raise FitError("no row has the event", path="event")
    if sample.is_robust:
        require_clusters(sample)
    fit_model = partial(
        coxph_fit,
        sample.response,
        sample.event,
        sample.design,
        strata=sample.strata,
        weights=sample.weights,
    )
    fit = fit_model(cluster=sample.groups if sample.is_robust else None)
    coefficients, inverse = np.array(fit.coefficients), np.array(fit.naive_var or fit.var)
    # The likelihood also converges under separation, but a further Newton step stays large.
    if _mask_determined(inverse, fit.nevent).all() and np.abs(inverse @ fit.first).max() < 1e-3:
        return Fit(coefficients, np.array(fit.var), limit_df(sample, fit.nevent - len(inverse)))
    if not (is_determined := _mask_determined(fit_model(iter_max=0).var, fit.nevent)).all():
        raise FitError(
            "'{term}' is constant within the strata, or follows from the other terms",
            int(is_determined.argmin()),
        )
    raise FitError(
        "the fit does not converge, because '{term}' separates the events from the other rows",
        int(np.abs(coefficients).argmax()),
    )


def _mask_determined(covariance: Array, event_count: int) -> Array:
    """A term with no information has a variance of 0 or, if it is the only term, a huge one."""
    variances = np.diag(covariance)
    return np.asarray((variances > 0) & (variances * event_count < 1e11))


class CoxPosterior(Posterior):
    """Coefficients from the Laplace approximation, and the baseline hazard that they imply."""

    _mode: Array | None = None
    _response: Array | None = None

    def update(self, sample: Sample, observed_mask: Array, rng: np.random.Generator) -> None:
        if sample.response is not self._response:  # the risk sets change only with the table
            self._response = sample.response
            self._likelihood = PartialLikelihood(sample.select_rows(observed_mask))
        design = sample.design[observed_mask]
        self._mode, information = find_mode(
            lambda point: self._likelihood.evaluate(design, point),
            np.zeros(design.shape[1]) if self._mode is None else self._mode,
            PRIOR_PRECISION,
            5e-2,
        )
        self.coefficients = draw_normal(self._mode, information, rng)
        self._hazard = np.zeros(len(observed_mask))
        self._hazard[observed_mask] = self._likelihood.compute_cumulative_hazard(
            design @ self.coefficients
        )

    def compute_log_likelihood(self, sample: Sample, rows: Array, predictor: Array) -> Array:
        event, hazard = sample.event[rows], self._hazard[rows]
        constant = xlogy(event, hazard) + event
        return np.asarray(event * predictor - hazard * np.exp(predictor) + constant)
