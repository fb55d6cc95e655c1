"""Compatible draws recover what the complete data would give."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from kinfill.analysis_spec import AnalysisSpec
from kinfill.engine.analysis.completion import redraw_tables
from tests.engine.analysis.studies import Imputed, build_trial_frame, mask_cells

ROW_COUNT = 3000
PRODUCT = ["a", "b", ["a", "b"]]


def simulate_study(name):
    """The complete table, each column's probability of being missing, and the analysis."""
    rng = np.random.default_rng(3)
    a, b = (rng.normal(size=(2, ROW_COUNT)) + rng.normal(size=ROW_COUNT)) / np.sqrt(2)
    predictor = 0.5 * (a + b) + 0.6 * a * b
    y = rng.normal(predictor)
    analysis, columns = {"family": "linear", "outcome": "y", "terms": PRODUCT}, {}
    masks = {"a": expit(y - 0.7)}
    if name == "square":
        y, analysis["terms"] = rng.normal(a + 0.5 * a**2), ["b", "a", ["a", "a"]]
    elif name == "logistic":
        y, analysis["family"] = rng.binomial(1, expit(2 * predictor - 1)), "logistic"
        masks = {"a": 0.3 + 0.2 * y}
    elif name == "poisson":
        y, analysis["family"] = rng.poisson(np.exp(0.6 * predictor)), "poisson"
        masks = {"a": 0.4, "y": 0.1}
    elif name == "cox":
        y, limit = rng.exponential(np.exp(-a - 0.5 * b)), rng.exponential(2, ROW_COUNT)
        columns["died"], y, masks = y < limit, np.minimum(y, limit), {"a": expit(b - 0.5)}
        analysis |= {"family": "cox", "event": "died", "terms": ["b", "a"]}
    elif name == "category":
        y, b = rng.normal(0.5 * a + 1.5 * a * (b > 0)), np.where(b > 0, "yes", "no")
        masks = {"a": 0.25, "b": expit(y - 1.5), "y": 0.0}
    elif name == "consequence":
        columns["later"], analysis["terms"] = rng.normal(y, 0.3), [["a", "b"], "b", "a"]
    elif name == "mixed":
        columns["site"] = np.arange(ROW_COUNT) // 30
        y = y + rng.normal(size=100)[columns["site"]]
        analysis["random"], masks = {"group": "site"}, {"a": 0.4, "y": 0.2}
    return pl.DataFrame({"a": a, "b": b, "y": y} | columns), masks, analysis


@pytest.mark.parametrize(
    "name", ["square", "logistic", "poisson", "cox", "category", "consequence", "mixed"]
)
def test_the_estimate_is_near_that_of_the_complete_table(name):
    complete, masks, analysis = simulate_study(name)
    rules, frame = {"site": {"role": "cluster"}} if name == "mixed" else {}, complete
    for seed, (column, probability) in enumerate(masks.items()):
        frame = mask_cells(frame, column, probability, seed)
    *_, expected = (
        Imputed(complete, 2, method="regression", columns=rules).analyse(**analysis).terms.values()
    )
    imputed = Imputed(frame, columns=rules)
    result = imputed.analyse(**analysis)
    *_, term = result.terms.values()
    assert term.estimate == pytest.approx(expected.estimate, rel=0.1)
    assert term.std_error > expected.std_error
    assert result.sampler.autocorrelation < 0.3
    assert result.sampler.effective_candidates > 20
    if name in ("square", "logistic"):
        stored = imputed.analyse(**analysis, compatible=False)
        assert [*stored.terms.values()][-1].estimate < 0.9 * expected.estimate
        assert stored.sampler is None


@pytest.mark.parametrize("seed", [1, 4, 5])
def test_a_huge_count_whose_covariate_is_missing_does_not_decide_the_fit(seed):
    complete, _, analysis = simulate_study("poisson")
    frame = mask_cells(complete, "a", 0.4, 0)
    assert frame.sort("y").select("a", "y").row(-1) == (None, 389)
    term = Imputed(frame, seed=seed).analyse(**analysis).terms["a:b"]
    assert term.estimate == pytest.approx(0.343, abs=0.025)  # that of the complete table


@cache
def impute_with_rules():
    rng = np.random.default_rng(0)
    frame = build_trial_frame().select("x", "z", "y", "wt", "arm", "bili")
    frame = frame.with_columns(
        total=(pl.col("x") + pl.col("z")).round(3), dose=rng.integers(1, 9, 300)
    )
    frame = frame.with_columns(dose=pl.when(pl.col("arm") == "active").then("dose"))
    for seed, names in enumerate([("x", "total"), ("arm", "dose"), ("y",), ("bili",)]):
        for name in names:
            frame = mask_cells(frame, name, 0.25, seed)
    rules = {
        "total": {"formula": "x + z"},
        "dose": {"applies_if": "arm == 'active'"},
        "wt": {"role": "weight"},
        "y": {"min": -2},
    }
    return Imputed(frame, 3, columns=rules)


def test_redrawn_tables_keep_observed_cells_and_rules():
    imputed = impute_with_rules()
    spec = AnalysisSpec(family="linear", outcome="y", terms=["total", "arm", "log(bili)"])
    filled, _ = redraw_tables(imputed.imputer, spec, imputed.frame, imputed.filled)
    for table, flags, stored in zip(filled.draws, filled.flags, imputed.filled.draws, strict=True):
        for cells in imputed.frame:
            observed_mask = cells.is_not_null()
            assert table[cells.name].filter(observed_mask).equals(cells.filter(observed_mask))
            assert flags[cells.name].equals(~observed_mask & table[cells.name].is_not_null())
        assert (table["x"] != stored["x"]).sum() > 0.9 * flags["x"].sum()
        np.testing.assert_allclose(table["total"], table["x"] + table["z"], atol=1e-9)
        assert table["dose"].is_not_null().equals(table["arm"] == "active")
        assert table["y"].filter(flags["y"]).min() >= -2


def test_one_seed_gives_one_result():
    first, second = (impute_with_rules().analyse("linear", "y", ["x", "arm"]) for _ in range(2))
    assert first == second
    assert "compatibly" in first.methods_text


@pytest.mark.parametrize("sign", [">", "<"])
def test_censored_values_are_drawn_from_beyond_their_limit(sign):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = rng.normal(80 + 10 * x, 12).round(1)
    is_censored = y > 75 if sign == ">" else y < 80
    cells = np.where(is_censored, ">75" if sign == ">" else "<80", y.astype(str))
    imputed = Imputed(mask_cells(pl.DataFrame({"x": x, "y": cells}), "y", 0.1))
    assert imputed.analyse("mean", "y").terms["mean"].estimate == pytest.approx(y.mean(), abs=1.5)
    assert imputed.analyse("linear", "y", ["x"]).terms["x"].estimate == pytest.approx(10, abs=1)
    slope = imputed.analyse("linear", "x", ["y"]).terms["y"].estimate
    assert slope == pytest.approx(np.polyfit(y, x, 1)[0], rel=0.1)
