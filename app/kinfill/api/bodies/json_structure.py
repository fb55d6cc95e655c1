"""Locate the lists and objects of a JSON text, and enforce limits before any value is built.

A parsed value can take 100 times the bytes of its text, so a byte limit does not bound memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, Self

from kinfill.errors import LimitExceededError
from kinfill.parsing.json_brackets import iter_brackets
from kinfill.schemas.impute import MAX_RECORDS, MAX_SUBJECT_ROWS
from kinfill.settings import Settings

MAX_DEPTH = 200  # that of the parser, so that large and small bodies agree
MAX_CONTAINERS = 150_000

_MIN_MEMBER_LIMIT = MAX_SUBJECT_ROWS + 5000  # so that the schema's clearer error comes first
_MIN_VALUE_LIMIT = 6_000_000


class JsonSyntaxError(Exception):
    """Not a `ValueError`, which pydantic would report as a validation error."""


class JsonLimits(NamedTuple):
    max_members: int  # in one list or object; also the limit on distinct field names
    max_values: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Limits above any request that the settings for tables allow."""
        return cls(
            max(_MIN_MEMBER_LIMIT, 2 * settings.max_columns, settings.max_levels),
            max(_MIN_VALUE_LIMIT, MAX_RECORDS * (settings.max_columns + 1000)),
        )


@dataclass(slots=True)
class Container:
    """The list or object at `body[start:end]`."""

    start: int
    end: int = 0
    comma_count: int = 0
    children: list[Container] = field(default_factory=list)


def scan_structure(body: bytes, limits: JsonLimits) -> Container:
    """Return a root that spans `body`. Syntax other than bracket balance is not checked."""
    stack = [Container(0, len(body))]
    container_count = previous_comma_count = 0
    for offset, step, comma_count in _iter_brackets(body):
        stack[-1].comma_count += comma_count - previous_comma_count
        previous_comma_count = comma_count
        if stack[-1].comma_count >= limits.max_members:
            raise_limit_error(limits.max_members, "members in one list or object")
        if comma_count >= limits.max_values:
            raise_limit_error(limits.max_values, "values")
        if step > 0:
            container_count += 1
            if container_count > MAX_CONTAINERS:
                raise_limit_error(MAX_CONTAINERS, "lists and objects")
            if len(stack) > MAX_DEPTH:
                raise JsonSyntaxError(f"nesting exceeds {MAX_DEPTH} levels at byte {offset:,}")
            child = Container(offset)
            stack[-1].children.append(child)
            stack.append(child)
        elif step < 0:
            if len(stack) == 1:
                raise JsonSyntaxError(f"unmatched bracket at byte {offset:,}")
            stack.pop().end = offset + 1
    if len(stack) > 1:
        raise JsonSyntaxError(f"the bracket at byte {stack[-1].start:,} is not closed")
    return stack[0]


def raise_limit_error(limit: int, unit: str) -> NoReturn:
    raise LimitExceededError(f"The body exceeds the limit of {limit:,} {unit}.")


def _iter_brackets(body: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each bracket's offset, step in depth, and count of preceding commas.

    A step of 0 ends each chunk, so that the caller can stop inside a long flat list.
    """
    for offsets, steps, comma_counts, total in iter_brackets(body):
        yield from zip(offsets.tolist(), steps.tolist(), comma_counts.tolist(), strict=True)
        yield 0, 0, total
