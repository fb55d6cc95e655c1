"""pandas and polars frames to the service, and its filled cells back into copies of them."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import Any

import polars as pl

from kinfill.client.encoding import to_json
from kinfill.errors import InvalidInputError
from kinfill.formats.in_memory import Objects, is_pandas, to_polars, write_imputed_cells
from kinfill.formats.storage import serialise_frame
from kinfill.results import Result

_SLICE_CELLS = 100_000


class SentFrame:
    def __init__(self, table: Any):
        if not (is_pandas(table) or isinstance(table, pl.DataFrame)):
            raise InvalidInputError(
                f"A frame must be a pandas or polars DataFrame, not a {type(table).__name__}."
            )
        self.names = [str(name) for name in table.columns]
        if len(set(self.names)) < len(self.names):
            duplicate = next(name for name in self.names if self.names.count(name) > 1)
            raise InvalidInputError(f"The frame has two columns named '{duplicate}'.")
        self._table = table
        self._objects: Objects = {}
        self._cells = to_polars(table, self.names, objects=self._objects)

    def to_parquet(self) -> bytes:
        return serialise_frame(self._cells)

    def iter_records(self) -> Iterator[bytes]:
        for rows in self._cells.iter_slices(_SLICE_CELLS // (len(self.names) or 1) + 1):
            if rows.width and all(map(_is_plain_json, rows)):
                yield from rows.write_ndjson().encode().split(b"\n")[:-1]
            else:
                yield from map(to_json, rows.to_dicts())

    def build_copies(self, results: Iterable[Result], draws: int) -> list[Any]:
        """A copy of the frame for each draw. Only the filled cells are held meanwhile."""
        by_draw = [defaultdict[str, dict[int, Any]](dict) for _ in range(draws)]
        for row, result in enumerate(results):
            record = result["record"]
            drawn = result.get("draws") or [{name: record[name] for name in result["imputed"]}]
            for fills, fields in zip(by_draw, drawn, strict=True):
                for name, value in fields.items():
                    fills[name][row] = value
        return [self._copy_with_values(fills) for fills in by_draw]

    def _copy_with_values(self, fills: dict[str, dict[int, Any]]) -> Any:
        columns, flags = {}, {}
        for cells in self._cells:
            found = fills[cells.name]
            values = self._cast_to_column(cells, [*found.values()])
            indices = pl.repeat(None, len(cells), dtype=pl.UInt32, eager=True)
            if found:
                indices.scatter([*found], pl.int_range(len(found), dtype=pl.UInt32, eager=True))
            columns[cells.name], flags[cells.name] = values.gather(indices), indices.is_not_null()
        return write_imputed_cells(
            self._table, pl.DataFrame(columns), pl.DataFrame(flags), self._objects
        )

    def _cast_to_column(self, cells: pl.Series, values: list[Any]) -> pl.Series:
        """JSON has no dates, and a model may hold a column's numbers as levels, or the reverse."""
        dtype, plain = cells.dtype, pl.Series(values, strict=False)
        examples = self._objects.get(cells.name, {}).values()
        holds_dates = dtype in (pl.Date, pl.Datetime) or isinstance(next(iter(examples), 0), date)
        if holds_dates and plain.dtype == pl.String:
            return _to_dates(plain, timed=dtype == pl.Datetime or _has_times(examples))
        if dtype.is_numeric() and plain.dtype in (pl.String, pl.Boolean):
            numbers = plain.cast(pl.Float64, strict=False)
            return plain if numbers.has_nulls() else numbers
        if dtype == pl.Boolean and plain.dtype == pl.String:
            booleans = {"true": True, "false": False}
            return plain.str.to_lowercase().replace_strict(booleans, default=None)
        if dtype in (pl.Categorical, pl.Enum) and not is_pandas(self._table):
            return plain.cast(pl.String)
        return plain


def _is_plain_json(cells: pl.Series) -> bool:
    """Whether polars writes the cells as `to_json` does. It writes an infinity as null."""
    if cells.dtype == pl.Float64:
        return not cells.alias("").is_infinite().any()
    return cells.dtype.is_integer() or cells.dtype in (pl.String, pl.Boolean, pl.Enum)


def _has_times(examples: Iterable[object]) -> bool:
    return isinstance(next(iter(examples), None), datetime)


def _to_dates(texts: pl.Series, *, timed: bool) -> pl.Series:
    try:
        timestamps = pl.Series([datetime.fromisoformat(text) for text in texts])
    except ValueError:  # the model does not take this column for dates
        return texts
    return timestamps if timed else timestamps.dt.date()


def read_frame(parquet: io.BytesIO, *, as_pandas: bool) -> Any:
    frame = pl.read_parquet(parquet)
    if not as_pandas:
        return frame
    import pandas as pd

    # polars' own `to_pandas` needs pyarrow.
    table = pd.DataFrame({cells.name: cells.to_numpy(writable=True) for cells in frame})
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            table[name] = table[name].dt.tz_localize("UTC")
        elif dtype.is_integer() and frame[name].has_nulls():  # as floats, long ids would change
            table[name] = pd.array(frame[name].to_list(), "Int64")
    return table
