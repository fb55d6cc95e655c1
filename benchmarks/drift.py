"""Measures the drift check: false alarms on unchanged rows, and detection of changed units.

    python -m benchmarks.drift DIRECTORY... [--only NAME,NAME] [--skip NAME,NAME]

A model is trained on half of each table's people, and every batch comes from the other half. Of the
unchanged batches, a third are random and the rest are subgroups: one level of a column, or its
lowest or highest tenth. A batch is a false alarm if any of its columns is `incompatible`. A
changed batch has 50 rows, and one changed column whose values are not rounded again.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kinfill.engine.columns.series import read_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.assessment import assess_drift
from kinfill.engine.drift.counting import count_frame
from kinfill.engine.drift.reference import ColumnReference, DriftReference
from kinfill.engine.training import train_model
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.profiling.profile import profile_frame
from kinfill.formats.reading import read_table
from kinfill.identity.people import assign_person_indices
from kinfill.spec import ModelSpec

BATCH_SIZES = (20, 50, 200, 1000, 5000)
CHANGED_BATCH_SIZE, CHANGED_BATCH_COUNT = 50, 3
MIN_VALUE_COUNT = 10
SPARSE = f"any, under {MIN_VALUE_COUNT} values"
IN_SUBGROUP = "x 10 in a subgroup"
# By name: the factor, and the share of the batch that gets it.
UNIT_CHANGES = {
    "x 10": (10, 1.0),
    "x 0.1": (0.1, 1.0),
    IN_SUBGROUP: (10, 1.0),
    "x 2.205": (2.205, 1.0),
    "x 17.1": (17.1, 1.0),
    "x 88.4": (88.4, 1.0),
    "x 88.4 in 30% of rows": (88.4, 0.3),
}


def split_table(path: Path, rng: np.random.Generator) -> tuple[DriftReference, pl.DataFrame]:
    table = read_table(path, ReadOptions(), Limits()).table
    indices = assign_person_indices(table.frame, list(table.columns))
    people = np.arange(table.frame.height) if indices is None else indices.to_numpy()
    is_training = rng.permutation(people.max() + 1)[people] % 2 == 0
    training = profile_frame(table.frame.filter(is_training)).table
    # The reference is the same for every method, and this one trains fastest.
    model = train_model(training, ModelSpec(method="regression"))
    return model.drift_reference, table.frame.filter(~is_training)


def list_subgroups(
    reference: DriftReference, frame: pl.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    for column in reference.columns:
        name = column.field.name
        values = read_series(reference.schema.codecs[column.column_index], frame[name]).values
        rows = rng.permutation(np.flatnonzero(~np.isnan(values)))
        if column.field.levels or len(np.unique(values[rows])) <= 10:
            for level in np.unique(values[rows]):
                yield f"one level of {name}", np.flatnonzero(values == level)
        else:
            rows = rows[np.argsort(values[rows], kind="stable")]
            size = max(len(rows) // 10, BATCH_SIZES[0])
            yield f"lowest {name}", rows[:size]
            yield f"highest {name}", rows[-size:]


def count_false_alarms(
    reference: DriftReference, frame: pl.DataFrame, batch_count: int, rng: np.random.Generator
) -> Counter[str]:
    subgroups = [g for g in list_subgroups(reference, frame, rng) if len(g[1]) >= BATCH_SIZES[0]]
    totals = Counter[str]()
    for index in range(batch_count):
        is_random = index % 3 == 0
        label, rows = subgroups[rng.integers(len(subgroups))]
        if is_random:
            label, rows = "random", np.arange(frame.height)
        batch = frame[rng.permutation(rows)[: rng.choice(BATCH_SIZES)]]
        drift = assess_drift(reference, count_frame(reference, batch)).values()
        reasons = [column.reason for column in drift if column.status == "incompatible"]
        totals.update(batches=1, false_alarms=bool(reasons))
        if is_random:
            totals.update(columns=len(drift), shifted=sum(c.status == "shifted" for c in drift))
        if reasons:
            print(f"  false alarm, {batch.height} rows, {label}: {reasons[0]}")
    return totals


def count_detections(
    reference: DriftReference,
    frame: pl.DataFrame,
    totals: dict[str, Counter[str]],
    rng: np.random.Generator,
) -> None:
    """A batch in which the changed column has few values is counted apart."""
    subgroups = [
        g for _, g in list_subgroups(reference, frame, rng) if len(g) >= CHANGED_BATCH_SIZE
    ]
    for column in reference.columns:
        name = column.field.name
        for label, change, factor in list_changes(column, frame[name].dtype):
            for _ in range(CHANGED_BATCH_COUNT):
                rows = np.arange(frame.height)
                if label == IN_SUBGROUP and subgroups:
                    rows = subgroups[rng.integers(len(subgroups))]
                batch = frame[rng.permutation(rows)[:CHANGED_BATCH_SIZE]]
                batch = batch.with_columns(change(batch[name]).alias(name))
                drift = assess_drift(reference, count_frame(reference, batch))[name]
                ratio = drift.factor / factor if factor and drift.factor else 0
                is_caught, is_named = drift.status == "incompatible", 0.8 <= ratio <= 1.25
                if drift.count:
                    key = label if drift.count >= MIN_VALUE_COUNT else SPARSE
                    totals[key].update(batches=1, caught=is_caught, named=is_named)


def list_changes(
    column: ColumnReference, dtype: pl.DataType
) -> Iterator[tuple[str, Callable[[pl.Series], pl.Series], float | None]]:
    """Each change that suits the column: its label, its function and its factor."""
    low, high = column.field.observed_range or (0, 0)
    is_number = dtype.is_numeric() and not column.field.levels
    if is_number and 0 < low < high:
        for label, (factor, share) in UNIT_CHANGES.items():
            is_changed = np.arange(CHANGED_BATCH_SIZE) < share * CHANGED_BATCH_SIZE
            yield label, pl.Series(np.where(is_changed, factor, 1.0)).__mul__, factor
    if is_number and (low, high) == (0, 1) and column.code_counts is not None:
        yield "0/1 to 1/2", lambda cells: cells + 1, None
    if column.field.has_text_levels and low < high:
        yield "words to numbers", lambda cells: cells.rank("dense"), None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--only", type=lambda names: names.split(","), help="Tables to use.")
    parser.add_argument("--skip", type=lambda names: names.split(","), default=[])
    parser.add_argument("--batches", type=int, default=250, help="Unchanged ones, for each table.")
    arguments = parser.parse_args()
    alarms, detections = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for path in sorted(path for d in arguments.directories for path in d.glob("*.csv*")):
        name, rng = path.name.partition(".")[0], np.random.default_rng(0)
        if name in arguments.skip or name not in (arguments.only or [name]):
            continue
        reference, frame = split_table(path, rng)
        if frame.height >= CHANGED_BATCH_SIZE:
            print(name, flush=True)
            alarms += count_false_alarms(reference, frame, arguments.batches, rng)
            count_detections(reference, frame, detections, rng)
    print(f"\nFalse alarms: {alarms['false_alarms']} of {alarms['batches']:,} batches")
    print(f"Shifted: {alarms['shifted']} of {alarms['columns']:,} columns of random batches\n")
    print(f"{'change':24}batches  incompatible  factor within 25%")
    for label, totals in detections.items():
        caught, named = (totals[key] / totals["batches"] for key in ("caught", "named"))
        print(f"{label:24}{totals['batches']:7}{caught:14.1%}{named:19.1%}")


if __name__ == "__main__":
    main()
