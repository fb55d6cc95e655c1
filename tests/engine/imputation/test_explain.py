"""Intervals and probabilities hold the truth as often as they say."""

import numpy as np
import polars as pl
import pytest

from tests.engine.tables import build_clinic_frame, fit_model, hide_cells, impute_records

NUMBERS = ["age", "height", "weight", "bmi", "sbp", "dbp", "crp"]


@pytest.mark.parametrize("fraction", [0.1, 0.4])
def test_intervals_hold_nine_tenths_of_new_values(model, fraction):
    truth = build_clinic_frame(int(150 / fraction), seed=5)
    results = impute_records(model, hide_cells(truth, fraction).to_dicts(), explain=True)
    is_covered = [
        explanation["interval"][0] <= row[name] <= explanation["interval"][1]
        for row, result in zip(truth.to_dicts(), results, strict=True)
        for name, explanation in result["explain"].items()
        if name in NUMBERS
    ]
    assert len(is_covered) > 900
    assert 0.86 <= np.mean(is_covered) <= 0.96  # 87% to 95%, and one standard error


def test_a_two_valued_number_gets_probabilities(method):
    rng = np.random.default_rng(0)
    risk = rng.choice([0.1, 0.5, 0.9], 900)
    arm = 1 + (rng.random(900) < risk)
    model = fit_model(pl.DataFrame({"risk": risk, "arm": arm}), method=method)
    results = impute_records(model, [{"risk": 0.1}, {"risk": 0.9}], explain=True)
    low, high = (result["explain"]["arm"] for result in results)
    assert low["probabilities"]["1"] == pytest.approx(0.9, abs=0.1)
    assert high["probabilities"]["2"] == pytest.approx(0.9, abs=0.1)
    assert set(low["interval"]) <= {1, 2}


def test_a_rare_one_of_two_values_is_not_listed_to_a_restricted_caller():
    frame = pl.DataFrame({"x": np.arange(40) % 7 / 2, "dose": [7.5] * 3 + [0.0] * 37})
    model = fit_model(frame, method="regression")
    listed = [
        set(
            impute_records(model, [{}], explain=True, restricted=restricted)[0]["explain"]["dose"][
                "probabilities"
            ]
        )
        for restricted in (False, True)
    ]
    assert listed == [{"0.0", "7.5"}, {"0.0"}]


@pytest.mark.parametrize("name", ["neural", "tree"])
def test_a_small_neighbourhood_does_not_narrow_the_interval(name):
    """Five donors span two thirds of new values at most."""
    frame = build_clinic_frame(700).select("age", "sbp")
    model = fit_model(frame[:300], method=name, k_max=5)
    results = impute_records(model, frame[300:].drop("sbp").to_dicts(), explain=True)
    low, high = np.array([result["explain"]["sbp"]["interval"] for result in results]).T
    truth = frame[300:]["sbp"].to_numpy()
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.06)


def create_table_with_unrelated_columns():
    """`part` is `shared` and `own` plus an error with a standard deviation of 0.1."""
    rng = np.random.default_rng(0)
    shared, own, *noise = rng.normal(size=(40, 1400))
    columns = {f"other_{index}": values for index, values in enumerate(noise[1:])}
    part = 0.8 * shared + 0.6 * own
    return pl.DataFrame(
        {"shared": shared, "own": own, "part": part + 0.1 * noise[0], **columns}
    ).select(pl.all().round(3))


@pytest.mark.parametrize("method", ["auto", "regression"])
def test_the_intervals_of_rarely_observed_columns_cover(method):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 24)) / 2
    values += rng.normal(size=(1000, 24)) / 2
    sparse, names = values[:600].copy(), [f"x{index}" for index in range(24)]
    sparse[:, :8][rng.random((600, 8)) < 0.95] = np.nan
    sparse[rng.random(sparse.shape) < 0.1] = np.nan
    model = fit_model(pl.DataFrame(sparse, names).fill_nan(None), method=method, discover=False)
    records = pl.DataFrame(values[600:, 8:], names[8:]).to_dicts()
    results = impute_records(model, records, explain=True)
    low, high = np.transpose(
        [[r["explain"][name]["interval"] for name in names[:8]] for r in results]
    )
    truth = values[600:, :8].T
    assert 0.865 <= np.mean((low <= truth) & (truth <= high)) <= 0.96


def test_unrelated_columns_do_not_blur_a_close_relation():
    frame = create_table_with_unrelated_columns()
    model = fit_model(hide_cells(frame[:400], 0.02), discover=False)
    results = impute_records(model, frame[400:].drop("part").to_dicts(), mode="best")
    errors = (
        np.array([result["record"]["part"] for result in results]) - frame["part"][400:].to_numpy()
    )
    assert np.sqrt(np.mean(errors**2)) < 0.12


def test_regressions_interval_holds_without_a_column_that_nearly_determines_the_value():
    frame = create_table_with_unrelated_columns()
    model = fit_model(hide_cells(frame[:400], 0.02), method="regression", discover=False)
    results = impute_records(model, frame[400:].drop("own", "part").to_dicts(), explain=True)
    low, high = np.transpose([result["explain"]["part"]["interval"] for result in results])
    assert (
        0.85
        <= np.mean(frame["part"][400:].is_between(pl.Series(low), pl.Series(high)).to_numpy())
        <= 0.96
    )
