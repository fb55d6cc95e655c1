"""A synthetic laboratory table, its model, and the drift of batches from it."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl

from kinfill.engine.drift.checks import check_drift
from tests.engine.tables import fit_model


def build_laboratory_frame(row_count=600, seed=0, first_row=0, severity=0.0):
    rng, rows = np.random.default_rng(seed), first_row + np.arange(row_count)
    illness = rng.normal(severity, 1, row_count)

    def draw_lognormal(median, deviation, decimals):
        z = 0.7 * illness + 0.7 * rng.normal(size=row_count)
        return (median * np.exp(deviation * z)).round(decimals)

    return pl.DataFrame(
        {
            "day": [date(2024, 1, 1) + timedelta(days=row // 5) for row in rows.tolist()],
            "round": 1 + rows // 3,
            "period": [f"P-{row // 100:03}" for row in rows],
            "age": rng.integers(20, 90, row_count),
            "sex": rng.choice(["F", "M"], row_count),
            "site": rng.choice(["north", "south", "west"], row_count),
            "diabetic": (rng.random(row_count) < 0.3).astype(int),
            "grade": rng.choice(4, row_count, p=[0.4, 0.3, 0.2, 0.1]),
            "bilirubin": draw_lognormal(1.2, 0.9, 2),
            "creatinine": draw_lognormal(1.0, 0.35, 2),
            "glucose": draw_lognormal(5.5, 0.25, 1),
            "weight": draw_lognormal(75, 0.17, 1),
            "temperature": (37 + 0.4 * illness + rng.normal(0, 0.4, row_count)).round(1),
            "saturation": rng.beta(30, 2, row_count).round(2),
        }
    )


@cache
def get_laboratory_model():
    columns = {name: {"role": "impute"} for name in ("day", "round", "period")}
    return fit_model(build_laboratory_frame(), method="regression", columns=columns)


def assess_frame(frame, model=None):
    return check_drift((model or get_laboratory_model()).drift_reference, frame, "warn", "")


def list_columns(drift, status):
    return [name for name, column in drift.items() if column.status == status]
