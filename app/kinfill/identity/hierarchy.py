"""Finds a table's subject, an identifier that repeats, and the time that orders its rows."""

from collections.abc import Mapping, Sequence

import polars as pl

from kinfill.cells import DURATION
from kinfill.identity import headers
from kinfill.identity.people import find_person_key
from kinfill.spec import Role
from kinfill.table import Column

MIN_ROWS_PER_SUBJECT = 1.2
MAX_EXAMINED_ROWS = 20_000
MAX_MISSING_TIME_FRACTION = 0.1
# Of consecutive rows of one subject: those that must not go back in time, where the column's name
# is no evidence, and those whose times must differ.
MIN_ORDERED_FRACTION, MIN_CHANGING_FRACTION = 0.98, 0.02
MIN_PAIR_COUNT = 20


def mark_roles(
    frame: pl.DataFrame, columns: Sequence[Column], declared: Mapping[str, Role]
) -> list[Column]:
    """`columns` with the roles that they get where `declared` leaves those open."""
    # A date of birth predicts as an age does, but a donor's own would identify them.
    roles: dict[str | None, Role] = {
        column.name: "predictor" for column in columns if is_birth_date(column)
    }
    names = {role: name for name, role in declared.items()}
    subject = names.get("subject") or _find_subject(frame, columns)
    if subject is not None and declared.get(subject, "subject") == "subject":
        time = names.get("time") or _find_time(frame, columns, subject, set(declared))
        roles |= {time: "time", subject: "subject"}
    return [column.model_copy(update={"role": roles.get(column.name)}) for column in columns]


def is_birth_date(column: Column) -> bool:
    return column.type == "date" and not column.identifier and headers.is_birth_header(column.name)


def _find_subject(frame: pl.DataFrame, columns: Sequence[Column]) -> str | None:
    key = find_person_key(frame, columns)
    if key is None:
        return None
    cells = frame.to_series(key).alias("").drop_nulls()
    return columns[key].name if len(cells) >= MIN_ROWS_PER_SUBJECT * cells.n_unique() else None


def _find_time(
    frame: pl.DataFrame, columns: Sequence[Column], subject: str, excluded: set[str]
) -> str | None:
    """A column named like a time, or that rises within every subject. The finest one wins."""
    subjects = frame.to_series([column.name for column in columns].index(subject)).alias("subject")
    examined = subjects.is_in(
        subjects.drop_nulls().unique(maintain_order=True).head(1000).implode()
    )
    examined_rows = examined.arg_true().head(MAX_EXAMINED_ROWS)
    candidates = []
    for column, cells in zip(columns, frame, strict=True):
        if column.name in excluded or column.name == subject or column.identifier:
            continue
        if column.missing > MAX_MISSING_TIME_FRACTION * frame.height:
            continue
        if (times := _to_sortable(column, cells.alias("time").gather(examined_rows))) is None:
            continue
        rows = pl.DataFrame([subjects.gather(examined_rows), times]).drop_nulls()
        steps = rows.select(pl.col("time").diff().over("subject")).to_series().drop_nulls()
        if steps.is_empty() or (steps != 0).sum() < MIN_CHANGING_FRACTION * len(steps):
            continue
        is_ordered = (steps >= 0).sum() >= MIN_ORDERED_FRACTION * len(steps)
        is_named = column.type == "date" or headers.is_time_header(column.name)
        is_named |= column.type in ("category", "text")  # its cells are durations
        is_evident = is_ordered and (steps > 0).sum() >= max(MIN_PAIR_COUNT, 0.9 * len(steps))
        if is_named or is_evident:
            rank = is_named and is_ordered, is_named, rows.n_unique(), rows["time"].n_unique()
            candidates.append((rank, column.name))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _to_sortable(column: Column, cells: pl.Series) -> pl.Series | None:
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        return cells.to_physical().cast(pl.Float64)
    if column.type in ("category", "text") and cells.dtype == pl.String:
        parts = cells.str.extract_groups(f"^{DURATION}$").struct.unnest().cast(pl.Float64)
        minutes = 60 * parts[:, 0] + parts[:, 1] + parts[:, 2].fill_null(0) / 60
        return minutes.alias("time") if minutes.null_count() == cells.null_count() else None
    return None
