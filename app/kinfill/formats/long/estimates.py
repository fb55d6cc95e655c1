"""The filled value of one measurement."""

from typing import NamedTuple

from kinfill.formats.long.matching import Match, Value
from kinfill.results import Explanation


class Estimate(NamedTuple):
    match: Match
    values: list[Value]
    """One for each draw, in `unit`."""
    explanation: Explanation | None
    """If it was requested. Its interval and prediction are in `unit`."""

    @property
    def unit(self) -> str | None:
        return self.match.unit or self.match.variable.unit

    @property
    def added_unit(self) -> str | None:
        """A row with no unit gets one where the number would otherwise be ambiguous."""
        is_ambiguous = self.match.unit is None and self.match.variable.has_several_units
        return self.unit if is_ambiguous else None
