import numpy as np
import polars as pl
import pytest

from kinfill.drift_results import DriftError
from kinfill.engine.drift.checks import check_drift
from tests.engine.drift.laboratory import (
    assess_frame,
    build_laboratory_frame,
    get_laboratory_model,
    list_columns,
)
from tests.engine.tables import build_clinic_frame, fit_model, hide_cells

BATCH = build_laboratory_frame(200, seed=1)
IS_FIRST_THIRD = pl.int_range(pl.len()) < pl.len() // 3


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("bilirubin", 17.1),
        ("creatinine", 88.4),
        ("glucose", 18),
        ("glucose", 10),
        ("glucose", 0.001),
        ("weight", 2.205),
        ("weight", 0.4535),
        ("saturation", 100),
        ("age", 12),
    ],
)
def test_another_unit_is_incompatible_and_its_factor_is_named(name, factor):
    drift = assess_frame(BATCH.with_columns(pl.col(name) * factor))
    assert list_columns(drift, "incompatible") == [name]
    assert drift[name].factor == pytest.approx(factor, rel=0.12 if name == "bilirubin" else 0.001)
    assert f"'{name}' has values that are about {drift[name].factor:g} " in drift[name].reason


def test_fahrenheit_is_named_in_both_directions():
    to_fahrenheit = (pl.col("temperature") * 1.8 + 32).round(1)
    drift = assess_frame(BATCH.with_columns(to_fahrenheit))["temperature"]
    assert "like Fahrenheit, where training had Celsius" in drift.reason
    model = fit_model(build_laboratory_frame().with_columns(to_fahrenheit), method="regression")
    drift = assess_frame(BATCH, model)["temperature"]
    assert (drift.status, drift.factor) == ("incompatible", None)
    assert "like Celsius, where training had Fahrenheit" in drift.reason


def test_a_unit_that_changed_in_part_of_a_batch_is_found():
    creatinine = pl.col("creatinine") * pl.when(IS_FIRST_THIRD).then(88.4).otherwise(1)
    drift = assess_frame(BATCH.with_columns(creatinine))["creatinine"]
    assert (drift.status, drift.factor) == ("incompatible", 88.4)
    assert "about 33%" in drift.reason


@pytest.mark.parametrize("code", [0, -1, 9999])
def test_a_new_missing_code_is_incompatible_and_has_no_factor(code):
    weight = pl.when(IS_FIRST_THIRD).then(code).otherwise("weight")
    drift = assess_frame(BATCH.with_columns(weight=weight))["weight"]
    assert (drift.status, drift.factor, drift.impossible_share) == ("incompatible", None, 0.33)


@pytest.mark.parametrize(
    ("name", "mapping"),
    [
        ("sex", {"F": 1, "M": 2}),
        ("sex", {"F": "F", "M": "Male"}),
        ("diabetic", {0: 1, 1: 2}),
        ("diabetic", {0: 2, 1: 1}),
        ("diabetic", {0: "absent", 1: "present"}),
        ("grade", {0: 1, 1: 2, 2: 3, 3: 4}),
    ],
)
def test_another_coding_is_incompatible(name, mapping):
    drift = assess_frame(BATCH.with_columns(pl.col(name).replace_strict(mapping)))
    assert list_columns(drift, "incompatible") == [name]
    assert "another coding" in drift[name].reason


@pytest.mark.parametrize("rows", [IS_FIRST_THIRD, True])
def test_a_new_site_is_shifted(rows):
    site = pl.when(rows).then(pl.lit("east")).otherwise("site")
    drift = assess_frame(BATCH.with_columns(site=site))["site"]
    assert drift.status == "shifted"
    assert drift.unseen_share == (1 if rows is True else 0.33)


def test_a_sicker_population_is_shifted():
    drift = assess_frame(build_laboratory_frame(500, seed=2, severity=2.0))
    measured = {"bilirubin", "creatinine", "glucose", "weight", "temperature"}
    assert {name for name, column in drift.items() if column.status != "ok"} == measured
    assert set(list_columns(drift, "shifted")) == measured
    assert drift["bilirubin"].reason == "Column 'bilirubin' has higher values than in training."


@pytest.mark.parametrize("row_count", [20, 500])
def test_no_tenth_of_the_population_is_incompatible(row_count):
    population = build_laboratory_frame(10 * row_count, seed=3)
    for name in population.columns[3:]:
        ordered = population.sort(name)
        for tenth in (ordered.head(row_count), ordered.tail(row_count)):
            assert list_columns(assess_frame(tenth), "incompatible") == []


def test_people_older_than_any_in_training_are_shifted():
    model = fit_model(build_laboratory_frame().filter(pl.col("age") < 55), method="regression")
    assert assess_frame(BATCH.filter(pl.col("age") >= 55), model)["age"].status == "shifted"


@pytest.mark.parametrize(("first_row", "row_count"), [(600, 200), (20_000, 200), (0, 6000)])
def test_dates_running_numbers_and_periods_move_on(first_row, row_count):
    drift = assess_frame(build_laboratory_frame(row_count, seed=4, first_row=first_row))
    assert [drift[name].status for name in ("day", "round", "period")] == ["ok"] * 3


def test_more_missing_values_and_an_absent_column_are_shifted():
    batch = BATCH.drop("age").with_columns(pl.when(IS_FIRST_THIRD).then("glucose"))
    drift = assess_frame(batch)
    assert list_columns(drift, "shifted") == ["age", "glucose"]
    assert (drift["age"].missing_share, drift["glucose"].missing_share) == (1, 0.67)


def test_one_typo_and_a_tiny_batch_fail_nothing():
    weight = BATCH["weight"].clone().scatter(0, 75_000)
    for row_count in (1, 2, 20):
        drift = assess_frame(BATCH.with_columns(weight).head(row_count))
        assert list_columns(drift, "incompatible") == []
    assert assess_frame(BATCH.head(2).with_columns(age=pl.lit("old")))["age"].status == "ok"
    assert assess_frame(BATCH.head(0))["weight"].missing_share is None
    five = BATCH.head(5).with_columns(pl.col("weight") * 1000)
    assert assess_frame(five)["weight"].factor == 1000


def test_many_rows_of_one_subject_count_as_few():
    frame = build_laboratory_frame().select(
        "glucose", "weight", patient=pl.format("S{}", pl.int_range(pl.len()) // 3)
    )
    model = fit_model(frame, method="regression", columns={"patient": {"role": "subject"}})
    high = frame.with_columns(pl.col("glucose") * 3)
    assert assess_frame(high, model)["glucose"].status == "incompatible"
    assert assess_frame(high.with_columns(patient=pl.lit("S")), model)["glucose"].status == "ok"


def test_the_training_table_is_ok_whatever_its_rules_keep_from_the_donors():
    frame = hide_cells(build_clinic_frame().with_columns(pl.col("packs").fill_null(0)))
    rules = {"packs": {"applies_if": "smoker == 'yes'"}, "crp": {"max": 2}, "sbp": {"min": 150}}
    drift = assess_frame(frame, fit_model(frame, method="regression", columns=rules))
    assert {column.status for column in drift.values()} == {"ok"}


def test_the_figures_hold_no_value_of_a_patient():
    frame = build_laboratory_frame(60).with_columns(
        weight=np.random.default_rng(0).normal(75, 9, 60),
        site=pl.when(pl.int_range(pl.len()) < 4).then(pl.lit("rare")).otherwise("site"),
    )
    model = fit_model(frame, method="regression")
    drift = assess_frame(frame, model)
    assert drift["site"].histogram.labels == ["north", "south", "west", "(other)"]
    assert "." not in "".join(drift["weight"].histogram.labels)
    few = assess_frame(frame.head(9), model)["weight"]
    assert (few.histogram.current, few.distance) == (None, None)


def test_the_error_names_each_column():
    batch = BATCH.with_columns(pl.col("creatinine") * 88.4, pl.col("glucose") * 18)
    with pytest.raises(
        DriftError, match=r"'creatinine'.* 88\.4 .*'glucose'.* 18 .*OPTION"
    ) as raised:
        check_drift(get_laboratory_model().drift_reference, batch, "fail", "OPTION")
    pointers = [fault.pointer for fault in raised.value.faults]
    assert pointers == ["/drift/creatinine", "/drift/glucose"]


def test_a_small_subgroup_is_told_from_a_unit_by_its_other_columns():
    frame = build_laboratory_frame(3000).select("age", "weight", "sex")
    is_child = pl.int_range(pl.len()) < 100
    frame = frame.with_columns(
        age=pl.when(is_child).then(10 + pl.col("age") // 10).otherwise("age"),
        weight=pl.col("weight") * pl.when(is_child).then(0.4).otherwise(1),
    )
    model, children = fit_model(frame, method="regression"), frame.head(100)
    assert assess_frame(children.drop("age"), model)["weight"].status == "incompatible"
    assert assess_frame(children, model)["weight"].status == "shifted"
    assert assess_frame(children.with_columns(pl.col("weight") * 1000), model)["weight"].factor


def test_no_and_yes_as_1_and_2_is_incompatible():
    answers = pl.when(pl.col("grade") == 3).then(pl.lit("yes")).otherwise(pl.lit("no"))
    model = fit_model(build_laboratory_frame().select("age", severe=answers), method="regression")
    batch = BATCH.select("age", severe=1 + (pl.col("grade") == 3).cast(int))
    assert assess_frame(batch, model)["severe"].status == "incompatible"


def test_more_decimals_reveal_a_division_that_stays_within_the_training_range():
    days = pl.Series("days", np.random.default_rng(0).integers(1, 1000, 60))
    model = fit_model(build_laboratory_frame(60).select("age", days), method="regression")
    assert assess_frame((days / 7).to_frame(), model)["days"].factor == pytest.approx(1 / 7, 0.03)
    assert assess_frame((days + 0.5).to_frame(), model)["days"].status == "ok"
