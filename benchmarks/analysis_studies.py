"""Simulated studies for `/analyses`. The estimand is the analysis's last coefficient."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

ROW_COUNT = 500


@dataclass(frozen=True)
class Study:
    simulate: Callable[[Generator], pd.DataFrame]
    analysis: dict
    truth: float
    columns: dict = field(default_factory=dict)


def mask_at_random(
    table: pd.DataFrame, column: str, driver: str, rng: Generator, log_odds: float = -0.5
) -> pd.DataFrame:
    """Masks about 40% of `column` by default, more often where `driver` is high."""
    probability = expit(stats.zscore(table[driver].rank()) + log_odds)
    return table.assign(**{column: table[column].mask(rng.random(len(table)) < probability)})


def simulate_covariates(
    rng: Generator, row_count: int = ROW_COUNT, names: str = "ab"
) -> pd.DataFrame:
    """Standard normal, with a correlation of 0.5."""
    correlation = (np.eye(len(names)) + 1) / 2
    values = rng.multivariate_normal(np.zeros(len(names)), correlation, row_count)
    return pd.DataFrame(values, columns=list(names))


def add_survival(table: pd.DataFrame, log_hazard: pd.Series, rng: Generator) -> pd.DataFrame:
    event_time, censoring_time = (
        rng.exponential(np.exp(-log_hazard)),
        rng.exponential(2, len(table)),
    )
    return table.assign(
        time=np.minimum(event_time, censoring_time), event=1 * (event_time <= censoring_time)
    )


def simulate_quadratic(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    t["y"] = rng.normal(t.a + 0.5 * t.a**2 + 0.5 * t.b)
    return mask_at_random(t, "a", "y", rng)


def simulate_interaction(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    t["y"] = rng.normal(0.5 * (t.a + t.b + t.a * t.b))
    return mask_at_random(t, "a", "y", rng)


def simulate_survival(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    return mask_at_random(add_survival(t, t.a + 0.5 * t.b, rng), "a", "b", rng)


def simulate_logistic(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    t["y"] = rng.binomial(1, expit(t.a + 0.5 * t.b + 0.7 * t.a * t.b - 0.5))
    return mask_at_random(t, "a", "y", rng)


def simulate_poisson(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    t["y"] = rng.poisson(np.exp(0.3 * (t.a + t.b + t.a * t.b)))
    return mask_at_random(t, "a", "b", rng)


def simulate_skewed(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    t = add_survival(t, 0.7 * t.a + 0.5 * t.b, rng).assign(a=np.exp(t.a))
    return mask_at_random(t, "a", "event", rng)


def simulate_three_incomplete(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    """Two numbers and a category are each missing in about a quarter of the rows."""
    t = simulate_covariates(rng, row_count, "abc")
    t["y"] = rng.normal(0.5 * (t.a + t.b + t.a * t.b) + 0.5 * (t.c > 0))
    t["c"] = np.where(t.c > 0, "yes", "no")
    for column in "abc":
        t = mask_at_random(t, column, "y", rng, -1.3)
    return t


def simulate_auxiliary(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    """A later reading, which the analysis omits, follows the outcome and drives missingness."""
    t = simulate_covariates(rng, row_count)
    t["y"] = rng.normal(0.5 * (t.a + t.b + t.a * t.b))
    t["later"] = rng.normal(t.y, 0.7)
    return mask_at_random(mask_at_random(t, "a", "later", rng), "y", "b", rng, -1.5)


def simulate_censored(rng: Generator, row_count: int = ROW_COUNT) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    y = rng.normal(80 + 10 * t.a, 15).round(1)
    return t.assign(y=np.where(y > 70, ">70", y.astype(str)))


def simulate_cluster_trial(rng: Generator) -> pd.DataFrame:
    """40 clinics of 20 patients, randomised by clinic; the intraclass correlation is 0.2."""
    clinic = np.repeat(np.arange(40), 20)
    t = pd.DataFrame({"clinic": rng.permutation(40)[clinic] + 101, "treated": clinic % 2})
    t["a"] = rng.normal(size=len(t))
    t["y"] = rng.normal(0.5 * (t.treated + t.a + rng.normal(size=40)[clinic]))
    return mask_at_random(t, "y", "a", rng)


def simulate_dropout(rng: Generator) -> pd.DataFrame:
    """150 patients of 5 visits; a high reading makes dropout before the next visit likelier."""
    visit, treated = np.arange(5), np.arange(150) % 2
    slope = 0.3 * rng.normal(size=150) - 0.3 * treated
    y = rng.normal(rng.normal(size=(150, 1)) + np.outer(slope, visit), 0.5)
    y[:, 1:][(rng.random((150, 4)) < expit(y[:, :-1] - 1.5)).cumsum(axis=1) > 0] = np.nan
    patient = np.repeat(np.arange(150), 5)
    return pd.DataFrame(
        {
            "patient_id": patient,
            "visit": np.tile(visit, 150),
            "treated": treated[patient],
            "y": y.ravel(),
        }
    )


def simulate_registry(rng: Generator, row_count: int = 200_000) -> pd.DataFrame:
    t = simulate_covariates(rng, row_count)
    t["y"] = rng.normal(0.5 * (t.a + t.b))
    return mask_at_random(t, "a", "y", rng)


def make_analysis(*terms: str | list[str], **options: object) -> dict:
    return {"family": "linear", "outcome": "y", "terms": list(terms)} | options


COX = {"family": "cox", "outcome": "time", "event": "event"}
PRODUCT = ("a", "b", ["a", "b"])
STUDIES = {
    "quadratic": Study(simulate_quadratic, make_analysis("a", "b", ["a", "a"]), 0.5),
    "interaction": Study(simulate_interaction, make_analysis(*PRODUCT), 0.5),
    "cox": Study(simulate_survival, make_analysis("b", "a", **COX), 1.0),
    "logistic": Study(simulate_logistic, make_analysis(*PRODUCT, family="logistic"), 0.7),
    "poisson": Study(simulate_poisson, make_analysis(*PRODUCT, family="poisson"), 0.3),
    "skewed": Study(simulate_skewed, make_analysis("b", "log(a)", **COX), 0.7),
    "three_incomplete": Study(simulate_three_incomplete, make_analysis("c", *PRODUCT), 0.5),
    "auxiliary": Study(simulate_auxiliary, make_analysis(*PRODUCT), 0.5),
    "censored": Study(simulate_censored, make_analysis(family="mean"), 80.0),
    "cluster_trial": Study(
        simulate_cluster_trial,
        make_analysis("a", "treated", random={"group": "clinic"}),
        0.5,
        {"clinic": {"role": "cluster"}},
    ),
    "dropout": Study(
        simulate_dropout,
        make_analysis(
            "visit",
            "treated",
            ["visit", "treated"],
            random={"group": "patient_id", "slopes": ["visit"]},
        ),
        -0.3,
    ),
    "registry": Study(simulate_registry, make_analysis("b", "a"), 0.5),
}
