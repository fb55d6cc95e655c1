"""Arrays and data frames to polars, and filled cells back into a copy of what was given.

Only filled cells are written back, so every other cell, the dtypes and the index stay exactly
as they were. pandas is imported only by a caller who has passed one of its frames.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from kinfill.errors import InvalidInputError
from kinfill.formats.raw_table import ColumnMetadata
from kinfill.formats.values.numbers import widen_floats

Objects = dict[str, dict[str, Any]]
"""For each column of Python objects or categories, the object for each string."""


def is_pandas(table: object) -> bool:
    return hasattr(table, "iloc") and hasattr(table, "columns")


def to_polars(
    table: Any, names: list[str], marker: object = None, objects: Objects | None = None
) -> pl.DataFrame:
    """A polars or pandas frame, or a 2D array, with `marker` as null. Adds to `objects`."""
    columns = {}
    for index, name in enumerate(names):
        objects_by_text: dict[str, Any] = {}
        if isinstance(table, pl.DataFrame):
            cells = table.to_series(index).alias("")
        elif is_pandas(table):
            cells, objects_by_text = _from_pandas(table.iloc[:, index], name)
        elif table.dtype.kind == "f":
            cells = pl.Series(table[:, index])
        else:
            cells, objects_by_text = _from_objects(table[:, index].tolist())
        if objects is not None and objects_by_text:
            objects[name] = objects_by_text
        columns[name] = _with_nulls(cells, marker)
    return pl.DataFrame(columns)


def read_column_metadata(table: Any, names: list[str]) -> dict[str, ColumnMetadata]:
    """The levels of pandas' ordered categories."""
    dtypes = zip(names, table.dtypes, strict=True) if is_pandas(table) else ()
    return {
        name: ColumnMetadata(levels=[str(level) for level in dtype.categories], ordered=True)
        for name, dtype in dtypes
        if getattr(dtype, "ordered", False)
    }


def _with_nulls(cells: pl.Series, marker: object) -> pl.Series:
    if cells.dtype.is_float():
        cells = widen_floats(cells.fill_nan(None))
    if isinstance(marker, str) and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.set(cells.cast(pl.String) == marker, None)
    if (
        isinstance(marker, Real)
        and not math.isnan(marker)
        and (cells.dtype.is_numeric() or cells.dtype == pl.String)
    ):
        return cells.set(cells.cast(pl.Float64, strict=False) == float(marker), None)
    return cells


def _from_objects(values: list[Any]) -> tuple[pl.Series, dict[str, Any]]:
    texts = [None if value is None else str(value) for value in values]
    # The string forms of NaN and of pandas' two other missing values.
    texts = [None if text in ("nan", "<NA>", "NaT") else text for text in texts]
    pairs = zip(texts, values, strict=True)
    objects_by_text = {text: value for text, value in pairs if text and not isinstance(value, str)}
    return pl.Series(texts, dtype=pl.String), objects_by_text


def _from_pandas(column: Any, name: str) -> tuple[pl.Series, dict[str, Any]]:
    dtype, missing_mask = column.dtype, pl.Series(column.isna().to_numpy())
    if dtype.name == "category":
        objects_by_text = {str(level): level for level in dtype.categories}
        if len(objects_by_text) < len(dtype.categories):
            raise InvalidInputError(f"Column '{name}' has categories that are spelled alike.")
        codes = pl.Series(column.cat.codes.to_numpy()).set(missing_mask, None)
        return pl.Series(list(objects_by_text), dtype=pl.Enum(list(objects_by_text))).gather(
            codes
        ), objects_by_text
    if dtype.kind == "M":
        zone = getattr(dtype, "tz", None)
        timestamps = column.dt.tz_convert(None) if zone else column
        cells = pl.Series(timestamps.to_numpy("datetime64[us]"))
        return cells.dt.replace_time_zone("UTC") if zone else cells, {}
    if dtype.kind in "biuf":
        plain = getattr(dtype, "numpy_dtype", dtype)
        return pl.Series(column.to_numpy(plain, na_value=0)).set(missing_mask, None), {}
    if dtype.kind == "c":
        raise InvalidInputError(f"Column '{name}' holds complex numbers.")
    return _from_objects(column.tolist())


def write_imputed_cells(
    table: Any, filled: pl.DataFrame, flags: pl.DataFrame, objects: Objects
) -> Any:
    """A copy of `table` with the flagged cells of `filled`."""
    is_polars = isinstance(table, pl.DataFrame)
    result = table.clone() if is_polars else table.copy()
    for index, cells in enumerate(filled):
        if not (imputed_mask := flags.to_series(index).alias("")).any():
            continue
        objects_by_text, cells = objects.get(cells.name, {}), cells.alias("")
        if is_polars:
            result.replace_column(
                index, _merge_into_polars(table.to_series(index), cells, imputed_mask)
            )
        elif is_pandas(table):
            result.isetitem(
                index,
                _merge_into_pandas(table.iloc[:, index], cells, imputed_mask, objects_by_text),
            )
        elif table.dtype.kind == "f":
            result[imputed_mask.to_numpy(), index] = (
                cells.filter(imputed_mask).cast(pl.Float64).to_numpy()
            )
        else:
            result[imputed_mask.to_numpy(), index] = _to_objects(
                cells.filter(imputed_mask), objects_by_text
            )
    return result


def _to_objects(cells: pl.Series, objects_by_text: Mapping[str, Any]) -> np.ndarray:
    values = np.empty(len(cells), object)
    for row, cell in enumerate(cells.to_list()):
        values[row] = objects_by_text.get(str(cell), cell)
    return values


def _merge_into_polars(column: pl.Series, cells: pl.Series, imputed_mask: pl.Series) -> pl.Series:
    values = cells.set(~imputed_mask, None)
    narrowed = values.cast(column.dtype, strict=False) if column.dtype != pl.Null else values
    is_truncated = column.dtype.is_integer() and not narrowed.cast(values.dtype).equals(values)
    if is_truncated or narrowed.null_count() > values.null_count():
        narrowed = values
    return narrowed.zip_with(imputed_mask, column.cast(narrowed.dtype)).alias(column.name)


def _merge_into_pandas(
    column: Any, cells: pl.Series, imputed_mask: pl.Series, objects_by_text: Mapping[str, Any]
) -> Any:
    """The column's dtype is widened only for a value that it cannot hold."""
    import pandas as pd

    dtype, rows, cells = column.dtype, imputed_mask.to_numpy(), cells.filter(imputed_mask)
    values: Any
    if dtype.name == "category":
        values = _to_objects(cells, objects_by_text)
        levels = pd.Index(values).dropna().unique()
        column = column.cat.add_categories([v for v in levels if v not in dtype.categories])
    elif dtype.kind == "M" and cells.dtype.is_temporal():
        values = pd.to_datetime(cells.to_numpy()).as_unit(column.dt.unit)
        if zone := getattr(dtype, "tz", None):
            values = values.tz_localize("UTC").tz_convert(zone)
    elif dtype.kind in "biuf" and (
        cells.dtype.is_numeric() or (cells.dtype == pl.Boolean and dtype.kind == "b")
    ):
        exact = cells.to_numpy()
        values = exact.astype(getattr(dtype, "numpy_dtype", dtype))
        if dtype.kind != "f" and (values != exact).any():
            values = exact
            column = column.astype(pd.array(exact).dtype if column.hasnans else exact.dtype)
    elif isinstance(dtype, pd.StringDtype):
        values = cells.cast(pl.String).to_numpy()
    else:
        values, column = _to_objects(cells, objects_by_text), column.astype(object)
    result = column.copy()
    result.iloc[rows] = values
    return result


def select_output_columns(table: Any, kept: list[int], added: Mapping[str, np.ndarray]) -> Any:
    """The columns at the indices in `kept`, followed by `added`."""
    if len(kept) == table.shape[1] and not added:
        return table
    if isinstance(table, pl.DataFrame):
        return table[:, kept].hstack([pl.Series(name, cells) for name, cells in added.items()])
    if is_pandas(table):
        return table.iloc[:, kept].assign(**added)
    return np.column_stack([table[:, kept], *added.values()])
