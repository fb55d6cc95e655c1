"""A table as the engine takes it: the cells, and what was worked out about each column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from kinfill.cells import DateOrder, DecimalMark
from kinfill.long_table import LongColumns, VariableSummary
from kinfill.spec import ColumnType, Frozen, Level

if TYPE_CHECKING:
    import polars as pl


class Column(Frozen):
    """One column of a dataset's profile."""

    name: str
    """As in the file's header."""
    type: ColumnType
    """Inferred from the cells. A rule can override it."""
    missing: int
    """The number of gaps."""
    identifier: bool = False
    """An identifier is passed through: it never predicts and is never donated."""
    role: Literal["subject", "time", "predictor"] | None = None
    """The role that a model gives the column unless a rule says otherwise."""
    distinct: int | None = None
    """The number of different values."""
    min: int | float | str | None = None
    """The lowest number or earliest date. Null for other types, and for an identifier."""
    max: int | float | str | None = None
    """The highest number or latest date. Null where `min` is."""
    levels: list[Level] | None = None
    """A category's levels, or an ordinal column's in order."""
    has_declared_order: bool = False
    """Whether the file itself gives `levels` their order, as value labels do."""
    missing_codes: list[Level] = []
    """Codes that the file itself declares to be gaps."""
    label: str | None = None
    """The file's own description of the column."""

    def conceal(self, *, identifier: bool) -> Self:
        """As an identifier or as free text. A profile is widely shown, so it lists neither."""
        hidden = {"levels": None, "min": None, "max": None, "identifier": identifier}
        return self.model_copy(update=hidden | ({} if self.type == "integer" else {"type": "text"}))


class Notation(Frozen):
    """How a column that arrived as text spells its values."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    is_assumed: bool = False
    """Whether neither an option nor a cell determined `decimal` or `date_order`."""
    min_decimals: int | None = None
    """The fewest digits after the decimal mark. None unless the column holds numbers."""
    has_significant_zeros: bool = False
    """Whether trailing zeros follow no number format, as in `250.10` beside `401.9`."""
    date_template: str | None = None
    """A `str.format` template, such as `{day:02}/{month:02}/{year:04}`."""
    utc_offset_minutes: int | None = None
    """The offset that `date_template` spells."""
    has_local_times: bool = False
    """Whether some time has a non-zero offset, which the typed column does not keep."""
    boolean_words: tuple[str, str] | None = None
    """The spellings of false and true."""


class Dialect(Frozen):
    """How a table's text was read."""

    notations: dict[str, Notation] = {}
    """By name, for each column that arrived as text."""
    options: dict[str, Any] = {}
    """The `ReadOptions` that were given."""
    long: LongColumns | None = None
    """None unless the table has a row per measurement."""
    variables: list[VariableSummary] = []
    """Of a long table."""
    skipped: dict[str, int] = {}
    """Of a FHIR file: what is not in the table, by reason."""

    @property
    def missing(self) -> Sequence[str]:
        return tuple(self.options.get("missing", ()))

    @property
    def answers(self) -> Sequence[str]:
        return tuple(self.options.get("answers", ()))


@dataclass(frozen=True)
class Table:
    """Gaps are nulls. A column is numeric, Boolean, Date or Datetime when every cell is.

    Any other column is String, also one of type `number` or `date` that holds a censored value
    or a typo. Its readable cells are then spelled as `kinfill.cells` reads them.
    """

    frame: pl.DataFrame
    columns: tuple[Column, ...]
    source: dict[str, pl.Series] = field(default_factory=dict)
    """The cells as they were sent, of each column that `frame` cannot reproduce."""
    dialect: Dialect = field(default_factory=Dialect)

    def slice_rows(self, offset: int, length: int) -> Table:
        source = {name: cells.slice(offset, length) for name, cells in self.source.items()}
        return replace(self, frame=self.frame.slice(offset, length), source=source)

    def get_source_text(self, name: str) -> pl.Series:
        """The unnamed cells of a column in `dialect.notations`, as they were sent."""
        cells = self.source[name] if name in self.source else self.frame.get_column(name)
        return cells.alias("").cast(str)
