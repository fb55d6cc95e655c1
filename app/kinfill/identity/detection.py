"""Decides which categories and whole numbers are names, contact details, numbers or notes.

Three kinds of evidence count: the shape of the values, whether a value belongs to one person, and
the column's name. How often a value repeats is none, as a patient may have any number of rows.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import polars as pl

from kinfill.identity import headers, shapes
from kinfill.identity.people import (
    MIN_PERSON_COUNT,
    assign_person_indices,
    is_determined_by,
    measure_exclusivity,
)
from kinfill.table import Column

Content = Literal["names", "contact details", "identifying numbers", "personal values", "notes"]

_MAX_SAMPLED_VALUES = 2000
_MIN_SERIAL_WIDTH, _MIN_UNAIDED_SERIAL_WIDTH = 5, 7
# With no identifier to count people by, fewer distinct values are the options of a form.
_MIN_UNAIDED_VALUE_COUNT = 8
# Fractions of (person, value) pairs: above the first values are personal, below the second shared.
_EXCLUSIVE, _SHARED = 0.8, 0.1


def mark_personal_columns(
    frame: pl.DataFrame, columns: Sequence[Column]
) -> tuple[list[Column], dict[str, Content]]:
    """The profile with each personal column made an identifier or text, and what those hold."""
    cells_by_name = {c.name: cells.alias("") for c, cells in zip(columns, frame, strict=True)}
    candidates = [_Candidate(column, cells_by_name) for column in columns if _is_candidate(column)]
    found = {c.column.name: content for c in candidates if (content := c.classify_shape())}
    undecided = [c for c in candidates if not headers.is_vocabulary_header(c.column.name)]

    def mark_found() -> list[Column]:
        return [_mark_column(column, found.get(column.name)) for column in columns]

    def classify_undecided(people: pl.Series | None) -> None:
        for candidate in undecided:
            if candidate.column.name not in found and (
                content := candidate.classify_content(people)
            ):
                found[candidate.column.name] = content

    if undecided:
        classify_undecided(people := assign_person_indices(frame, mark_found()))
        if people is None and found:  # a column that was just found may identify the people
            classify_undecided(assign_person_indices(frame, mark_found()))
    return mark_found(), found


def describe_personal_column(name: str, content: Content) -> str:
    return (
        f"Column '{name}' appears to hold {content}, so it is passed through and not filled. "
        "If it identifies no one, give it the role `impute`."
    )


def _is_candidate(column: Column) -> bool:
    if column.identifier:
        return False
    if column.type == "integer":
        return isinstance(column.max, int) and column.max >= 10 ** (_MIN_SERIAL_WIDTH - 1)
    return column.type == "category"


def _mark_column(column: Column, content: Content | None) -> Column:
    return column if content is None else column.conceal(identifier=content != "notes")


class _Candidate:
    def __init__(self, column: Column, cells_by_name: dict[str, pl.Series]) -> None:
        self.column, self.cells = column, cells_by_name[column.name]
        self.cells_by_name = cells_by_name

    @cached_property
    def values(self) -> pl.Series:
        """Distinct values, as text."""
        if self.column.levels:
            return pl.Series([str(level) for level in self.column.levels], dtype=pl.String)
        stride = len(self.cells) // (10 * _MAX_SAMPLED_VALUES) + 1
        distinct = self.cells.drop_nulls().gather_every(stride).unique(maintain_order=True)
        return distinct.head(_MAX_SAMPLED_VALUES).cast(pl.String)

    def _matches_pattern(self, pattern: str, fraction: float) -> bool:
        return shapes.measure_matches(self.values, pattern) >= fraction

    def classify_shape(self) -> Content | None:
        """What the values are, where that holds however many people share them."""
        name, values = self.column.name, self.values
        if self.column.type == "integer":
            is_contact = headers.is_contact_header(name) and not headers.is_quantity_header(name)
            return "contact details" if is_contact else None
        if self._matches_pattern(f"{shapes.EMAIL}|{shapes.NETWORK_ADDRESS}", 0.2):
            return "contact details"
        if headers.is_vocabulary_header(name):
            return None
        if shapes.measure_contact_numbers(values) >= 0.3:
            return "identifying numbers"
        if self._matches_pattern(shapes.POSTAL_ADDRESS, 0.3):
            return "contact details"
        if headers.is_person_name_header(name) and len(values) > 2:
            return "names"
        if len(values) > headers.MAX_DESCRIPTIVE_LEVELS and headers.is_contact_header(name):
            return "contact details"
        return None

    def classify_content(self, people: pl.Series | None) -> Content | None:
        """What the values are, given a person index for each row if the table has one."""
        if len(self.values) < 3:
            return None
        if self.column.type == "integer" or self._matches_pattern("^[0-9]+$", 0.85):
            return "identifying numbers" if self._is_serial_number(people) else None
        if self._is_prose(people):
            return "notes"
        is_name = self._is_name(people)
        # The vocabulary's patterns are slow, and most columns are decided without them.
        if not (is_name or self._is_person_specific(people)) or shapes.is_vocabulary(self.values):
            return None
        return "names" if is_name else "personal values"

    def _is_serial_number(self, people: pl.Series | None) -> bool:
        if headers.is_quantity_header(self.column.name) or len(self.values) < MIN_PERSON_COUNT:
            return False
        width = shapes.measure_serial_width(self.values)
        if width >= _MIN_UNAIDED_SERIAL_WIDTH:
            return not self._is_shared(people)
        if width < _MIN_SERIAL_WIDTH or not self._is_person_specific(people):
            return False
        return people is None or is_determined_by(self.cells, people)

    def _is_prose(self, people: pl.Series | None) -> bool:
        values = self.values
        long_values = values.filter(values.str.contains(shapes.LONG_TEXT))
        if headers.is_note_header(self.column.name):
            return len(long_values) > 0 or len(values) > headers.MAX_DESCRIPTIVE_LEVELS
        if len(long_values) < max(3, 0.3 * len(values)):
            return False
        if people is None:
            personal = len(long_values) >= _MIN_UNAIDED_VALUE_COUNT
        else:
            exclusive = measure_exclusivity(self.cells, people)[1].cast(pl.String)
            personal = exclusive.str.contains(shapes.LONG_TEXT).sum() >= max(3, 0.2 * len(values))
        narrative = shapes.measure_matches(long_values, shapes.NARRATIVE) >= 0.3
        return personal and (narrative or not shapes.is_vocabulary(long_values))

    def _is_name(self, people: pl.Series | None) -> bool:
        count = len(self.values)
        if headers.is_bare_name_header(self.column.name):
            return people is None or is_determined_by(self.cells, people)
        if self._matches_pattern(shapes.FULL_NAME, 0.8):
            return count >= _MIN_UNAIDED_VALUE_COUNT and not self._is_shared(people)
        # Many people share a first name, but each keeps it.
        return (
            people is not None
            and count > headers.MAX_DESCRIPTIVE_LEVELS
            and self._matches_pattern(shapes.SINGLE_NAME, 0.9)
            and not self._is_shared(people)
            and is_determined_by(self.cells, people)
        )

    def _is_shared(self, people: pl.Series | None) -> bool:
        return people is not None and measure_exclusivity(self.cells, people)[0] < _SHARED

    def _is_person_specific(self, people: pl.Series | None) -> bool:
        if len(self.values) < MIN_PERSON_COUNT:
            return False
        if people is not None:
            return measure_exclusivity(self.cells, people)[0] >= _EXCLUSIVE
        # All the rows of a value have one age, or one sex, only if they are one person's.
        name, alphabetic = self.column.name, self._matches_pattern(shapes.LETTERS, 0.9)
        if headers.is_age_header(name) or len(self.values) < _MIN_UNAIDED_VALUE_COUNT:
            return False
        return any(
            is_determined_by(cells, self.cells)
            for other, cells in self.cells_by_name.items()
            if other != name
            and (headers.is_age_header(other) or (alphabetic and headers.is_sex_header(other)))
        )
