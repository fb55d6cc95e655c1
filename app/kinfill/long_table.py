"""A table with a row per measurement: its columns, its variables and what a model keeps of them."""

from typing import Annotated, Literal

from pydantic import Field

from kinfill.cells import DecimalMark
from kinfill.spec import Frozen

ValueType = Literal["Quantity", "CodeableConcept", "String", "Boolean", "Integer"]
Aggregate = Literal["last", "first", "mean", "median", "min", "max"]
PERIOD = r"^([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(s|min|mo|m|h|d|w|y)?$"
Period = Annotated[str, Field(pattern=PERIOD)]


class LongColumns(Frozen):
    """The columns of a table that has a row per measurement."""

    subject: str | None
    """The column that says who was measured."""
    time: str | None
    """The column that says when."""
    variable: str
    """The column that says what was measured."""
    value: str
    """The column of results."""
    unit: str | None
    """The column of the results' units."""

    @property
    def names(self) -> list[str]:
        return [name for _, name in self if name is not None]


class VariableSummary(Frozen):
    """One test, in units that convert to each other."""

    name: str
    """The name of its field in a model, and of its column after a pivot."""
    label: str | None = None
    """The file's own description, such as a FHIR code's display text."""
    unit: str | None = None
    """The commonest unit, to which the others are converted."""
    type: Literal["number", "category", "text"] = "number"
    """`text` is neither modelled nor filled."""
    count: int = 0
    """The number of rows that have a value."""
    missing: int = 0
    """The number of rows that have none."""


class FhirTerms(Frozen):
    """What an Observation of a variable needs besides its code and value."""

    system: str | None = None
    value_type: ValueType = "Quantity"
    is_ucum: bool = False
    codings: dict[str, str] = {}
    """`system|code`, by level."""


class Variable(VariableSummary):
    key: str
    """Its cell in the variable column."""
    levels: list[str] = []
    """A category's levels, or the words that a number may be instead, such as `negative`."""
    has_several_units: bool = False
    """Whether a number with no unit is ambiguous."""
    decimals: Annotated[int, Field(ge=0, le=15)] | None = None
    """Of the numbers in `unit`, where others were converted to it."""
    terms: FhirTerms = FhirTerms()

    @property
    def word_field(self) -> str | None:
        """The name of the field that says whether a result is a number or one of `levels`."""
        return f"{self.name} (number or word)" if self.type == "number" and self.levels else None


class LongPlan(Frozen):
    """How measurements become the rows of a model."""

    columns: LongColumns | None
    """Of the training table. None if that had a column per variable."""
    variables: list[Variable]
    decimal: DecimalMark = "point"
    """Of the training table's values."""
    window: float = 0.0
    """The longest occasion, in the engine's unit of time."""
