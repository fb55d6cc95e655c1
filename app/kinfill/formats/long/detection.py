"""Decides whether a table has a row per measurement, and which column is which.

Names and cells both count: a variable changes between one subject's rows, and it accounts for most
of the variation in the values, as each test has a scale of its own.
"""

from functools import cached_property

import polars as pl

from kinfill.cells import DURATION
from kinfill.errors import InvalidInputError
from kinfill.formats.long import headers
from kinfill.formats.options import ReadOptions
from kinfill.formats.raw_table import build_ambiguity_error
from kinfill.identity.headers import is_age_header, is_time_header
from kinfill.long_table import LongColumns
from kinfill.table import Column, Table

EXAMINED_ROWS = 20_000
# Without telling names, a table with more columns of numbers has a column per variable.
MAX_UNNAMED_NUMBER_COLUMNS = 6
# The fraction of the variance of the values' ranks that the variable accounts for.
MIN_NAMED_SEPARATION, MIN_UNNAMED_SEPARATION = 0.3, 0.7
MAX_DERIVED_LEVELS = 8
MAX_UNITS_PER_VARIABLE = 4

_NUMBER = r"^[<>=≤≥ ]*(-?[0-9]*[.,]?[0-9]+)$"
_UNIT = r"(?i)^\S{0,12}/[dmuµμn]?l$|^%$"
_HINT = "set `variable` and `value`, and `subject` and `time` unless they are detected"


def detect_long_columns(table: Table, options: ReadOptions) -> tuple[LongColumns | None, list[str]]:
    """Also returns a warning for a table that may be long, but needs an option to be read so."""
    if options.long is False:
        return None, []
    given = {role: name for role in LongColumns.model_fields if (name := getattr(options, role))}
    for role, name in given.items():
        if name not in table.frame.columns:
            raise InvalidInputError.at([role], f"`{role}` names no column of the table.")
    if len(set(given.values())) < len(given):
        raise InvalidInputError(
            f"Each of {', '.join(f'`{r}`' for r in given)} needs its own column."
        )
    is_declared = bool(options.long or given)
    detector = _Detector(table, given)
    pair = detector.find_pair(is_declared)
    if pair is None and is_declared:
        detail = f"The columns of the long table were not recognised: {_HINT}."
        raise build_ambiguity_error("value" if "variable" in given else "variable", detail)
    if pair is None or (detector.subject is None and not is_declared):
        warning = (
            "The table may have a row per measurement, but was not read so. If it has, "
            f"{_HINT}. Otherwise one test may be filled with another's values."
        )
        return None, [warning] if pair or detector.is_suspected else []
    variable, value = pair
    unit = given.get("unit") or detector.find_unit(variable, value)
    time = detector.time if detector.subject else None
    return LongColumns(
        subject=detector.subject, time=time, variable=variable, value=value, unit=unit
    ), []


def find_labels(table: Table, columns: LongColumns, keys: pl.Series) -> dict[str, str]:
    """Each variable's description, from a column that names what the variable column codes."""
    for column, cells in zip(table.columns, table.frame, strict=True):
        is_named = headers.is_variable_header(column.name) or column.name == "display"
        if is_named and cells.dtype == pl.String and column.name not in columns.names:
            pairs = pl.DataFrame({"key": keys, "label": cells}).drop_nulls()
            pairs = pairs.unique(maintain_order=True)
            counts = pairs["key"].n_unique(), pairs["label"].n_unique()
            if pairs.height <= 2 * min(counts):
                return dict(pairs.reverse().iter_rows())
    return {}


class _Detector:
    def __init__(self, table: Table, given: dict[str, str]) -> None:
        self.given, self.is_suspected = given, False
        self.columns = [c for c in table.columns if c.name not in given.values()]
        self.frame = table.frame
        self._numbers: dict[str, pl.Series] = {}

    @cached_property
    def subject(self) -> str | None:
        candidates = [
            column
            for column in self.columns
            if (column.role == "subject" or headers.is_subject_header(column.name))
            and column.type in ("integer", "category", "text")
            and not headers.is_variable_header(column.name)
            and not headers.is_timestamp_header(column.name)
            and not is_age_header(column.name)
        ]
        ranked = [
            (
                (column.identifier, headers.is_subject_header(column.name), column.role, count),
                column,
            )
            for column in candidates
            if (count := self._get_cells(column.name).n_unique()) < self._row_count
        ]
        best = max(ranked, key=lambda r: (*r[0][:2], bool(r[0][2]), r[0][3]), default=None)
        return self.given.get("subject") or (best and best[1].name)

    @cached_property
    def time(self) -> str | None:
        ranks = {
            column.name: (
                headers.rank_time_header(column.name),
                column.type == "date",
                not is_age_header(column.name),
                column.role == "time",
                column.type != "category",
                self._get_cells(column.name).n_unique(),
            )
            for column in self.columns
            if column.name != self.subject
            and 2 * column.missing < self.frame.height
            and self._is_time(column)
            and not self._describes_subject(column.name)
        }
        return self.given.get("time") or max(ranks, key=ranks.__getitem__, default=None)

    def find_pair(self, is_declared: bool) -> tuple[str, str] | None:
        """The variable and the value."""
        if "variable" in self.given and "value" in self.given:
            return self.given["variable"], self.given["value"]
        named_values = [c.name for c in self.columns if headers.is_value_header(c.name)]
        number_count = sum(c.type in ("number", "integer") for c in self.columns)
        if not (is_declared or named_values):
            has_subject = any(column.role == "subject" for column in self.columns)
            if not has_subject or number_count > MAX_UNNAMED_NUMBER_COLUMNS:
                return None
        free = [c for c in self.columns if c.name not in (self.subject, self.time)]
        values = named_values or [c.name for c in free if self._is_measure(c)]
        values = [self.given["value"]] if "value" in self.given else values
        variables = [c.name for c in free if self._may_be_variable(c)]
        variables = [self.given["variable"]] if "variable" in self.given else variables
        ranked = []
        for variable in variables:
            for value in values:
                if variable != value and (rank := self._rank_pair(variable, value, is_declared)):
                    ranked.append((rank, variable, value))
        if not ranked:
            return None
        rank, variable, value = max(ranked, key=lambda entry: entry[0])
        is_named = rank[0] == 2
        others = [c for c in free if c.name not in (variable, value) and self._is_measure(c)]
        if not is_named and any(self._is_other_measure(c.name, variable) for c in others):
            self.is_suspected = bool(rank[0])
            return None
        return variable, value

    def find_unit(self, variable: str, value: str) -> str | None:
        """A `unit` that is a ward has no relation to the variable."""
        variable_count = self._get_cells(variable).n_unique()
        ranked = []
        for column in self.columns:
            if column.name in (self.subject, self.time, variable, value):
                continue
            cells = self._get_cells(column.name)
            if cells.dtype != pl.String or not cells.count():
                continue
            distinct = cells.drop_nulls().unique()
            has_symbols = distinct.str.contains(_UNIT).any()
            is_named = headers.is_unit_header(column.name)
            is_related = self._count_groups(variable, column.name) <= min(
                MAX_UNITS_PER_VARIABLE * variable_count, variable_count * len(distinct) * 0.8
            )
            is_ward = not has_symbols and not self._varies_within(column.name, self.subject)
            # Two of the three kinds of evidence are needed.
            is_unit = is_named + has_symbols + is_related >= 2
            if is_unit and not is_ward and not headers.is_variable_header(column.name):
                ranked.append(((is_named, has_symbols), column.name))
        return max(ranked, key=lambda entry: entry[0])[1] if ranked else None

    def _rank_pair(self, variable: str, value: str, is_declared: bool) -> tuple[float, ...] | None:
        name_count = headers.is_variable_header(variable) + headers.is_value_header(value)
        variable_count = self._get_cells(variable).n_unique()
        if not is_declared and not self._varies_within(variable, self.subject):
            return None
        separation = self._measure_separation(variable, value)
        if name_count == 2:
            is_long = is_declared or separation >= MIN_NAMED_SEPARATION or self._has_shared_times()
        else:
            is_long = separation >= MIN_UNNAMED_SEPARATION and (is_declared or variable_count > 2)
            is_long = is_long and self._varies_within(value, variable)
            # A class that is derived from the value separates it too, but has few levels.
            is_evident = is_declared or headers.is_variable_header(variable)
            is_evident = is_evident or variable_count > MAX_DERIVED_LEVELS
            is_long = is_long and (is_evident or (bool(self.time) and self._has_shared_times()))
        self.is_suspected |= name_count == 2
        filled_count = self._get_cells(value).count()
        # A code and its name separate alike, and the first of them wins.
        return (name_count, filled_count, round(separation, 2), variable_count) if is_long else None

    def _measure_separation(self, variable: str, value: str) -> float:
        rows = pl.DataFrame({"key": self._get_cells(variable), "x": self._read_numbers(value)})
        rows = rows.drop_nulls().with_columns(pl.col("x").rank())
        degrees = rows.height - rows["key"].n_unique()
        if degrees < 1 or rows["x"].n_unique() < 2:
            return 0.0
        within = ((pl.col("x") - pl.col("x").mean().over("key")) ** 2).sum() / degrees
        return float(rows.select(1 - within / pl.col("x").var()).item())

    def _has_shared_times(self) -> bool:
        keys = [name for name in (self.subject, self.time) if name]
        return bool(keys) and self._count_groups(*keys) < 0.8 * self._row_count

    def _is_time(self, column: Column) -> bool:
        if column.type == "date":
            return True
        if column.role != "time" and not headers.is_timestamp_header(column.name):
            return False
        if column.type in ("number", "integer", "ordinal"):
            return not headers.is_value_header(column.name)
        cells = self._get_cells(column.name)
        if column.type == "category" and is_time_header(column.name):  # labels, such as `Week 4`
            return not column.identifier
        return cells.dtype == pl.String and cells.str.contains(f"^{DURATION}$").all()

    def _describes_subject(self, name: str) -> bool:
        """Whether it is such as an age or a date of birth, and no subject has two."""
        if self.subject is None or not (is_age_header(name) or headers.rank_time_header(name) < 0):
            return False
        return self._count_groups(self.subject, name) == self._count_groups(self.subject)

    def _may_be_variable(self, column: Column) -> bool:
        if headers.is_unit_header(column.name) or column.type in ("date", "boolean", "number"):
            return False
        if headers.is_variable_header(column.name):
            return True
        is_unit = pl.Series(column.levels or [], dtype=pl.String).str.contains(_UNIT)
        return column.type == "category" and not is_unit.any()

    def _is_measure(self, column: Column) -> bool:
        if column.identifier or column.type == "date" or is_age_header(column.name):
            return False
        numbers = self._read_numbers(column.name)
        return 2 * numbers.count() > self._get_cells(column.name).count() > 0

    def _is_other_measure(self, name: str, variable: str) -> bool:
        return self._varies_within(name, variable) and self._varies_within(name, self.subject)

    def _varies_within(self, name: str, key: str | None) -> bool:
        """Whether `name` has, on average, well over one value for each value of `key`."""
        if key is None:
            return self._get_cells(name).n_unique() > 1
        rows = pl.DataFrame({"key": self._get_cells(key), "x": self._get_cells(name)}).drop_nulls()
        return rows.n_unique() > 1.3 * rows["key"].n_unique()

    def _count_groups(self, *names: str) -> int:
        return pl.DataFrame({name: self._get_cells(name) for name in names}).n_unique()

    def _read_numbers(self, name: str) -> pl.Series:
        if name not in self._numbers:
            cells = self._get_cells(name)
            if cells.dtype == pl.String:
                cells = cells.str.extract(_NUMBER).str.replace(",", ".", literal=True)
            self._numbers[name] = cells.cast(pl.Float64, strict=False)
        return self._numbers[name]

    def _get_cells(self, name: str) -> pl.Series:
        return self.frame.get_column(name).alias("").gather(self._rows)

    @property
    def _row_count(self) -> int:
        return len(self._rows)

    @cached_property
    def _rows(self) -> pl.Series:
        """Whole subjects, as a file may be sorted by variable or by time."""
        rows = pl.int_range(self.frame.height, eager=True)
        if len(rows) <= EXAMINED_ROWS:
            return rows
        name = self.given.get("subject") or next(
            (column.name for column in self.columns if column.role == "subject"), None
        )
        if name is not None:
            subjects = self.frame.get_column(name).alias("")
            distinct = subjects.drop_nulls().unique(maintain_order=True)
            chosen = distinct.head(max(20, len(distinct) * EXAMINED_ROWS // len(rows)))
            rows = subjects.is_in(chosen.implode()).arg_true()
        return rows.gather_every(max(1, len(rows) // (2 * EXAMINED_ROWS)))
