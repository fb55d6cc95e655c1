"""Gathers measurements into occasions: the rows of a panel, which has a column per variable."""

import math
from collections.abc import Sequence
from hashlib import blake2b
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from kinfill.engine.core.arrays import Array
from kinfill.formats.long.matching import UNUSABLE, Match, Value, VariableMatcher

# An occasion lasts at most this fraction of the usual time between two results of one test.
WINDOW_FRACTION = 0.125
MAX_PANEL_MEASUREMENTS = 500_000


class Measurements(NamedTuple):
    """Each member has an item for each measurement."""

    subjects: Sequence[str | None]
    times: Sequence[float]
    """In the engine's unit. NaN where unknown."""
    keys: Sequence[str | None]
    units: Sequence[str | None]
    values: Sequence[Value]


class Panel(NamedTuple):
    """The first three members have an item for each measurement."""

    matches: list[Match | str]
    """A string is the reason why the measurement is in no row."""
    cells: list[Value]
    rows: list[int]
    """-1 for a measurement that is in none."""
    leaders: list[int]
    """For each row, its earliest measurement."""


def select_measurements(cells: pl.DataFrame, times: Array, rows: Array) -> Measurements:
    """`rows` of a frame from `read_cells`, and of its `times`."""
    subjects, keys, units, numbers, texts = (column.to_list() for column in cells[rows])
    values = [n if text is None else text for n, text in zip(numbers, texts, strict=True)]
    return Measurements(subjects, times[rows].tolist(), keys, units, values)


def sample_subjects(cells: pl.DataFrame, rows: Array, seed: int) -> Array:
    """`rows`, or if a dense panel of them would be too large, those of a sample of subjects."""
    if len(rows) <= MAX_PANEL_MEASUREMENTS:
        return rows
    subjects = cells["subject"].gather(rows).fill_null("").rank("dense").to_numpy()
    priorities = np.random.default_rng(seed).random(subjects.max() + 1)[subjects]
    return np.sort(rows[np.argsort(priorities, kind="stable")[:MAX_PANEL_MEASUREMENTS]])


def match_measurements(
    measurements: Measurements, matcher: VariableMatcher
) -> tuple[list[Match | str], list[Value]]:
    pairs = list(zip(measurements.keys, measurements.units, strict=True))
    by_pair = {pair: matcher.find_match(*pair) for pair in set(pairs)}
    matches = [by_pair[pair] for pair in pairs]
    cells = [
        value if isinstance(match, str) else match.to_cell(value)
        for match, value in zip(matches, measurements.values, strict=True)
    ]
    return matches, cells


def arrange_panel(measurements: Measurements, matcher: VariableMatcher, window: float) -> Panel:
    """An occasion ends after `window`, or when a test is repeated at a later time.

    Equal duplicates share a cell. Different results of one test at one time get further rows of
    that time. The rows do not depend on the order of the measurements.
    """
    matches, cells = match_measurements(measurements, matcher)
    subjects, times = measurements.subjects, measurements.times
    entries = [
        (
            # A measurement with no subject stands alone.
            subjects[index] or f"\0{index}",
            times[index] if times[index] == times[index] else math.inf,
            match.variable_index,
            index,
        )
        for index, (match, cell) in enumerate(zip(matches, cells, strict=True))
        if not isinstance(match, str) and cell != UNUSABLE
    ]
    entries.sort()
    rows, leaders = [-1] * len(cells), list[int]()
    current_subject, start_time, first_row = "", 0.0, 0
    ranks: dict[int, dict[Value, int]] = {}
    for (subject, time), group in groupby(entries, lambda entry: entry[:2]):
        members = [entry[-2:] for entry in group]
        if len(dict(members)) < len(members):
            # Ordering a test's results by value would pair them with the other tests' by rank.
            members.sort(key=lambda m: _hash_entry(subject, time, m[0], cells[m[1]]))
        is_continued = subject == current_subject and time - start_time <= window
        if not is_continued or any(variable in ranks for variable, _ in members):
            current_subject, start_time, first_row, ranks = subject, time, len(leaders), {}
        for variable, index in members:
            seen = ranks.setdefault(variable, {})
            rows[index] = first_row + seen.setdefault(cells[index], len(seen))
            if rows[index] == len(leaders):
                leaders.append(index)
    return Panel(matches, cells, rows, leaders)


def _hash_entry(*entry: object) -> bytes:
    return blake2b(repr(entry).encode(), digest_size=8).digest()


def estimate_window(cells: pl.DataFrame, times: Array, keys: Sequence[str]) -> float:
    """`cells` is from `read_cells`, and `keys` are of the variables that are modelled."""
    timed = cells.select("subject", "key", time=pl.Series(times, nan_to_null=True)).drop_nulls()
    timed = timed.filter(pl.col("key").is_in(keys)).sort("time")
    steps = timed.select("key", step=pl.col("time").diff().over("subject", "key"))
    medians = steps.filter(pl.col("step") > 0).group_by("key").agg(pl.col("step").median())
    if medians.is_empty():  # no test is ever repeated, so a subject has one occasion
        return float(np.ptp(timed["time"].to_numpy())) if timed.height else 0.0
    return WINDOW_FRACTION * float(np.median(medians["step"].to_numpy()))
