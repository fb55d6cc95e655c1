"""Fills a table that has a row per measurement, for `kinfill fill`."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from kinfill.engine.core.options import FillOptions
from kinfill.engine.model.artifact import dump_model
from kinfill.engine.model.model import Model
from kinfill.formats.fhir.estimates import Origin
from kinfill.formats.fhir.table import is_fhir_frame
from kinfill.formats.options import OutputFormat
from kinfill.formats.writers.table import build_not_fhir_error
from kinfill.services.long.filling import FilledLongTable
from kinfill.services.long.inputs import find_long_columns
from kinfill.table import Table


def resolve_output_format(table: Table, path: Path, format: OutputFormat) -> OutputFormat:
    """FHIR that is written as `.ndjson` stays FHIR."""
    if is_fhir_frame(table.frame):
        return "fhir" if path.suffix.lower() == ".ndjson" else format
    if format == "fhir":
        raise build_not_fhir_error()
    return format


def fill_long_table(
    model: Model, table: Table, options: FillOptions, progress: Callable[[float], None]
) -> FilledLongTable | None:
    """None if `model` does not take `table` as a long table."""
    if (columns := find_long_columns(model, table.columns, table.dialect)) is None:
        return None
    # The model has no name here, so its digest stands for a version.
    label = f"fill@{hashlib.sha256(dump_model(model)).hexdigest()[:12]}"
    is_causal = model.spec.direction == "past"
    origin = Origin(label, options.mode, options.seed, datetime.now(UTC), is_causal)
    return FilledLongTable(model, table, columns, options, origin, progress)
