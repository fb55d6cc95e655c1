"""A column of a model: its rule, and the statistics of its training values."""

from typing import Annotated

import numpy as np
import pydantic

from kinfill.cells import DateOrder, DecimalMark
from kinfill.engine.core.arrays import Array
from kinfill.spec import ColumnType, Frozen, Level, Role

LEVELLED = ("category", "ordinal", "boolean")


class Order(Frozen):
    """`lower + offset <= upper`, between two columns."""

    lower: str
    upper: str
    offset: float = 0.0
    quantiles: list[float] = []
    """Of `upper - lower` in training, or of `upper / lower` if `is_ratio`."""
    is_ratio: bool = False


class Hazard(Frozen):
    """The Nelson-Aalen cumulative hazard of the column `event`, over a follow-up time."""

    event: str
    knots: Annotated[list[tuple[float, float]], pydantic.Field(min_length=2)]
    """Pairs of a time and its hazard, both rising."""

    def build_curve(self) -> tuple[Array, Array]:
        """The times, and the hazards standardised like any other feature."""
        times, hazards = np.array(self.knots).T.copy()
        return times, (hazards - hazards.mean()) / (hazards.std() or 1.0)


class Field(Frozen):
    """In the engine a cell is a float: a number, a level's position, or days since 1970."""

    name: str
    type: ColumnType
    role: Role
    levels: list[Level] | None = None
    has_declared_order: bool = False
    """Whether the training file gave `levels` their order."""
    missing: list[Level] = []
    formula: str | None = None
    applies_if: str | None = None
    exact: bool = False
    together: str | None = None
    delta: float = 0.0
    delta_if: str | None = None
    min: float | None = None
    """As declared."""
    max: float | None = None
    orders: list[Order] = []
    """From the columns that `min` and `max` name."""
    one_hot: str | None = None

    answers: list[str] = []
    """Missing tokens that were read as values in training."""
    decimal: DecimalMark | None = None
    """Of the training file's text, as is `date_order`."""
    date_order: DateOrder | None = None

    modelled: bool = False
    """Whether it predicts the others."""
    never_negative: bool = False
    steps_per_unit: float = 0.0
    """Per unit, such as 10 for one decimal. 0 for no rounding."""
    observed_range: tuple[float, float] | None = None
    """The range in training."""
    plausible_range: tuple[float, float] | None = None
    """Beyond it, a value other than 0 is a gross outlier."""
    implies_condition: bool = False
    """Whether in training a value here meant that `applies_if` held."""
    has_discovered_condition: bool = False
    one_hot_fraction: float = 0.0
    """How often it was 1, in the training rows that had all of its `one_hot` group."""
    hazard: Hazard | None = None
    """Of a follow-up time."""

    @property
    def has_text_levels(self) -> bool:
        return any(isinstance(level, str) for level in self.levels or ())

    @property
    def donor_group(self) -> str | None:
        """A one-hot group is one category: separate draws would distort its frequencies."""
        return self.together or (self.one_hot and f"\0{self.one_hot}")

    @property
    def has_log_odds(self) -> bool:
        """Whether `delta` is in log-odds: for levels, and for integers such as 0 and 1."""
        low, high = self.observed_range or (0, 0)
        is_binary = self.type != "date" and self.steps_per_unit == 1 and high - low == 1
        return self.type in LEVELLED or is_binary

    @property
    def draw_delta(self) -> float:
        """What a method adds to each value. Any other `delta` is applied after the fill."""
        return 0.0 if self.delta_if or self.has_log_odds else self.delta

    @property
    def low(self) -> float | None:
        return 0.0 if self.min is None and self.never_negative else self.min

    @property
    def is_opaque(self) -> bool:
        """Whether its cells are passed through without being decoded."""
        return self.type == "text" or self.role in ("id", "subject")

    @property
    def unfilled_reason(self) -> str | None:
        if self.role == "id":
            return "It is an identifier, which is never filled."
        if self.type == "text":
            return "It is free text, which is never filled."
        if self.role != "impute":
            return f"Its role is '{self.role}', so it is never filled."
        if not self.modelled and not self.formula:
            return "It had fewer than 5 values in training, so it has no donors."
        return None
