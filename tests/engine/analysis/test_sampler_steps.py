"""The steps of the compatible sampler, against results that are known in closed form."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from kinfill.engine.analysis.compatible.rejection import (
    ACCEPTANCE_FLOORS,
    MAX_DRAWS_PER_CANDIDATE,
    draw_accepted_candidates,
)
from kinfill.engine.analysis.compatible.selection import is_selected_on_outcome
from kinfill.engine.analysis.families.base import Sample
from kinfill.engine.analysis.families.logistic import LogisticPosterior


def draw_normal_candidates(outcomes, error_variance, candidate_count):
    """The prior is standard normal. Also returns the number of draws that were made."""
    rng, sizes = np.random.default_rng(0), []

    def compute_log_likelihood(values, indices=slice(None)):
        return (outcomes[indices] - values) ** 2 / (-2 * error_variance)

    def draw_batch(indices, count):
        values = rng.normal(size=(count, len(indices)))
        sizes.append(values.size)
        return {"x": values}, compute_log_likelihood(values, indices)

    values, log_weights = draw_accepted_candidates(
        draw_batch, len(outcomes), candidate_count, ACCEPTANCE_FLOORS, rng
    )
    weights = softmax(log_weights + compute_log_likelihood(values["x"]), axis=0)
    return (weights * values["x"]).sum(axis=0), sum(sizes)


def test_rejection_reaches_the_posterior_of_an_improbable_outcome():
    outcomes = np.repeat([3.0, 0.0], [500, 9500])
    means, _ = draw_normal_candidates(outcomes, 0.25, 24)
    # Without rejection, 24 candidates give about 1.9.
    assert means[:500].mean() == pytest.approx(3 / 1.25, abs=0.06)
    assert means[500:].mean() == pytest.approx(0, abs=0.01)


def test_rejection_is_bounded_when_no_candidate_is_likely():
    _, draw_count = draw_normal_candidates(np.full(1000, 50.0), 0.01, 20)
    assert draw_count < 1.5 * MAX_DRAWS_PER_CANDIDATE * 1000 * 20


@pytest.mark.parametrize(("driver", "expected"), [("outcome", True), ("predictor", False)])
def test_selection_on_the_outcome_is_told_from_selection_on_a_predictor(driver, expected):
    rng = np.random.default_rng(0)
    predictor = rng.normal(size=1000)
    outcome = rng.normal(predictor)
    is_missing = rng.random(1000) < expit({"outcome": outcome, "predictor": predictor}[driver])
    predictors = np.column_stack([np.ones(1000), predictor])
    assert is_selected_on_outcome(is_missing[:, None], outcome[:, None], predictors) is expected


def test_the_logistic_posterior_is_centred_on_firths_estimate():
    ones, zeros = np.ones(20), np.zeros(20)
    response = 1.0 * (np.arange(20) < 3)
    sample = Sample(ones[:, None], response, ones, zeros, zeros, ones, zeros, zeros, False)
    posterior, rng, draws = LogisticPosterior(), np.random.default_rng(0), []
    for _ in range(1500):
        posterior.update(sample, ones > 0, rng)
        draws.append(posterior.coefficients[0])
    # The maximum likelihood estimate is 0.12 lower.
    assert np.mean(draws) == pytest.approx(logit(3.5 / 21), abs=0.05)
