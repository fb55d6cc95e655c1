"""Matches a measurement to one of a model's variables, and converts its value both ways."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kinfill.cells import CENSORED, PLACEHOLDER, normalise_text
from kinfill.engine.columns.codec import normalise_cell
from kinfill.formats.long.units import IDENTITY, Conversion, find_conversion
from kinfill.long_table import Variable

Value = float | str | None
"""A number; a censored number or a word; or None, which is to be filled."""

UNUSABLE = "\0"
"""The cell of a value that is neither missing nor of use to its variable."""
NO_VARIABLE = "The row names no variable."
RARE_VARIABLE = "The variable was absent, too rare or free text in training, so it is not modelled."
OTHER_UNIT = "Its unit does not convert to a unit in which the variable is modelled."

_CENSORED = re.compile(CENSORED)
_SIGNIFICANT_DIGITS = 6


class Match(NamedTuple):
    variable_index: int
    variable: Variable
    unit: str | None
    """The row's own."""
    conversion: Conversion
    """From `unit` to the variable's."""
    levels: dict[str, str]
    """By normalised spelling."""

    def to_cell(self, value: Value) -> Value:
        """`value` in the variable's unit and spelling."""
        variable = self.variable
        if value is None or variable.type == "text":
            return value
        if variable.type == "category":
            return self.levels.get(normalise_cell(value), UNUSABLE)
        is_ambiguous = self.unit is None and variable.has_several_units
        if not isinstance(value, str):
            return UNUSABLE if is_ambiguous else self._convert_number(value)
        if censored := _CENSORED.fullmatch(value):
            limit = self._convert_number(float(censored[2]))
            return UNUSABLE if is_ambiguous else f"{censored[1]}{normalise_cell(limit)}"
        if PLACEHOLDER.fullmatch(value):
            return None
        return self.levels.get(normalise_text(value), UNUSABLE)

    def from_number(self, number: float) -> float:
        """A number in the variable's unit, in the row's unit and at a like precision."""
        decimals = self.variable.decimals
        if self.conversion is IDENTITY:
            return number if decimals is None else round(number, decimals)
        number = self.conversion.invert(number)
        if decimals is None:
            return _round_significant(number)
        return round(number, decimals + math.ceil(math.log10(self.conversion.factor) - 1e-9))

    def _convert_number(self, number: float) -> float:
        if self.conversion is IDENTITY:
            return number
        return _round_significant(self.conversion.apply(number))


class VariableMatcher:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self._indices: dict[str, list[int]] = defaultdict(list)
        self._folded: dict[str, list[int]] = defaultdict(list)
        for index, variable in enumerate(variables):
            self._indices[variable.key].append(index)
            self._folded[normalise_text(variable.key)].append(index)
        self._levels = [{normalise_text(level): level for level in v.levels} for v in variables]

    def find_match(self, key: str | None, unit: str | None) -> Match | str:
        """The match, or the reason why there is none. With no unit, the commonest one matches."""
        if key is None:
            return NO_VARIABLE
        indices = self._indices.get(key) or self._folded.get(normalise_text(key), [])
        for index in indices:
            variable, conversion = self.variables[index], None
            if unit is None or variable.unit is None:
                conversion = IDENTITY
            elif (conversion := find_conversion(unit, variable.unit)) is None:
                continue
            return Match(index, variable, unit, conversion, self._levels[index])
        return OTHER_UNIT if indices else RARE_VARIABLE


def _round_significant(number: float) -> float:
    return float(f"{number:.{_SIGNIFICANT_DIGITS}g}")
