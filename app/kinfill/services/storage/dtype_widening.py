"""Reads a block in the dtypes of a dataset whose later rows needed wider ones."""

import polars as pl
from polars.datatypes import DataType

from kinfill.services.storage.segments import Block


def widen_block(block: Block, template: Block) -> Block:
    """`template` has the dataset's columns and dtypes."""
    frame, dtypes = block.frame, template.frame.dtypes
    if frame.dtypes != dtypes:
        pairs = zip(frame, dtypes, strict=True)
        frame = pl.DataFrame({cells.name: widen_cells(cells, dtype) for cells, dtype in pairs})
    if (block.source.columns, block.source.dtypes) == (
        template.source.columns,
        template.source.dtypes,
    ):
        return Block(frame, block.source)
    source = {}
    for name, dtype in template.source.schema.items():
        stored = block.source if name in block.source.columns else block.frame
        source[name] = stored.get_column(name).alias("").cast(dtype)
    return Block(frame, pl.DataFrame(source))


def widen_cells(cells: pl.Series, dtype: DataType) -> pl.Series:
    """Unnamed. As String, a value is spelled as `kinfill.cells` reads it."""
    cells = cells.alias("")
    if cells.dtype == dtype:
        return cells
    if not cells.count():
        return pl.Series(dtype=dtype).clear(len(cells))
    if isinstance(cells.dtype, pl.Datetime) and dtype == pl.String:
        return cells.dt.to_string("%FT%T%.f%:z" if cells.dtype.time_zone else "%FT%T%.f")
    return cells.cast(dtype)
