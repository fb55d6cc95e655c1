"""Column rules hold for every method."""

from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import pytest

from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.schema.planning import check_spec
from kinfill.errors import InvalidInputError
from kinfill.formats.profiling.profile import profile_frame
from kinfill.spec import ModelSpec
from tests.engine.tables import (
    build_clinic_frame,
    draw_column,
    fit_model,
    hide_cells,
    impute_records,
    omit_keys,
)

RULES = {
    "bmi": {"formula": "weight / (height / 100) ** 2", "max": 29},
    "packs": {"applies_if": "smoker == 'yes'"},
    "stage": {"type": "ordinal", "levels": ["I", "II", "III"]},
    "crp": {"missing": [999], "min": 2, "max": 9},
    "sbp": {"together": "pressure"},
    "dbp": {"together": "pressure"},
    "frail": {"role": "predictor"},
    "seen": {"max": "2024-12-31"},
}
TABLE = hide_cells(build_clinic_frame()).with_columns(pl.col("crp").fill_null(999))


@cache
def get_constrained_model(method):
    return fit_model(TABLE, method=method, columns=RULES)


@pytest.fixture
def constrained_model(method):
    return get_constrained_model(method)


@pytest.mark.parametrize("mode", ["draw", "best"])
def test_every_rule_holds_in_a_whole_table(constrained_model, mode):
    incomplete = TABLE.head(150)
    filled_frame = fill_frame(constrained_model, incomplete, FillOptions(3, mode))
    filled, flags = filled_frame.draws[0], filled_frame.flags[0]
    body = filled.filter(flags["bmi"] | flags["weight"] | flags["height"]).drop_nulls("bmi")
    assert body.height > 30
    assert (body["weight"] / (body["height"] / 100) ** 2 - body["bmi"]).abs().max() < 0.03
    assert filled["bmi"].filter(flags["bmi"]).max() <= 29
    assert (filled["packs"].is_null() == (filled["smoker"] == "no")).all()
    crp = filled["crp"].filter(flags["crp"])
    assert flags["crp"].equals((incomplete["crp"] == 999).alias("crp"))
    assert crp.is_between(2, 9).all()
    assert crp.is_in([2.0, 9.0]).mean() < 0.1
    assert filled["crp"].filter(~flags["crp"]).equals(incomplete["crp"].filter(~flags["crp"]))
    assert str(filled["seen"].filter(flags["seen"]).max()) <= "2024-12-31"
    assert filled["frail"].equals(incomplete["frail"])
    assert set(filled_frame.unfilled) >= {"packs", "frail"}


def test_a_condition_is_evaluated_after_it_is_filled(constrained_model, patient):
    (result,) = impute_records(constrained_model, [omit_keys(patient, "smoker", "packs")], draws=60)
    assert {(draw["smoker"], "packs" in draw) for draw in result["draws"]} <= {
        ("yes", True),
        ("no", False),
    }
    (result,) = impute_records(constrained_model, [{**patient, "smoker": "no", "packs": None}])
    assert result["record"]["packs"] is None
    assert "does not apply" in result["unfilled"]["packs"]


def test_a_group_comes_from_one_donor(constrained_model, patient):
    (result,) = impute_records(constrained_model, [omit_keys(patient, "sbp", "dbp")], draws=40)
    pairs = set(TABLE.select("sbp", "dbp").rows())
    assert all((draw["sbp"], draw["dbp"]) in pairs for draw in result["draws"])


def test_an_observed_value_out_of_bounds_stays_with_a_warning(constrained_model, patient):
    (result,) = impute_records(constrained_model, [{**patient, "crp": 0.5, "bmi": None}])
    assert result["record"]["crp"] == 0.5
    assert "'crp' is outside its declared bounds." in result["warnings"]


def test_a_derived_value_that_nothing_can_give_is_named(constrained_model, patient):
    (result,) = impute_records(constrained_model, [{**patient, "bmi": 90.0, "weight": None}])
    assert 30 < result["record"]["weight"] < 150
    assert "No legal fill agrees with the rule of 'bmi'." in result["warnings"]


def test_a_derived_field_is_explained_by_its_inputs_variance(constrained_model, patient):
    (result,) = impute_records(
        constrained_model, [omit_keys(patient, "bmi", "weight")], explain=True
    )
    explanation = result["explain"]["bmi"]
    assert explanation["stopped"] == "rule"
    assert explanation["interval"][1] - explanation["interval"][0] > 0.5


def test_delta_shifts_filled_values_only(method, patient):
    frame, record = (
        build_clinic_frame(150).select("age", "sbp", "dbp", "crp"),
        {"age": 50, "crp": 2.0},
    )
    plain = fit_model(frame, method=method)
    shifted = fit_model(frame, method=method, columns={"sbp": {"delta": 5}, "dbp": {"delta": -3}})
    for column, delta in (("sbp", 5), ("dbp", -3)):
        shifts = np.subtract(
            draw_column(shifted, record, column), draw_column(plain, record, column)
        )
        assert set(shifts) == {delta}


def test_nothing_valid_leaves_the_cell_missing_with_a_reason(method):
    model = fit_model(
        build_clinic_frame(60).select("age", "sbp"), method=method, columns={"sbp": {"min": 500}}
    )
    for mode in ("draw", "best"):
        (result,) = impute_records(model, [{"age": 50}], mode=mode)
        assert result["record"]["sbp"] is None
        assert "legal" in result["unfilled"]["sbp"]


def test_donors_come_from_the_records_own_class(method):
    frame = build_clinic_frame(240).with_columns(
        site=pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("tiny")).otherwise("site")
    )
    frame = frame.select("age", "sbp", "site", ward=pl.col("site") + pl.col("sex"))
    model = fit_model(frame, method=method, columns={"site": {"match": "exact"}})
    for result in impute_records(
        model, [{"site": "west"}, {"age": 40}] * 20, explain=True, reveal_donors=True
    ):
        site = result["record"]["site"]
        if site != "tiny":
            assert result["record"]["ward"].startswith(site)
            assert frame["site"][result["explain"]["sbp"]["donor_row"] - 1] == site
    for site in ("tiny", "unheard of"):
        (result,) = impute_records(model, [{"site": site, "age": 40}])
        assert set(result["unfilled"]) == {"sbp", "ward"}


def test_survey_weights_move_the_draws(method):
    rng = np.random.default_rng(0)
    high = rng.random(600) < 0.5
    frame = pl.DataFrame(
        {"x": rng.normal(size=600), "y": np.where(high, "high", "low"), "w": 1 + 8.0 * high}
    )
    model = fit_model(frame, method=method, columns={"w": {"role": "weight"}})
    results = impute_records(model, [{"x": x} for x in frame["x"]])
    assert Counter(result["record"]["y"] for result in results)["high"] > 0.8 * 600
    assert "w" in results[0]["unfilled"]


def test_nested_conditions_and_chained_formulas():
    frame = build_clinic_frame(200).with_columns(
        metres=None, heavy=None, tries=pl.when(pl.col("packs") > 20).then("age")
    )
    columns = {
        "metres": {"formula": "height / 100"},
        "bmi": {"formula": "weight / metres ** 2"},
        "heavy": {"formula": "'yes' if bmi >= 25 else 'no'", "levels": ["no", "yes"]},
        "packs": {"applies_if": "smoker in ['yes']"},
        "tries": {"applies_if": "packs > 20"},
    }
    model = fit_model(frame, columns=columns)
    (result,) = impute_records(model, [{"bmi": 30.0, "weight": 86.7, "smoker": "no"}])
    assert result["record"]["height"] == 170.0
    assert result["record"]["heavy"] == "yes"
    assert "does not apply" in result["unfilled"]["tries"]
    for draw in impute_records(model, [{"tries": 50}], draws=20)[0]["draws"]:
        assert draw["smoker"] == "yes"
        assert draw["packs"] > 20


def test_a_missing_code_that_is_not_filled_becomes_null_in_records_and_tables():
    frame = build_clinic_frame(30).select("sbp", age=pl.col("age").shift(fill_value=999))
    model = fit_model(frame, columns={"age": {"role": "predictor", "missing": [999]}})
    row = fill_frame(model, frame, FillOptions(1)).draws[0].row(0, named=True)
    assert (
        row
        == impute_records(model, frame.to_dicts())[0]["record"]
        == {"sbp": row["sbp"], "age": None}
    )


def test_declared_types_override_the_profile():
    frame = build_clinic_frame(100).select("age", "smoker", zip=pl.col("age") // 20 * 1111)
    model = fit_model(frame, columns={"zip": {"type": "category"}, "smoker": {"type": "boolean"}})
    assert set(draw_column(model, {"smoker": True}, "zip")) <= set(frame["zip"])
    assert set(draw_column(model, {"zip": "2222"}, "smoker")) == {"yes", "no"}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"wieght": {}}, "nearest column is 'weight'"),
        ({"bmi": {"formula": "mass / 2"}}, "names 'mass'"),
        ({"bmi": {"formula": "weight"}, "weight": {"formula": "bmi"}}, "cycle"),
        ({"packs": {"applies_if": "packs > 0"}}, "cycle"),
        ({"packs": {"applies_if": "smoker == 'often'"}}, "'smoker' cannot take"),
        ({"bmi": {"formula": "sex * 2"}}, "its own levels"),
        ({"bmi": {"formula": "__import__('os').getpid()"}}, "may hold only"),
        ({"bmi": {"formula": "mrn"}}, "identifier"),
        ({"age": {"min": 5, "max": 1}}, "above `max`"),
        ({"sex": {"delta": 1, "match": "exact"}}, "exact match"),
        ({"stage": {"type": "ordinal"}}, "needs its `levels`"),
        ({"stage": {"type": "ordinal", "levels": ["I", "II"]}}, "not in `levels`"),
        ({"seen": {"min": "soon"}}, "ISO date"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused_before_training(columns, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        check_spec(ModelSpec(columns=columns), profile_frame(TABLE).table.columns)
    assert raised.value.faults[0].pointer.startswith("/columns/")


def test_a_bad_weight_names_its_row():
    frame = build_clinic_frame(20).with_columns(w=pl.Series([1.0] * 6 + [-2.0] + [1.0] * 13))
    with pytest.raises(InvalidInputError, match=r"'w'.*row 7"):
        fit_model(frame, columns={"w": {"role": "weight"}})
