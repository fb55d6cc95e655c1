"""Arranges a table's records as units, such as a subject's rows, that no request may split."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pydantic_core

from kinfill.cells import normalise_text


class Row(NamedTuple):
    number: int
    text: bytes
    occurrence: int
    """The number of earlier rows with the same text."""


def number_rows(records: Iterable[bytes]) -> Iterator[Row]:
    text_counts: dict[int, int] = {}
    for number, text in enumerate(records):
        occurrence = text_counts[hash(text)] = text_counts.get(hash(text), -1) + 1
        yield Row(number, text, occurrence)


def read_group(row: Row, column: str) -> str:
    """The row's subject or cluster as the service compares it, or an empty string."""
    from kinfill.engine.columns.codec import normalise_cell

    record = pydantic_core.from_json(row.text)
    if column not in record:
        name = normalise_text(column)
        column = next((key for key in record if normalise_text(key) == name), column)
    return "" if record.get(column) is None else normalise_cell(record[column])


def group_rows(rows: Iterable[Row], column: str | None) -> Iterable[Sequence[Row]]:
    """The units in order of appearance. Without a `column`, each row is one, and none is held."""
    if column is None:
        return ((row,) for row in rows)
    units: dict[str | int, list[Row]] = {}
    for row in rows:
        units.setdefault(read_group(row, column) or row.number, []).append(row)
    return units.values()
