"""A table that cannot be analysed raises `invalid_analysis`, with a pointer into the request."""

import sys
from functools import cache

import polars as pl
import pytest

from kinfill.errors import InvalidInputError
from tests.engine.analysis.studies import (
    Imputed,
    analyse_complete_table,
    build_trial_frame,
    mask_cells,
)
from tests.engine.tables import build_clinic_frame, fit_model

TABLE = build_clinic_frame(120).select("age", "sbp", "height", "crp", wt="weight", intercept="dbp")


@cache
def train_weighted_model():
    return fit_model(TABLE, method="regression", columns={"wt": {"role": "weight"}})


def analyse_table(table, terms):
    return analyse_complete_table(train_weighted_model(), table, "linear", "sbp", terms)


@pytest.mark.parametrize(
    ("table", "terms", "message", "pointer"),
    [
        (TABLE.drop("wt"), ["age"], "no weight column 'wt'", "/imputation"),
        (TABLE.with_columns(wt=-1), ["age"], "'wt' is missing.* in rows 1, 2", "/imputation"),
        (TABLE.drop("age"), ["age"], "no column 'age'", "/terms"),
        (TABLE.with_columns(AGE="age", Age="age").drop("age"), ["age"], "more than one", "/terms"),
        (TABLE.with_columns(pl.col("height") * 1e90), [["height"] * 4], "overflow", "/terms"),
        (TABLE, ["intercept"], "named 'intercept'", "/terms"),
        (TABLE.with_columns(sbp=0), ["age"], "no residual variance", "/outcome"),
    ],
)
def test_the_error_names_its_cause(table, terms, message, pointer):
    with pytest.raises(InvalidInputError, match=message) as error:
        analyse_table(table, terms)
    assert (error.value.code, error.value.faults[0].pointer) == ("invalid_analysis", pointer)


def test_an_exact_column_name_is_preferred_and_another_case_is_accepted():
    expected = analyse_table(TABLE, ["age"])
    assert analyse_table(TABLE.with_columns(AGE="crp", CRP="age"), ["age"]) == expected
    assert analyse_table(TABLE.rename({"age": "AGE", "wt": "WT"}), ["age"]) == expected


@cache
def impute_trial():
    frame = build_trial_frame().with_columns(rare=(pl.col("relapse") == 1) & (pl.col("z") > 1))
    return Imputed(mask_cells(frame, "x", 0.2), 2, method="regression")


COX = {"family": "cox", "outcome": "time", "event": "relapse"}
TIPPING = {"column": "x", "deltas": [1], "term": "x"}


@pytest.mark.parametrize(
    ("options", "message", "pointer"),
    [
        ({"terms": ["log(x)"]}, r"`log\(x\)` is not finite in rows", "/terms"),
        ({"terms": ["log(nothing)"]}, "'nothing', which is not a column", "/terms/0"),
        ({"terms": ["1 + 1"]}, "uses no column", "/terms/0"),
        ({"terms": ["y * 2"]}, "outcome cannot also be a term", "/terms/0"),
        ({"terms": ["x", "z", "2 * z"]}, r"Draw 1: '2 \* z' is constant, or follows", "/terms"),
        ({"offset": "years"}, "needs the family `poisson`", "/offset"),
        ({"reference": {"x": 1}}, "not a category", "/reference/x"),
        ({"terms": ["arm"], "reference": {"arm": "other"}}, "No analysed row", "/reference/arm"),
        ({"tests": {"all": ["z"]}}, "must list terms", "/tests/all"),
        ({"random": {"group": "z", "slopes": ["visit"]}}, "more rows than random", "/random"),
        ({"family": "poisson"}, "must not be negative", "/outcome"),
        ({"tipping_point": TIPPING | {"term": "z"}}, "of a coefficient", "/tipping_point/term"),
        ({"tipping_point": TIPPING | {"where": "z > 99"}}, "No filled value", "/tipping_point"),
        (COX | {"event": None}, "needs `event`", "/event"),
        (COX | {"event": "status"}, "3 distinct values", "/event"),
        (COX | {"terms": ["arm"], "strata": "arm"}, "constant within the strata", "/terms"),
        (COX | {"terms": ["x", "z > 1"], "event": "rare"}, "Draw 1: .*'z > 1' separates", "/terms"),
        (
            {"family": "logistic", "outcome": "relapse", "terms": ["x", "rare"]},
            r"Draw 1: .*'rare\[True\]' separates",
            "/terms",
        ),
    ],
)
def test_an_invalid_model_names_its_cause(options, message, pointer):
    with pytest.raises(InvalidInputError, match=message) as error:
        impute_trial().analyse(**{"family": "linear", "outcome": "y", "terms": ["x"]} | options)
    assert (error.value.code, error.value.faults[0].pointer) == ("invalid_analysis", pointer)


def test_cox_without_its_library_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "survival.regression", None)
    with pytest.raises(InvalidInputError, match=r"needs the package `survival`.*Python 3\.14"):
        impute_trial().analyse(**COX | {"terms": ["x"]})
