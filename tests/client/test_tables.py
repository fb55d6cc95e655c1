"""What is sent comes back as it was, but for its gaps."""

import json
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kinfill import ImputationWarning, InvalidInputError
from kinfill.client.frames import SentFrame

ROWS = 90
DAYS = [date(2024, 1, 1) + timedelta(days=7 * row % 50) for row in range(ROWS)]


@pytest.fixture(scope="module")
def typed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "count": pd.array(rng.integers(0, 50, ROWS), "Int16"),
            "^dose$": rng.normal(5, 1, ROWS).round(1).astype("float32"),
            "smoker": pd.array(rng.random(ROWS) < 0.5, "boolean"),
            "ward": pd.array(rng.choice(["east", "west"], ROWS), "str"),
            "grade": pd.Categorical(rng.integers(1, 4, ROWS), ordered=True),
            "seen": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo") + pd.Timedelta(minutes=5),
            "day": pd.to_datetime(DAYS[::-1]),
            "sampled": rng.permutation(DAYS),
            7: rng.integers(0, 9, ROWS).astype(float),
        }
    )
    return table.mask(rng.random(table.shape) < 0.1).set_axis(["a", "b", "a"] * (ROWS // 3))


@pytest.fixture(scope="module")
def typed_model(client, typed):
    client.models.train("typed", client.datasets.upload(typed).id, method="tree")
    return "typed"


@pytest.mark.filterwarnings("ignore::kinfill.ImputationWarning")
def test_a_pandas_frame_keeps_its_index_dtypes_and_cells(client, typed, typed_model):
    before = typed.copy()
    for filled in client.draws(typed_model, typed, 2):
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.mask(typed.isna().to_numpy()), typed)
        assert set(map(type, filled["sampled"])) == {date}
        assert set(filled["seen"]) <= set(typed["seen"])
    pd.testing.assert_frame_equal(typed, before)


@pytest.mark.filterwarnings("ignore::kinfill.ImputationWarning")
def test_a_polars_frame_keeps_its_schema_and_gets_the_records_values(client, typed_model):
    schema = {
        "count": pl.UInt8,
        "^dose$": pl.Float32,
        "smoker": pl.Boolean,
        "ward": pl.Enum(["west", "east"]),
        "grade": pl.Int8,
        "seen": pl.Datetime("ms", "Asia/Tokyo"),
        "day": pl.Date,
        "7": pl.Categorical(),
    }
    table = pl.DataFrame([{"count": 3}, {"ward": "east"}, {"smoker": True}], schema)
    filled = client.fill(typed_model, table, seed=1)
    assert filled.schema == table.schema
    assert not any(column.has_nulls() for column in filled)
    records = client.fill(typed_model, table.to_dicts(), seed=1)
    for name in ("count", "smoker", "ward", "grade", "day", "7"):
        assert [str(cell) for cell in filled[name]] == [str(record[name]) for record in records]
    assert client.fill(typed_model, table.clear()).schema == table.schema


@pytest.mark.parametrize("last", [1e-320, float("inf")])
def test_each_row_is_sent_as_one_record_with_its_exact_values(last):
    frame = pl.DataFrame(
        {
            '^a"$': ["x\ny\u2028", '\\"é', None],
            "n": [2**62 + 1, None, 0],
            "x": [0.1 + 0.2, None, last],
        }
    )
    assert [json.loads(text) for text in SentFrame(frame).iter_records()] == frame.to_dicts()


def test_an_empty_column_takes_the_type_of_its_values(client, model):
    columns = {"age": [50, 60], "weight": [70.5, 80.0], "sex": [None, None]}
    assert set(client.fill(model, pl.DataFrame(columns))["sex"]) <= {"f", "m"}
    assert set(client.fill(model, pd.DataFrame(columns).assign(sex=np.nan))["sex"]) <= {"f", "m"}


def test_a_missing_code_is_filled(client, model):
    table = pd.DataFrame({"age": [50, 60], "glucose": [0, 5]})
    first, second = client.fill(model, table)["glucose"]
    assert first > 3
    assert second == 5


def test_the_gaps_and_numbers_of_numpy_and_pandas_are_read_in_a_dict(client, model):
    plain = {"age": 58, "weight": 71.1, "pressure": 120, "glucose": None}
    expected = client.fill(model, plain, seed=1)
    for gap in (np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "ns")):
        sent = {"age": np.int64(58), "weight": np.float32(71.1), "pressure": Decimal(120)}
        assert client.fill(model, sent | {"glucose": gap}, seed=1) == expected | sent


def test_draws_of_a_record_differ_and_begin_with_its_fill(client, model):
    record = {"age": 58, "sex": "f"}
    draws = client.draws(model, record, 3, seed=1)
    assert draws[0] == client.fill(model, record, seed=1) != draws[1]


def test_nothing_is_left_empty_or_passed_over_in_silence(client, dataset):
    client.models.train("shy", dataset, method="regression", columns={"sex": {"role": "predictor"}})
    with pytest.warns(ImputationWarning) as caught:
        filled = client.fill("shy", pl.DataFrame({"agee": [1, 2], "sex": [None, "f"]}))
    (warning,) = caught
    assert "In 1 record: 'sex' was left empty" in str(warning.message)
    assert "In 2 records: 'agee' is an unknown field" in str(warning.message)
    assert warning.filename == __file__
    assert filled["sex"].to_list() == [None, "f"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["age", "age"]), "two columns named 'age'"),
        (pl.LazyFrame({"age": [1]}), "not a LazyFrame"),
        (np.zeros((2, 2)), "must be a dict"),
        (None, "not a NoneType"),
        ({"age": object()}, "JSON"),
        ({"age": [50, 60]}, "single value"),
    ],
)
def test_what_is_no_table_is_rejected(client, model, table, message):
    with pytest.raises(InvalidInputError, match=message):
        client.fill(model, table)
