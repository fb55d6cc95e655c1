"""Compares a whole table with the training data, and refuses one in another unit or coding."""

import polars as pl

from kinfill.drift_results import ColumnDrift, DriftError, OnDrift
from kinfill.engine.drift.assessment import assess_drift
from kinfill.engine.drift.counting import count_frame
from kinfill.engine.drift.reference import DriftReference
from kinfill.errors import Fault, build_json_pointer

MAX_NAMED_COLUMNS = 10


def check_drift(
    reference: DriftReference, frame: pl.DataFrame, on_drift: OnDrift, override: str
) -> dict[str, ColumnDrift]:
    """Raises `DriftError`, which names `override`: the caller's spelling of `on_drift="warn"`."""
    drift = assess_drift(reference, count_frame(reference, frame))
    faults = [
        Fault(build_json_pointer("drift", name), column.reason or "")
        for name, column in drift.items()
        if column.status == "incompatible"
    ]
    if not faults or on_drift == "warn":
        return drift
    reasons = [fault.detail for fault in faults[:MAX_NAMED_COLUMNS]]
    if len(faults) > MAX_NAMED_COLUMNS:
        reasons.append(f"In all, {len(faults):,} columns are incompatible.")
    advice = f"Convert the input, or train on it. To fill it as it is, use {override}."
    raise DriftError(" ".join([*reasons, advice]), faults=faults)
