"""Output. Names and values come from users: they are never markup, and never control a terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest

from rich.cells import cell_len

from kinfill.drift_results import ColumnDrift, DriftStatus
from kinfill.results import ColumnReport
from kinfill.schemas.imputations import ImputationOutcome
from kinfill.spec import DiscoveredRule

MAX_LINES = 15
SCORE_HEADINGS = ("error", "baseline error", "90% coverage")
SCORE_CAPTION = "Measured on hidden cells. The baseline is the mean or the commonest level."


def to_printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def print_stdout(text: str) -> None:
    print(to_printable(text))


def print_stderr(text: str) -> None:
    """Print to standard error, which a pipe does not capture."""
    print(to_printable(text), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A line for each row, never wrapped or cut, so that ids can be copied and searched for."""
    lines = [list(headings), *([to_printable(_format_cell(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    for line in lines:
        cells = zip(line, widths, strict=False)
        print("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())


def print_notes(title: str, lines: Sequence[str], *, truncate: bool = True) -> None:
    if lines:
        print(
            f"{title}:",
            *map(
                to_printable,
                [*lines[:MAX_LINES], *describe_overflow(len(lines))] if truncate else lines,
            ),
            sep="\n  ",
        )


def print_discovered_rules(rules: Sequence[DiscoveredRule], *, truncate: bool = True) -> None:
    lines = [f"{rule.id}  {rule.description or ''}".rstrip() for rule in rules]
    print_notes(
        "Discovered rules (switch one off with --disable-rule ID)", lines, truncate=truncate
    )


def print_drift(drift: Mapping[str, ColumnDrift], status: DriftStatus) -> None:
    reasons = [column.reason or "" for column in drift.values() if column.status == status]
    print_notes(status.capitalize(), reasons)


def print_unfilled(outcome: ImputationOutcome) -> None:
    """Print the unfilled cells, the unreadable rows, the shifted columns and the warnings."""
    empty = [
        f"{count:,} in '{column}': {reason}"
        for column, reasons in outcome.unfilled.items()
        for reason, count in reasons.items()
    ]
    print_notes("Left empty", empty)
    unchanged = [f"Row {p.row}, column '{p.column}': {p.reason}" for p in outcome.problems]
    print_notes("Left unchanged", unchanged)
    print_drift(outcome.drift, "shifted")
    print_notes("Warnings", outcome.warnings)


def describe_overflow(count: int) -> list[str]:
    return [f"and {count - MAX_LINES:,} more (see --json)"] if count > MAX_LINES else []


def format_scores(column: ColumnReport) -> list[str]:
    def format_error(value: float) -> str:
        if column.metric == "share_wrong":
            return f"{value:.0%} wrong"
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    errors = ["" if v is None else format_error(v) for v in (column.error, column.baseline_error)]
    if column.interpolation_error is not None:
        errors[1] += f" (interpolation {format_error(column.interpolation_error)})"
    return [*errors, "" if column.coverage is None else f"{column.coverage:.0%}"]


def _format_cell(cell: object) -> str:
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%d %H:%M %Z}"
    if isinstance(cell, list):
        return ", ".join(map(str, cell))
    return "" if cell is None else str(cell)
