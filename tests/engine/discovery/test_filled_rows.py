"""What holds in every observed row holds in filled rows, for every method and both modes."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.model.artifact import dump_model, load_model
from tests.engine.tables import draw_column, fit_model, hide_cells, impute_records

FAULTS = Path(__file__).parents[2] / "data" / "faults"
SITES = ["site_a", "site_b", "site_c", "site_d"]
both_modes = pytest.mark.parametrize("mode", ["draw", "best"])


@cache
def read_fault(name):
    return pl.read_csv(FAULTS / f"{name}.csv", try_parse_dates=True)


@cache
def get_fault_model(name, method="auto"):
    return fit_model(read_fault(name), method=method)


def fill_fault(name, method, mode):
    """The file's own gaps, and then its rows with 40% more of their cells hidden."""
    frame = pl.concat([read_fault(name), hide_cells(read_fault(name), 0.4)])
    answer = fill_frame(get_fault_model(name, method), frame, FillOptions(1, mode))
    assert not answer.unfilled
    assert not [warning for warning in answer.warnings if "rule" in warning]
    return answer.draws[0]


@both_modes
def test_shares_add_to_100(method, mode):
    shares = fill_fault("shares_sum_100", method, mode).drop("age")
    assert set(shares.sum_horizontal()) == {100}
    assert shares.min_horizontal().min() >= 0


@both_modes
def test_discharge_is_after_admission(method, mode):
    filled = fill_fault("discharge_before_admission", method, mode)
    assert (filled["discharged"] > filled["admitted"]).all()


@both_modes
def test_a_part_is_within_its_total(method, mode):
    filled = fill_fault("part_above_total", method, mode)
    assert (filled["direct_bili"] <= filled["total_bili"]).all()
    assert (filled["direct_bili"] == filled["total_bili"]).mean() < 0.03


@both_modes
def test_one_of_a_one_hot_group_is_1(method, mode):
    assert set(fill_fault("one_hot_best", method, mode).select(SITES).sum_horizontal()) == {1}


@both_modes
def test_codes_exist(method, mode):
    filled = fill_fault("number_codes_best", method, mode)
    assert set(filled["clinic_code"]) <= set(read_fault("number_codes_best")["clinic_code"])


def test_one_hot_draws_keep_the_frequencies_and_best_is_the_likeliest_level(method):
    rng = np.random.default_rng(0)
    site = rng.choice(4, 600, p=[0.2, 0.45, 0.15, 0.2])
    frame = pl.DataFrame({name: 1 * (site == index) for index, name in enumerate(SITES)})
    model = fit_model(frame.with_columns(x=rng.normal(size=600)), method=method)
    records = [{"x": x} for x in rng.normal(size=300)]
    # The records of one draw share its bootstrap, so frequencies are taken over many draws.
    drawn = pl.DataFrame(
        [draw for r in impute_records(model, records[:60], draws=20) for draw in r["draws"]]
    )
    best = pl.DataFrame([r["record"] for r in impute_records(model, records, mode="best")])
    if model.report.fit_for_inference:
        assert np.abs(drawn[SITES].mean().to_numpy() - frame.mean().to_numpy()).max() < 0.08
    assert best["site_b"].mean() > 0.6


def test_a_date_beyond_the_training_range_gets_an_observed_length_of_stay(method):
    frame = read_fault("discharge_before_admission")
    observed = (frame["discharged"] - frame["admitted"]).dt.total_days()
    model, record = (
        get_fault_model("discharge_before_admission", method),
        {"admitted": "2031-01-01"},
    )
    dates = draw_column(model, record, "discharged")
    (best,) = impute_records(model, [record], mode="best")
    *stays, best_stay = (
        np.array([*dates, best["record"]["discharged"]], "datetime64[D]")
        - np.datetime64("2031-01-01")
    ).astype(int)
    assert 1 <= min(stays) < max(stays) <= observed.max()
    assert abs(np.mean(stays) - observed.mean()) < 0.4 * observed.std()
    assert abs(best_stay - observed.mean()) < observed.std()


@both_modes
def test_a_record_gets_the_same_answer_alone_among_others_and_after_export(mode):
    model = get_fault_model("part_above_total")
    records = [{"total_bili": total / 100} for total in range(1, 30)]
    together = impute_records(load_model(dump_model(model)), records, mode=mode)
    assert together == [impute_records(model, [record], mode=mode)[0] for record in records]


def test_an_interval_stays_within_the_order(method):
    model = get_fault_model("part_above_total", method)
    (result,) = impute_records(model, [{"age": 50, "total_bili": 0.1}], explain=True)
    assert result["explain"]["direct_bili"]["interval"][1] <= 0.1


@cache
def build_survey():
    rng = np.random.default_rng(2)
    age, is_female = rng.integers(5, 80, 500), rng.random(500) < 0.5
    frame = pl.DataFrame(
        {
            "age": age,
            "sex": np.where(is_female, "female", "male"),
            "sbp": rng.normal(100 + age / 2, 8).round(),
            "pregnancies": np.where(is_female & (age >= 18), rng.poisson(2, 500), np.nan),
        }
    )
    return hide_cells(frame.fill_nan(None), 0.1)


@both_modes
def test_a_skipped_column_stays_empty_with_a_reason(method, mode):
    model = fit_model(build_survey(), method=method)
    answer = fill_frame(model, build_survey(), FillOptions(1, mode))
    filled = answer.draws[0]
    applies = (filled["sex"] == "female") & (filled["age"] >= 18)
    assert (filled["pregnancies"].is_not_null() == applies).all()
    (reason,) = answer.unfilled["pregnancies"]
    assert "`applies_if: 'true'`" in reason
    assert "`disabled_rules`" in reason


@pytest.mark.parametrize(
    "spec",
    [
        {"disabled_rules": ["skip:pregnancies"]},
        {"disabled_rules": ["skip"]},
        {"discover": False},
        {"columns": {"pregnancies": {"applies_if": "true"}}},
        {"columns": {"sex": {"role": "ignore"}, "age": {"role": "ignore"}}},
    ],
)
def test_a_skip_pattern_can_be_overridden(spec):
    model = fit_model(build_survey(), method="regression", **spec)
    (result,) = impute_records(model, [{"sex": "male", "age": 40, "sbp": 120}])
    assert "pregnancies" in result["imputed"]
    assert model.report.discovered_rules == []


@pytest.mark.parametrize(
    "name",
    [
        "shares_sum_100",
        "discharge_before_admission",
        "part_above_total",
        "one_hot_best",
        "number_codes_best",
    ],
)
def test_a_discovered_rule_equals_the_same_rule_written_by_hand(name):
    model, frame = get_fault_model(name, "regression"), read_fault(name)
    (rule,) = model.spec.discovered_rules
    written = fit_model(frame, method="regression", discover=False, columns=rule.rules)
    expected, actual = (fill_frame(m, frame, FillOptions(1)).draws[0] for m in (model, written))
    assert actual.equals(expected)
    disabled = fit_model(frame, method="regression", disabled_rules=[rule.id])
    assert disabled.spec.discovered_rules == []
