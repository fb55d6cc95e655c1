"""Draws follow a column's own distribution, whatever its skew, spikes, outliers and classes."""

import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

from kinfill import Imputer
from kinfill.engine.columns.outliers import find_plausible_range, mask_outliers
from kinfill.engine.features.transform_selection import select_transforms
from kinfill.estimator import InputWarning
from tests.deployment.make_fixture import DATA_DIRECTORY

ROW_COUNT = 1200


@cache
def simulate_markers():
    """The complete table, and a copy with 30% of each marker hidden."""
    rng = np.random.default_rng(0)
    severity = rng.normal(size=ROW_COUNT)
    latent = 0.6 * severity + 0.8 * rng.normal(size=(4, ROW_COUNT))
    markers = {
        "log_normal": np.exp(2 * latent[0]).round(4),
        "zero_inflated": np.where(latent[1] > 0, np.exp(1.5 * latent[1]) - 0.9, 0).round(2),
        "saturation": (100 - np.exp(latent[2])).round(1),
        "capped": np.minimum(45 + 20 * latent[3], 60).round(1),
    }
    hidden = {name: np.where(rng.random(ROW_COUNT) < 0.3, np.nan, x) for name, x in markers.items()}
    return pl.DataFrame(markers), pl.DataFrame(hidden | {"severity": severity}).fill_nan(None)


def collect_draws(frame, draws, name):
    return np.concatenate([draw[name].filter(frame[name].is_null()).to_numpy() for draw in draws])


@pytest.mark.parametrize("method", ["auto", "regression", "neural", "tree"])
def test_draws_and_estimates_follow_skewed_and_bounded_columns(method):
    truth, frame = simulate_markers()
    imputer = Imputer(method).fit(frame)
    draws, best = imputer.draws(frame, 10), imputer.transform(frame)
    for name in truth.columns:
        drawn = collect_draws(frame, draws, name)
        assert ks_2samp(drawn, truth[name]).statistic < 0.08, name
    drawn = collect_draws(frame, draws, "log_normal")
    assert np.mean(drawn <= frame["log_normal"].min()) < 0.01
    assert np.log(drawn).std() == pytest.approx(2, rel=0.1)
    # The inverse of the mean logarithm would be about a quarter of the mean.
    estimates = collect_draws(frame, [best], "log_normal")
    assert 0.6 < estimates.mean() / frame["log_normal"].mean() < 1.5


def test_a_sum_stays_raw_and_a_product_takes_logarithms():
    parts = np.exp(np.random.default_rng(0).normal(size=(500, 4)) * 0.8)
    values = np.column_stack([parts, parts[:, 0] + parts[:, 1], parts[:, 2] * parts[:, 3]])
    transforms = select_transforms(values, np.ones(6, bool), np.zeros(6, bool))
    assert transforms.power.tolist() == [1, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("rules", [{}, {"weight": {"max": 300}}], ids=["default", "max"])
def test_a_weight_in_grams_is_kept_and_named_but_not_used(method, rules):
    frame = pl.read_csv(DATA_DIRECTORY / "faults/one_typo_in_grams.csv")
    imputer = Imputer(method, columns=rules).fit(frame)
    with pytest.warns(InputWarning, match="'weight' .* impossible"):
        draws = [*imputer.draws(frame, 5), imputer.transform(frame)]
    filled = collect_draws(frame, draws, "weight")
    assert 30 < filled.min() < 65 < np.median(filled) < 75 < filled.max() < 115
    assert draws[0]["weight"][6] == frame["weight"][6] > 10_000
    assert any(re.search(r"'weight' has a gross outlier in row 7\b", w) for w in imputer.warnings_)
    records = frame[6].with_columns(height=pl.lit(None, pl.Float64))
    without_weight = records.with_columns(weight=pl.lit(None, pl.Float64))
    with pytest.warns(InputWarning):
        height = imputer.transform(records)["height"][0]
    assert height == pytest.approx(imputer.transform(without_weight)["height"][0], abs=3)


@pytest.mark.parametrize("factor", [1000, 10, 0.1, 0.01])
def test_a_value_in_another_unit_is_an_outlier(factor):
    values = np.random.default_rng(0).normal(70, 9, 250)
    values[[3, 9]] *= factor
    outliers = mask_outliers(values, find_plausible_range(values, True))
    assert np.flatnonzero(outliers).tolist() == [3, 9]


def test_heavy_tails_have_no_outliers():
    rng = np.random.default_rng(0)
    samples = [
        values
        for size in (40, 300, 3000)
        for _ in range(30)
        for values in (
            np.exp(2 * rng.normal(size=size)),
            rng.exponential(size=size),
            rng.pareto(1.5, size),
            rng.standard_t(4, size),
            rng.poisson(3, size).astype(float),
        )
    ]
    flagged = [mask_outliers(x, find_plausible_range(x, True)).any() for x in samples]
    assert np.mean(flagged) < 0.01


def test_each_class_is_filled_on_its_own_scale(method):
    rng = np.random.default_rng(0)
    scales = {"albumin": (3.1, 0.5), "pH": (7.4, 0.07), "platelets": (250, 60), "sodium": (140, 4)}
    tests = rng.choice(list(scales), 800)
    values = np.array([rng.normal(*scales[test]) for test in tests]).round(2)
    values[np.flatnonzero(tests == "pH")[0]] = 740
    hidden = (rng.random(800) < 0.2) & (values != 740)
    frame = pl.DataFrame({"test": tests, "value": np.where(hidden, np.nan, values)}).fill_nan(None)
    imputer = Imputer(method, columns={"test": {"match": "exact"}}).fit(frame)
    for filled in (*imputer.draws(frame, 10), imputer.transform(frame)):
        for test, (mean, deviation) in scales.items():
            own = filled["value"].to_numpy()[hidden & (tests == test)]
            assert np.abs(own - mean).max() < 4 * deviation, test
