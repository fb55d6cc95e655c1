"""The model of `kinfill fill`: trained on the input, or exported earlier and checked against it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kinfill.drift_results import ColumnDrift, OnDrift
from kinfill.engine.drift.checks import check_drift
from kinfill.engine.model.artifact import load_model
from kinfill.engine.model.model import Model
from kinfill.formats.options import ReadOptions
from kinfill.services.long.inputs import build_model_frame
from kinfill.services.long.training import train_table
from kinfill.services.storage.read_options import merge_read_options
from kinfill.spec import ModelSpec
from kinfill.table import Table


class StoredModel(NamedTuple):
    model: Model
    on_drift: OnDrift


def open_stored_model(
    path: Path, on_drift: OnDrift, requested: ReadOptions
) -> tuple[StoredModel, ReadOptions]:
    """Also returns the input's read options, which default to those of the training file."""
    model = load_model(path.read_bytes())
    return StoredModel(model, on_drift), merge_read_options(model, path.name, requested)


def obtain_model(
    source: ModelSpec | StoredModel, table: Table, progress: Callable[[float], None], threads: int
) -> tuple[Model, dict[str, ColumnDrift]]:
    """Also returns the drift of `table`, which is empty for a model that is trained on it."""
    if isinstance(source, ModelSpec):
        return train_table(table, source, progress, threads), {}
    model = source.model
    frame = build_model_frame(model, table)
    return model, check_drift(model.drift_reference, frame, source.on_drift, "--on-drift warn")
