"""Occasions, pivots, and `kinfill fill` on long tables."""

import json
import math
from datetime import date

import numpy as np
import polars as pl
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from benchmarks.lab_data import build_lab_table, iter_resources
from kinfill.cli.fill.command import fill
from kinfill.errors import InvalidInputError, LimitExceededError
from kinfill.formats.long.matching import RARE_VARIABLE, VariableMatcher
from kinfill.formats.long.occasions import Measurements, arrange_panel
from kinfill.formats.long.pivot import pivot_table
from kinfill.formats.options import DEFAULT_LIMITS
from kinfill.long_table import Variable

MATCHER = VariableMatcher([Variable(name=name, key=name) for name in "abc"])
RESULTS = """patient_id,sex,time,test,value,unit
1,f,2024-01-01T08:00:00Z,weight,70,kg
1,f,2024-01-01T20:00:00Z,weight,160,lb
1,f,2024-01-01T20:00:00Z,weight,160,lb
1,f,2024-01-01T08:00:00Z,crp,<4,mg/L
1,f,2024-01-03T23:30:00-02:00,crp,9,mg/L
1,f,2024-01-09T08:00:00Z,crp,,mg/L
2,m,2024-02-10T08:00:00Z,crp,5,mg/L
2,m,2024-02-10T08:00:00Z,weight,90,kg
"""

app = typer.Typer()
app.command()(fill)


def arrange_rows(rows, window):
    subjects, times, keys, values = zip(*rows, strict=True)
    return arrange_panel(
        Measurements(subjects, times, keys, [None] * len(rows), values), MATCHER, window
    )


def test_an_occasion_ends_with_its_window_or_a_repeated_test():
    rows = [
        ("p", 0, "a", 1.0),
        ("p", 3, "b", 2.0),
        ("p", 4, "a", 1.0),
        ("p", 4, "a", 1.0),
        ("p", 4, "a", 7.0),
        ("p", 10, "c", None),
        ("q", 10, "b", 2.0),
        ("q", 10, "unknown", 2.0),
    ]
    assert arrange_rows(rows, 5).rows in ([0, 0, 1, 1, 2, 3, 4, -1], [0, 0, 2, 2, 1, 3, 4, -1])


def test_several_results_at_one_time_are_not_paired_by_their_rank():
    rows = [(str(s), 0, key, value) for s in range(200) for key in "ab" for value in (1.0, 2.0)]
    indices = np.array(arrange_rows(rows, 0).rows)
    assert 0.35 < np.mean(indices[::4] == indices[2::4]) < 0.65


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("pq"),
            st.sampled_from([0.0, 1.0, 2.0, 5.0, math.nan]),
            st.sampled_from("abc"),
            st.sampled_from([None, 0.0, 2.5, "<1"]),
        ),
        min_size=1,
    ),
    st.sampled_from([0, 1, 3]),
)
def test_no_value_is_lost_and_the_order_of_rows_is_irrelevant(rows, window):
    panel, cells = arrange_rows(rows, window), {}
    for (subject, time, key, value), row in zip(rows, panel.rows, strict=True):
        assert cells.setdefault((row, key), value) == value
        leader = rows[panel.leaders[row]]
        assert leader[0] == subject
        assert 0 <= time - leader[1] <= window or (math.isnan(time) and math.isnan(leader[1]))
    assert arrange_rows(rows[::-1], window).rows[::-1] == panel.rows


@pytest.fixture
def pivot(read):
    def pivot(period, aggregate="last", content=RESULTS, names=None):
        return pivot_table(
            read(content).table, period, aggregate, names, DEFAULT_LIMITS
        ).table.frame

    return pivot


def test_a_pivot_has_every_period_up_to_the_last_value_and_none_after(pivot):
    assert pivot("1d").cast({"crp": pl.String}).rows() == [
        (1, date(2024, 1, 1), "f", 72.5748, "<4"),
        (1, date(2024, 1, 2), "f", None, None),
        (1, date(2024, 1, 3), "f", None, None),
        (1, date(2024, 1, 4), "f", None, "9"),
        (2, date(2024, 2, 10), "m", 90, "5"),
    ]


@pytest.mark.parametrize(
    ("aggregate", "weight", "crp"),
    [("first", 70, "<4"), ("mean", 71.2874, 5.5), ("max", 72.5748, 9), ("min", 70, 2)],
)
def test_a_periods_values_are_aggregated_in_one_unit(pivot, aggregate, weight, crp):
    row = pivot("1mo", aggregate).row(0, named=True)
    assert (row["time"], row["weight"], row["crp"]) == (date(2024, 1, 1), weight, crp)


def test_periods_follow_the_form_of_the_time(pivot):
    assert pivot("1w")["time"].to_list() == [date(2024, 1, 1), date(2024, 2, 5)]
    assert pivot(None).height == 5
    durations = "id,time,test,value\n1,00:10,a,1\n1,00:10,b,50\n1,26:00,a,2\n1,26:00,b,60\n"
    assert pivot("12h", content=durations)["time"].to_list() == ["00:00", "12:00", "24:00"]
    days = durations.replace("00:10", "1").replace("26:00", "15")
    assert pivot("1w", content=days.replace("time", "day"))["day"].to_list() == [0, 7, 14]
    with pytest.raises(InvalidInputError, match="bare number"):
        pivot("1w", content=days)


def test_a_pivot_refuses_what_it_cannot_make(pivot):
    with pytest.raises(LimitExceededError):
        pivot("0.001s")
    with pytest.raises(InvalidInputError, match="above 0"):
        pivot("0d")
    with pytest.raises(InvalidInputError, match="'weight'"):
        pivot("1d", names=["wieght"])


def run_fill(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_fill_keeps_the_notation_and_explains_rare_tests(tmp_path):
    rng, table = np.random.default_rng(0), build_lab_table(40, 4)
    visits = table.filter(test="weight")
    words = (
        pl.when(pl.col("value") < 75)
        .then(pl.lit("negativ"))
        .otherwise(pl.col("value").cast(pl.String))
    )
    rare = visits.sample(2000, with_replacement=True, seed=0)
    table = pl.concat(
        [
            table.cast({"value": pl.String}),
            visits.with_columns(test=pl.lit("titre"), value=words),
            rare.with_columns(test=pl.format("rare {}", pl.int_range(2000)), value=pl.lit("1")),
        ]
    )
    hidden = pl.Series(rng.random(table.height) < 0.15)
    values = table["value"].str.replace(".", ",", literal=True)
    table.with_columns(values.set(hidden, None)).write_csv(tmp_path / "in.csv", separator=";")
    summary = run_fill(tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--mode", "best")

    output = (
        pl.read_csv(tmp_path / "out.csv", infer_schema=False)
        .with_columns(truth=values)
        .filter(hidden)
    )
    rare_rows = output.filter(pl.col("test").str.starts_with("rare"))
    assert rare_rows["value"].count() == 0
    assert summary["unfilled"][rare_rows["test"][0]] == {RARE_VARIABLE: 1}
    assert (
        output.filter(test="weight")["value"].str.contains(r"^\d+(,\d)?$").all(ignore_nulls=False)
    )
    titres = output.filter(test="titre")
    assert ((titres["value"] == "negativ") == (titres["truth"] == "negativ")).mean() > 0.8


def test_fill_writes_observations_for_fhir(tmp_path, labs):
    resources = iter_resources(labs.masked.head(600))
    (tmp_path / "in.ndjson").write_text("\n".join(map(json.dumps, resources)))
    run_fill(tmp_path / "in.ndjson", "-o", tmp_path / "out.ndjson", "--method", "regression")
    kinds = [
        json.loads(line)["resourceType"]
        for line in (tmp_path / "out.ndjson").read_text().splitlines()
    ]
    assert kinds == ["Observation", "Provenance"] * labs.hidden.head(600).sum()
