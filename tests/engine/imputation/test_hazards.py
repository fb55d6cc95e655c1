"""The cumulative hazard of a follow-up time predicts the other columns."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from kinfill.engine.columns.fields import Field
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.model.artifact import dump_model, load_model
from kinfill.engine.schema.follow_up import fit_hazards
from kinfill.spec import ModelSpec
from tests.engine.tables import fit_model, impute_records

ROW_COUNT = 1200
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROW_COUNT).round(3)
# The baseline hazard is high in the first month and after a year, as after surgery.
EVENT_TIME = np.interp(RNG.exponential(np.exp(-X)), [0, 0.5, 0.55, 4], [1, 30, 365, 400])
TIME = np.minimum(EVENT_TIME, 390).round()
IS_EVENT = EVENT_TIME < 390
FRAME = pl.DataFrame({"x": X, "futime": TIME, "died": 1 * IS_EVENT})


def find_hazards(time_name, event_name, codes=IS_EVENT, times=TIME, levels=None):
    fields = [
        Field(name=time_name, type="number", role="impute"),
        Field(
            name=event_name, type="category" if levels else "integer", role="impute", levels=levels
        ),
    ]
    return fit_hazards(fields, np.column_stack([times, codes]), np.ones(ROW_COUNT), ModelSpec())


@pytest.mark.parametrize(
    ("time_name", "event_name", "codes", "levels"),
    [
        ("time", "status", IS_EVENT + 1, None),
        ("Follow-up (days)", "Vital status", IS_EVENT, ["alive", "dead"]),
        ("OS.time", "OS", IS_EVENT, None),
        ("time_to_relapse", "relapse", IS_EVENT, None),
        ("TIMECVD", "CVD", IS_EVENT, None),
        ("AVAL", "CNSR", ~IS_EVENT, None),
        ("months", "cens", IS_EVENT, None),
        ("survival_days", "outcome", ~IS_EVENT, ["graft lost", "ongoing"]),
        ("futime", "status", IS_EVENT * RNG.integers(1, 3, ROW_COUNT), None),
    ],
)
def test_the_hazard_is_the_nelson_aalen_estimate(time_name, event_name, codes, levels):
    hazard = find_hazards(time_name, event_name, codes, levels=levels)[time_name]
    curve = SurvfuncRight(TIME, IS_EVENT)
    times, hazards = np.array(hazard.knots).T
    expected = np.interp(times, curve.surv_times, np.cumsum(curve.n_events / curve.n_risk))
    np.testing.assert_allclose(hazards, expected)
    assert hazard.event == event_name


@pytest.mark.parametrize(
    ("time_name", "event_name", "times"),
    [
        ("prothrombin_time", "status", TIME),
        ("age_years", "died", TIME),
        ("time", "marital_status", TIME),
        ("time", "sex", TIME),
        ("time", "event", TIME - 100),
        ("smoking_years", "smoking", TIME * IS_EVENT),
    ],
)
def test_other_durations_have_no_hazard(time_name, event_name, times):
    assert find_hazards(time_name, event_name, times=times) == {}


@cache
def train_pair(method):
    """A model that has the hazard, after a round trip, and one whose names conceal it."""
    model = load_model(dump_model(fit_model(FRAME, method=method)))
    return model, fit_model(FRAME.rename({"died": "flag"}), method=method)


def measure_error(model, name):
    frame = FRAME.rename({"died": model.schema.names[2]})
    masked = frame.with_columns(pl.lit(None, pl.Float64).alias(name))
    [filled] = fill_frame(model, masked, FillOptions(0, mode="best")).draws
    return ((filled[name] - frame[name]) ** 2).mean()


def test_the_hazard_improves_a_covariate():
    with_hazard, without = (measure_error(model, "x") for model in train_pair("regression"))
    assert with_hazard < 0.97 * without


@pytest.mark.parametrize("method", ["auto", "regression"])
def test_the_hazard_does_not_reveal_a_missing_time(method):
    models = train_pair(method)
    assert measure_error(models[0], "futime") < 1.05 * measure_error(models[1], "futime")
    report, expected = (model.report.columns[1] for model in models)
    assert report.error == pytest.approx(expected.error, rel=0.15)
    assert report.coverage > 0.8


def test_a_record_gets_the_same_draw_as_a_row():
    model, frame = train_pair("auto")[0], FRAME[:3].with_columns(x=pl.lit(None, pl.Float64))
    results = impute_records(model, frame.to_dicts(), seed=3)
    [filled] = fill_frame(model, frame, FillOptions(3)).draws
    assert [result["record"] for result in results] == filled.to_dicts()


def test_a_model_with_clusters_has_both_the_hazard_and_the_cluster_effect():
    site = np.arange(ROW_COUNT) % 30
    frame = FRAME.with_columns(site=site, y=RNG.normal(RNG.normal(size=30)[site], 0.2))
    model = load_model(
        dump_model(fit_model(frame, method="regression", columns={"site": {"role": "cluster"}}))
    )
    is_masked = pl.int_range(ROW_COUNT) < 400
    masked = frame.with_columns(pl.when(~is_masked).then(pl.col("x", "y")))
    [filled] = fill_frame(model, masked, FillOptions(0, mode="best")).draws
    errors = (filled["x", "y"] - frame["x", "y"])[:400].select((pl.all() ** 2).mean())
    assert list(model.schema.hazard_curves) == [1]
    assert errors["x"][0] < 1.15 * measure_error(train_pair("regression")[0], "x")
    assert errors["y"][0] < 0.06
