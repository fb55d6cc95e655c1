"""`predictors` and `exclude_predictors`."""

import numpy as np
import polars as pl
import pytest

from kinfill.errors import InvalidInputError
from tests.engine.tables import fit_model, impute_records

RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, 400))
FRAME = pl.DataFrame({"a": A, "b": B, "y": A + B + 0.3 * NOISE})


@pytest.mark.parametrize("method", ["auto", "neural", "tree", "regression"])
@pytest.mark.parametrize("rule", [{"predictors": ["a"]}, {"exclude_predictors": ["b"]}])
def test_only_the_allowed_columns_predict(method, rule):
    model = fit_model(FRAME, method=method, columns={"y": rule})
    records = [{"a": 1, "b": -1}, {"a": 1, "b": 1}, {"a": -1, "b": 1}, {"a": 0, "y": 1.5}]
    low, high, other, reverse = (r["record"] for r in impute_records(model, records, mode="best"))
    assert low["y"] == high["y"] > other["y"] + 1
    assert (low["b"], high["b"]) == (-1, 1)
    assert reverse["b"] > 0.7


def test_an_unknown_predictor_is_rejected():
    with pytest.raises(InvalidInputError, match="unknown column"):
        fit_model(FRAME, method="regression", columns={"y": {"predictors": ["aa"]}})


def build_grouped_frame():
    """`y` has a level for each of 80 groups, and follows `b` in the same and the previous row."""
    group, visit = np.divmod(np.arange(400), 5)
    b = B + RNG.normal(size=80)[group]
    y = A + b + 0.5 * np.roll(b, 1) + 2 * RNG.normal(size=80)[group] + 0.3 * NOISE
    return pl.DataFrame({"group": group, "visit": visit, "a": A, "b": b, "y": y})


GROUPED_FRAME = build_grouped_frame()


@pytest.mark.parametrize("role", ["subject", "cluster"])
@pytest.mark.parametrize("rule", [{"predictors": ["a"]}, {"exclude_predictors": ["b"]}])
def test_a_restriction_also_hides_a_column_in_the_other_rows_of_a_group(role, rule):
    columns = {"group": {"role": role}, "y": rule}
    columns["visit"] = {"role": "time" if role == "subject" else "ignore"}
    model = fit_model(GROUPED_FRAME, method="regression", columns=columns)

    def fill_last_row(a=0.0, b=0.0, earlier_y=0.0, **options):
        rows = [{"group": 999, "visit": v, "a": 0.0, "b": b, "y": earlier_y} for v in range(3)]
        rows += [{"group": 999, "visit": 3, "a": a, "b": b}, {"group": 999, "visit": 4, "a": a}]
        return impute_records(model, rows, **{"mode": "best"} | options)[-1]

    low, high = (fill_last_row(b=b)["record"] for b in (-2.0, 2.0))
    assert low["y"] == high["y"]
    assert low["b"] < high["b"] - 0.5
    assert fill_last_row(a=2.0)["record"]["y"] > low["y"] + 1
    assert fill_last_row(earlier_y=4.0)["record"]["y"] > low["y"] + 2
    drawn = fill_last_row(mode="draw", draws=3, explain=True)
    assert len({draw["y"] for draw in drawn["draws"]}) == 3
    assert drawn["explain"].keys() == {"b", "y"}


def test_the_subject_cannot_be_excluded():
    columns = {"group": {"role": "subject"}, "y": {"exclude_predictors": ["group"]}}
    with pytest.raises(InvalidInputError, match="cannot name the subject"):
        fit_model(GROUPED_FRAME, method="regression", columns=columns)


def test_the_report_scores_the_restricted_column_with_its_own_predictors():
    free, restricted = (
        fit_model(FRAME, method="regression", columns=columns).report.columns[2].error
        for columns in ({}, {"y": {"predictors": ["a"]}})
    )
    assert restricted > 2 * free
