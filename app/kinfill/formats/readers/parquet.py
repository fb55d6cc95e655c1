"""Parquet."""

import polars as pl

from kinfill.formats.column_names import deduplicate_names
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.raw_table import RawTable, translate_parser_errors
from kinfill.formats.readers.parquet_footer import read_footer

_BATCH_CELLS = 2_000_000


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1\x15") or data[:4] == data[-4:] == b"PAR1"


def read_parquet(data: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    with translate_parser_errors("Parquet"):
        scan = pl.scan_parquet(data)
        schema = scan.collect_schema()
        width = sum(_count_leaves(dtype, 1, limits) for dtype in schema.dtypes())
        limits.check_shape(scan.select(pl.len()).collect().item(), width)
        footer = read_footer(data)
        limits.check_bytes(footer.uncompressed_bytes)
        limits.check_cells(footer.value_count)
        batches, size = [pl.DataFrame(schema=schema)], 0
        for batch in scan.collect_batches(chunk_size=_BATCH_CELLS // max(width, 1) + 1):
            size += sum(map(_measure_text_bytes, batch))
            limits.check_bytes(size)
            batches.append(batch)
        columns = [leaf for column in pl.concat(batches) for leaf in _flatten_column(column)]
    names = deduplicate_names(column.name for column in columns)
    return RawTable(pl.DataFrame([c.alias(name) for c, name in zip(columns, names, strict=True)]))


def _count_leaves(dtype: object, depth: int, limits: Limits) -> int:
    limits.check_nesting(depth)
    if isinstance(dtype, pl.Struct):
        return sum(_count_leaves(field.dtype, depth + 1, limits) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        _count_leaves(dtype.inner, depth + 1, limits)
    return 1


def _measure_text_bytes(column: pl.Series) -> int:
    """What the footer's size leaves out: a dictionary's value counts each time it is used."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return int(column.alias("").cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
    return (
        int(column.estimated_size()) if column.dtype.is_nested() or column.dtype == pl.Binary else 0
    )


def _flatten_column(column: pl.Series) -> list[pl.Series]:
    """A struct's fields become columns, a list becomes its JSON, and bytes become hexadecimal."""
    name, cells = column.name, column.alias("cell")
    if cells.dtype == pl.Struct:
        fields = (field.alias(f"{name}.{field.name}") for field in cells.struct.unnest())
        return [leaf for field in fields for leaf in _flatten_column(field)]
    if cells.dtype.is_nested():
        wrapped = cells.to_frame().to_struct().struct.json_encode()
        cells = wrapped.str.strip_prefix('{"cell":').str.strip_suffix("}")
    elif cells.dtype == pl.Binary:
        cells = cells.bin.encode("hex")
    return [cells.alias(name)]
