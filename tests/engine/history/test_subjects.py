"""Rows of one subject or cluster inform each other, and are drawn jointly."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.imputation.records import fill_records
from kinfill.engine.model.artifact import dump_model, load_model
from kinfill.errors import InvalidInputError
from kinfill.formats.profiling.profile import profile_frame
from tests.engine.history.panels import VISIT_COUNT, get_panel_model, hide_values, simulate_visits
from tests.engine.tables import fit_model

TRUTH = simulate_visits(80, seed=5)
INCOMPLETE = hide_values(TRUTH)


def fill_table(model, frame, mode="draw", draws=1):
    return fill_frame(model, frame, FillOptions(3, mode, draws)).draws


def measure_error(filled):
    return (filled["marker"] - TRUTH["marker"]).filter(INCOMPLETE["marker"].is_null()).abs().mean()


def find_roles(frame):
    return {
        column.name: column.role for column in profile_frame(frame).table.columns if column.role
    }


def test_the_subject_and_its_time_are_detected():
    shuffled = TRUTH.sample(fraction=1, shuffle=True, seed=0)
    expected = {"patient_id": "subject", "day": "time"}
    assert find_roles(TRUTH) == find_roles(shuffled) == expected
    assert find_roles(TRUTH.rename({"day": "v2"}))["v2"] == "time"
    assert find_roles(shuffled.rename({"day": "prothrombin_time"})) == {"patient_id": "subject"}
    assert find_roles(TRUTH.unique("patient_id")) == {}
    model = fit_model(TRUTH, method="regression", columns={"patient_id": {"role": "id"}})
    assert [field.role for field in model.summary[:2]] == ["id", "impute"]


def test_every_method_uses_the_subjects_other_rows(method):
    model = load_model(dump_model(get_panel_model(method)))
    (filled,) = fill_table(model, INCOMPLETE, "best")
    assert filled.null_count().sum_horizontal()[0] == 0
    assert measure_error(filled) < (3.0 if method == "tree" else 2.2)  # the column's SD is 11


def test_a_subjects_result_depends_on_neither_order_nor_company(method):
    model, numbered = get_panel_model(method), INCOMPLETE.with_row_index()
    (expected,) = fill_table(model, INCOMPLETE)
    shuffled = (
        numbered.sample(fraction=0.999, shuffle=True, seed=1)
        .vstack(numbered)
        .unique(maintain_order=True)
    )
    assert fill_table(model, shuffled.drop("index"))[0].equals(expected[shuffled["index"]])
    records = INCOMPLETE.head(VISIT_COUNT).to_dicts()
    results = fill_records(model, records, FillOptions(3)).results
    assert [result["record"] for result in results] == expected.head(VISIT_COUNT).to_dicts()


@pytest.mark.parametrize("mode", ["draw", "best"])
def test_the_past_direction_ignores_later_rows(method, mode):
    model, is_early = get_panel_model(method, "past"), pl.col("day") < 130
    changed = INCOMPLETE.with_columns(
        marker=pl.when(is_early).then("marker").otherwise(pl.col("pulse") - 20),
        sex=pl.when(is_early).then("sex").otherwise(pl.lit("f")),
    )
    results = [
        fill_table(model, frame, mode)[0].filter(is_early)
        for frame in (INCOMPLETE, changed, INCOMPLETE.filter(is_early))
    ]
    assert results[0].equals(results[1])
    assert results[0].equals(results[2])


@pytest.mark.parametrize("mode", ["draw", "best"])
def test_a_constant_column_is_copied_or_drawn_once(method, mode):
    unknown = pl.col("patient_id") % 2 == 0
    frame = INCOMPLETE.with_columns(sex=pl.when(unknown).then(None).otherwise("sex"))
    (filled,) = fill_table(get_panel_model(method), frame, mode)
    assert filled.filter(~unknown)["sex"].equals(TRUTH.filter(~unknown)["sex"])
    assert filled.select("patient_id", "sex").drop_nulls().n_unique() == 80


def test_a_wholly_missing_trajectory_is_as_smooth_as_a_real_one():
    frame = TRUTH.with_columns(marker=pl.lit(None, pl.Float64))
    draws = fill_table(get_panel_model(), frame, draws=5)
    real, *drawn = (
        table["marker"].to_numpy().reshape(-1, VISIT_COUNT) for table in (TRUTH, *draws)
    )
    assert np.abs(np.diff(drawn)).mean() == pytest.approx(np.abs(np.diff(real)).mean(), rel=0.35)
    assert np.mean(drawn, axis=2).std() == pytest.approx(real.mean(axis=1).std(), rel=0.25)


def test_history_narrows_an_interval_that_widens_with_distance():
    model, history = get_panel_model(), TRUTH.head(4).to_dicts()

    def measure_width(days_later, history):
        record = (
            history[-1] | {"day": history[-1]["day"] + days_later, "marker": None}
            if history
            else {"sex": "f"}
        )
        options = FillOptions(1, explain=True)
        (result,) = fill_records(model, [record], options, history=history).results
        return np.ptp(result["explain"]["marker"]["interval"])

    assert measure_width(3, history) < measure_width(200, history) < measure_width(0, [])


@pytest.mark.parametrize(
    "time",
    [
        pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.col("day") + pl.col("patient_id") * 7),
        pl.format("{}:{}", pl.col("day") // 60, (pl.col("day") % 60).cast(str).str.zfill(2)),
        pl.when(pl.col("day") % 17 > 0).then(pl.col("day") // 40),
    ],
    ids=["date", "duration", "tied and missing"],
)
def test_kinds_of_time(time):
    table = profile_frame(INCOMPLETE.with_columns(day=time)).table
    model = fit_model(table.frame, method="regression", columns={"day": {"role": "time"}})
    (filled,) = fill_table(model, table.frame, "best")
    assert filled["day"].equals(table.frame["day"])
    assert measure_error(filled) < 2.6


def test_a_site_that_never_measured_a_column_gets_its_own_level():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    x = rng.normal(size=600)
    y = np.where(site < 3, np.nan, x + rng.normal(0, 2, 30)[site] + rng.normal(size=600))
    frame = pl.DataFrame({"site": site, "x": x, "y": y}).fill_nan(None)
    draws = fill_table(fit_model(frame, columns={"site": {"role": "cluster"}}), frame, draws=40)
    residuals = np.array([(draw["y"] - draw["x"]).to_numpy()[:60].reshape(3, 20) for draw in draws])
    assert residuals.mean(axis=2).std() == pytest.approx(2, rel=0.35)
    assert residuals.std(axis=2).mean() == pytest.approx(1, rel=0.3)


def test_the_subjects_of_a_site_share_its_constants_and_its_unmeasured_level():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(12), 10 * VISIT_COUNT)
    frame = simulate_visits().with_columns(
        site=site,
        beds=np.where(
            (site == 1) | (rng.random(960) < 0.3), np.nan, rng.uniform(50, 900, 12).round()[site]
        ),
        assay=np.where(site == 0, np.nan, rng.normal(100, 6, 12)[site] + rng.normal(0, 2, 960)),
    )
    frame = frame.fill_nan(None)
    model = fit_model(frame, columns={"site": {"role": "cluster"}})
    draws = fill_table(model, frame, draws=30)
    assert all(draw.select("site", "beds").drop_nulls().n_unique() == 12 for draw in draws)
    assert len({draw["beds"][100] for draw in draws}) > 4
    between = frame.group_by("site").agg(pl.col("assay").mean())["assay"].std()
    explained = fill_records(model, frame.head(8).to_dicts(), FillOptions(0, explain=True)).results
    widths = [np.ptp(result["explain"]["assay"]["interval"]) for result in explained]
    assert np.median(widths) > 2.6 * between  # 3.29 standard deviations hold 90%
    assert np.std([draw["assay"][:80].mean() for draw in draws]) == pytest.approx(between, rel=0.4)


def test_the_report_compares_with_interpolation():
    columns = {column.name: column for column in get_panel_model().report.columns}
    marker = columns["marker"]
    assert marker.error < marker.interpolation_error < 0.6 * marker.baseline_error
    assert columns["sex"].interpolation_error is None


def test_rows_with_a_missing_token_for_a_subject_are_not_one_persons():
    records = [{"day": 10, "marker": 80.0}, {"day": 11, "sex": "f"}]
    estimates = [
        fill_records(
            get_panel_model(), [r | {"patient_id": key} for r in records], FillOptions(0, "best")
        ).results[1]["record"]["marker"]
        for key in (None, "N/A", 7)
    ]
    assert estimates[0] == estimates[1] < 60 < estimates[2]


def test_no_subject_is_in_two_folds():
    donors = get_panel_model().method.shared.donors
    folds = pl.DataFrame({"person": donors.person, "fold": np.arange(len(donors.person)) % 4})
    assert folds.n_unique() == folds["person"].n_unique() == 120


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"columns": {"day": {"role": "time"}}}, "needs a column with the role `subject`"),
        ({"direction": "past"}, "needs columns with the roles `subject` and `time`"),
    ],
)
def test_a_role_that_lacks_its_partner_is_refused(spec, cause):
    with pytest.raises(InvalidInputError, match=cause):
        fit_model(TRUTH.drop("patient_id"), **spec)


def test_the_best_guess_of_a_setting_stays_near_its_last_value_despite_rare_jumps():
    rng, shape = np.random.default_rng(0), (150, 12)
    jumps = (rng.random(shape) < 0.15) * rng.uniform(8, 12, shape)
    doses = (rng.normal(100, 20, (150, 1)) + jumps.cumsum(axis=1)).round(2)
    subjects, days = np.indices(shape).reshape(2, -1)
    frame = pl.DataFrame({"patient_id": subjects + 1000, "day": days, "dose": doses.ravel()})
    model = fit_model(frame.with_columns(pulse=rng.normal(size=1800)), direction="past")
    is_last = pl.col("day") == 11
    (filled,) = fill_table(model, frame.with_columns(dose=pl.when(~is_last).then("dose")), "best")
    changes = filled.filter(is_last)["dose"].to_numpy() - doses[:, -2]
    assert abs(changes.mean()) < 0.9  # the median change is 0, and the mean change 1.5


def test_numbers_that_change_together_are_partners():
    rng = np.random.default_rng(0)
    changes = rng.normal(size=(2, TRUTH.height))
    frame = TRUTH.select("patient_id", "day", "marker").with_columns(
        systolic=(120 + 10 * changes[0]).round(), diastolic=(70 + [5, 2] @ changes).round()
    )
    model = fit_model(frame, method="regression", discover=False)
    indices, partners = model.schema.indices, model.method.parameters.partners
    assert partners[indices["systolic"]].tolist() == [indices["diastolic"], -1, -1, -1]
    assert partners[indices["marker"]].tolist() == [-1] * 4
