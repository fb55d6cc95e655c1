"""Error on a table with a row per measurement, against the same data as a wide panel.

    python -m benchmarks.long_tables [FILE]

FILE is a long table with one row per subject, time and variable, such as PhysioNet 2012's
laboratory results. Without it the data is synthetic. A tenth of the values is hidden, and errors
are in each variable's standard deviations. `jittered` moves each result by a few minutes.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.lab_data import build_lab_table
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import fill_frame
from kinfill.engine.training import train_model
from kinfill.formats.long.times import read_times
from kinfill.formats.options import DEFAULT_LIMITS, ReadOptions
from kinfill.formats.profiling.profile import profile_frame
from kinfill.formats.raw_table import RawTable
from kinfill.formats.reading import profile_table, read_table
from kinfill.services.long.filling import FilledLongTable
from kinfill.services.long.training import train_table
from kinfill.spec import ModelSpec

HIDDEN_FRACTION = 0.1
JITTER_MINUTES = 10
KEYS = ["patient_id", "hour", "test"]
BEST = FillOptions(0, "best")


def load_measurements(path):
    """As `patient_id`, `hour`, `test` and `value`."""
    if path is None:
        table = profile_table(RawTable(build_lab_table(400)), ReadOptions(), DEFAULT_LIMITS).table
    else:
        table = read_table(path).table
    columns, frame = table.dialect.long, table.frame
    times = read_times(table, columns.time)
    hours = times.values * (24 if times.field.type == "date" else 1)
    cells = (
        frame[columns.subject],
        hours - hours.min(),
        frame[columns.variable],
        frame[columns.value],
    )
    measurements = pl.DataFrame(dict(zip([*KEYS, "value"], cells, strict=True)))
    measurements = measurements.with_columns(pl.col("value").cast(pl.Float64, strict=False))
    return measurements.drop_nulls().unique(KEYS, maintain_order=True)


def fill_long(measurements, window=None):
    options = ReadOptions(window=window)
    table = profile_table(RawTable(measurements), options, DEFAULT_LIMITS).table
    model = train_table(table, ModelSpec())
    filled = FilledLongTable(model, table, table.dialect.long, BEST, None, lambda _: None)
    (chunk,) = filled.iter_chunks([slice(0, measurements.height)])
    return chunk["cells"].struct.field("value")


def fill_wide(measurements):
    panel = measurements.pivot("test", index=KEYS[:2], values="value").sort(KEYS[:2])
    table = profile_frame(panel).table
    spec = ModelSpec(columns={"patient_id": {"role": "subject"}, "hour": {"role": "time"}})
    (filled,) = fill_frame(train_model(table, spec), table.frame, BEST).draws
    cells = filled.unpivot(index=KEYS[:2], variable_name="test")
    cells = cells.cast(dict(measurements.schema))
    return measurements.select(KEYS).join(cells, on=KEYS, how="left", maintain_order="left")[
        "value"
    ]


def score_fills(truth, hidden, values):
    """MAE, RMSE, the cells left empty, and the fills outside their variable's observed range."""
    value = pl.col("value")
    scores = (
        truth.with_columns(filled=values, hidden=hidden)
        .with_columns(
            error=(pl.col("filled") - value) / value.std().over("test"),
            outside=~pl.col("filled").is_between(
                value.min().over("test"), value.max().over("test")
            ),
        )
        .filter("hidden")
    )
    errors = scores["error"].drop_nulls().to_numpy()
    counts = scores["filled"].null_count(), scores["outside"].sum()
    return np.abs(errors).mean(), np.sqrt((errors**2).mean()), *counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, truth = np.random.default_rng(arguments.seed), load_measurements(arguments.file)
    hidden = pl.Series(rng.random(truth.height) < HIDDEN_FRACTION)
    masked = truth.with_columns(truth["value"].set(hidden, None))
    jittered = masked.with_columns(pl.col("hour") + rng.random(truth.height) * JITTER_MINUTES / 60)
    cases = {
        "wide": lambda: fill_wide(masked),
        "long": lambda: fill_long(masked),
        "long, jittered": lambda: fill_long(jittered),
        "long, jittered, window=0": lambda: fill_long(jittered, "0"),
    }
    print(f"{truth.height:,} measurements, {hidden.sum():,} hidden\n")
    print("| Table | MAE | RMSE | Ratio to wide | Unfilled | Out of range | CPU s |")
    print("|---" * 7 + "|")
    wide = None
    for name, fill in cases.items():
        start_time = time.process_time()
        mae, rmse, unfilled, outside = score_fills(truth, hidden, fill())
        wide = wide or (mae, rmse)
        print(
            f"| {name} | {mae:.3f} | {rmse:.3f} | {mae / wide[0]:.3f} / {rmse / wide[1]:.3f} "
            f"| {unfilled} | {outside} | {time.process_time() - start_time:.1f} |"
        )


if __name__ == "__main__":
    main()
