"""Fills a data frame that has a row per measurement, for `Imputer`."""

from collections import Counter
from dataclasses import replace

import polars as pl

from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import FilledFrame
from kinfill.engine.model.model import Model
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.profiling.profile import profile_frame
from kinfill.services.long.filling import FilledLongTable


def fill_long_frame(
    model: Model, frame: pl.DataFrame, options: FillOptions, limits: Limits
) -> FilledFrame:
    """`frame` has the columns of the long table that `model` was trained on."""
    assert model.long is not None
    columns = model.long.columns
    assert columns is not None
    read_options = ReadOptions.model_validate({"decimal": model.long.decimal} | model.read_options)
    table = profile_frame(frame, limits, read_options).table
    filled = FilledLongTable(model, table, columns, options, None, lambda _: None)
    (packed,) = filled.iter_chunks([slice(0, frame.height)])
    draws, counts = packed.partition_by("draw"), filled.count_cells()
    return replace(
        counts,
        draws=[draw["cells"].struct.unnest() for draw in draws],
        flags=[draw["filled"].struct.unnest() for draw in draws],
        unfilled={columns.value: sum(map(Counter, counts.unfilled.values()), Counter[str]())},
    )
