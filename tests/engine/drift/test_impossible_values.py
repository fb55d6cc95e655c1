import gzip
from pathlib import Path

import polars as pl
import pytest

from kinfill.engine.core.options import FillOptions
from kinfill.engine.drift.checks import check_drift
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.model.artifact import load_model
from kinfill.estimator import Imputer, InputWarning
from tests.engine.tables import build_clinic_frame, draw_column, fit_model, impute_records

RELEASED_MODEL = Path(__file__).parents[2] / "data/stored/0.1.0/auto.kinfill.gz"


def describe_impossible(name, cause="far outside the training range"):
    return f"'{name}' is {cause} and taken as impossible, so it was not used to predict."


@pytest.mark.parametrize("value", [0, -170, 17_000, "17000"])
def test_an_impossible_value_is_kept_and_named_and_does_not_predict(model, patient, value):
    record = patient | {"height": value, "weight": None, "bmi": None}
    (result,) = impute_records(model, [record])
    assert result["record"]["height"] == value
    assert [w for w in result["warnings"] if "'height'" in w] == [describe_impossible("height")]
    draws = draw_column(model, record, "weight", 20)
    assert draws == draw_column(model, record | {"height": 1e9}, "weight", 20)
    assert all(35 < weight < 115 for weight in draws)


def test_a_table_gets_the_fills_of_its_records_and_counts_them(model, patient):
    records = [patient | {"height": height, "weight": None} for height in (0.0, 170.0, 17e3, 18e3)]
    filled = fill_frame(model, pl.DataFrame(records), FillOptions(7))
    expected = [result["record"]["weight"] for result in impute_records(model, records)]
    assert filled.draws[0]["weight"].to_list() == expected
    assert filled.draws[0]["height"].to_list() == [0, 170, 17e3, 18e3]
    warning = ("impossible_value", "height", describe_impossible("height"))
    assert filled.warning_counts[warning] == 3


def test_a_declared_bound_makes_values_impossible_unless_training_broke_it():
    rules = {"age": {"max": 110}, "crp": {"max": 2}}
    frame = build_clinic_frame(100).select("age", "crp", "sbp")
    model = fit_model(frame, method="regression", columns=rules)
    (result,) = impute_records(model, [{"age": 111, "crp": 9.0}])
    assert result["warnings"] == [
        describe_impossible("age", "outside its declared bounds"),
        "'crp' is outside its declared bounds.",
    ]


def test_the_imputer_warns_of_an_impossible_value():
    frame = build_clinic_frame(100).select("height", "weight")
    imputer = Imputer("regression").fit(frame)
    batch = pl.DataFrame({"height": [17_000.0, 0.0], "weight": [None, None]}, frame.schema)
    with pytest.warns(InputWarning, match="In 2 rows: 'height' .* impossible"):
        filled = imputer.transform(batch)
    assert filled["height"].equals(batch["height"])
    assert filled["weight"].to_list() == pytest.approx([frame["weight"].mean()] * 2, abs=1.5)


def test_a_released_model_gets_both_checks():
    model = load_model(gzip.decompress(RELEASED_MODEL.read_bytes()))
    (result,) = impute_records(model, [{"weight": 75_000}])
    assert describe_impossible("weight") in result["warnings"]
    weights = pl.Series(
        "weight", model.method.shared.donors.values[:, model.schema.indices["weight"]]
    )
    drift = check_drift(model.drift_reference, (weights * 2.205).to_frame(), "warn", "")
    assert drift["weight"].factor == 2.205
