"""Finds a long table's variables: each one's units, type and levels."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from kinfill.cells import CENSORED, PLACEHOLDER, normalise_text
from kinfill.engine.columns.codec import normalise_cell
from kinfill.errors import LimitExceededError
from kinfill.formats.column_names import deduplicate_names
from kinfill.formats.long.units import IDENTITY, find_conversion
from kinfill.long_table import Variable
from kinfill.spec import MIN_POOL

MAX_VARIABLES = 50_000  # pairs of a variable and a unit
MAX_UNITS = 100  # spellings, of one variable
MAX_LEVELS = 100
FEW_NUMBERS = 12
# Words that make up less of a numeric variable are remarks, and are not modelled.
MIN_WORD_FRACTION = 0.1

_CENSORED = re.compile(CENSORED)
_FAILED_TEST = re.compile(
    r"ha?emoly|clot|lipa?emi|insufficient|cancel|pending|reject|error|invalid|unable|comment|"
    r"\b(?:qns|tnp|see|not (?:done|performed|tested|available))\b"
)
_LISTED_NAMES = 5


class Variables(NamedTuple):
    variables: list[Variable]
    """The most frequent first."""
    warnings: list[str]


@dataclass
class _UnitGroup:
    """The rows of one variable whose units are commensurable. The first unit is the commonest."""

    key: str
    units: list[str] = field(default_factory=list)
    converted: list[str] = field(default_factory=list)
    has_blank_units: bool = False
    has_several_units: bool = False


def describe_variables(
    cells: pl.DataFrame, labels: Mapping[str, str], taken_names: Collection[str]
) -> Variables:
    """`cells` is from `read_cells`. No variable gets one of `taken_names`."""
    # Streamed, as a joined copy of the cells would be the peak of an upload's memory.
    keyed = cells.lazy().filter(pl.col("key").is_not_null())
    groups, pairs = _group_units(keyed)
    grouped = keyed.join(pairs.lazy(), on=["key", "unit"], nulls_equal=True)
    totals = grouped.group_by("group").agg(
        row_count=pl.len(),
        number_count=pl.col("number").count(),
        numbers=pl.col("number").drop_nulls().unique().head(FEW_NUMBERS + 1),
    )
    words = _count_words(grouped, cells["subject"])
    names = deduplicate_names(
        [
            g.key if index == 0 or groups[index - 1].key != g.key else f"{g.key} [{g.units[0]}]"
            for index, g in enumerate(groups)
        ],
        taken_names,
    )
    decimals = _count_decimals(grouped, groups)
    variables, unused_counts = [], Counter[str]()
    for index, row_count, number_count, numbers in _collect(totals.sort("group")).iter_rows():
        group, texts = groups[index], words.get(index, [])
        typed, unused_counts[names[index]] = _infer_type(number_count, numbers, texts)
        variables.append(
            Variable(
                name=names[index],
                key=group.key,
                label=labels.get(group.key),
                unit=group.units[0] if group.units else None,
                missing=row_count - typed["count"],
                has_several_units=group.has_several_units,
                decimals=decimals.get(index),
                **typed,
            )
        )
    warnings = _describe_units(groups, names)
    if unused_counts := +unused_counts:
        warnings.append(
            f"{unused_counts.total():,} of the values of {list_names(list(unused_counts))} are "
            "remarks or rare words. They are kept as they are, and are not used. If one stands "
            "for a gap, list it in `missing`."
        )
    return Variables(sorted(variables, key=lambda v: (-v.count, v.name)), warnings)


def list_names(names: Sequence[str]) -> str:
    listed = ", ".join(f"'{name}'" for name in names[:_LISTED_NAMES])
    rest = len(names) - _LISTED_NAMES
    return f"{listed} and {rest:,} more" if rest > 0 else listed


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    return query.collect(engine="streaming")


def _group_units(cells: pl.LazyFrame) -> tuple[list[_UnitGroup], pl.DataFrame]:
    """The groups, each variable's largest first, and the `group` of each `key` and `unit`."""
    pairs = _collect(
        cells.group_by("key", "unit")
        .agg(count=pl.col("number").count())
        .sort("key", pl.col("unit").is_null(), -pl.col("count").cast(pl.Int64), "unit")
    )
    if pairs.height > MAX_VARIABLES or (pairs["key"].unique_counts() > MAX_UNITS).any():
        raise LimitExceededError(
            f"A long table may have {MAX_VARIABLES:,} pairs of a variable and a unit, and "
            f"{MAX_UNITS} units of one variable. Check the options `variable` and `unit`."
        )
    groups: list[_UnitGroup] = []
    indices, first = [], 0
    for key, unit, count in pairs.iter_rows():
        if not groups or groups[-1].key != key:
            first = len(groups)
            groups.append(_UnitGroup(key))
        if unit is None:
            groups[first].has_blank_units = count > 0
            indices.append(first)
            continue
        for index in range(first, len(groups) + 1):
            if index == len(groups):
                groups.append(_UnitGroup(key))
            group = groups[index]
            if (conversion := find_conversion(unit, [*group.units, unit][0])) is not None:
                break
        group.units.append(unit)
        indices.append(index)
        if conversion != IDENTITY:
            group.converted.append(unit)
        if group.converted or index > first:
            for sibling in groups[first:]:
                sibling.has_several_units = True
    return groups, pairs.select("key", "unit", group=pl.Series(indices, dtype=pl.Int32))


def _count_words(
    cells: pl.LazyFrame, subjects: pl.Series
) -> dict[int, list[tuple[str, int, bool]]]:
    """By group: each text, its count, and whether more than one subject has it."""
    counts = _collect(
        cells.filter(pl.col("text").is_not_null())
        .group_by("group", "text")
        .agg(count=pl.len(), subject_count=pl.col("subject").n_unique())
        .sort("count", "text", descending=[True, False])
    )
    words = defaultdict(list)
    has_few_subjects = counts.height and subjects.n_unique() < MIN_POOL
    for group, text, count, subject_count in counts.iter_rows():
        words[group].append((text, count, bool(subject_count > 1 or has_few_subjects)))
    return words


def _infer_type(
    number_count: int, numbers: list[float], texts: list[tuple[str, int, bool]]
) -> tuple[dict[str, Any], int]:
    """A variable's `type`, `count` and `levels`, and the number of values that it cannot use.

    A word that only one subject has may be a name or a note, so it is never a level.
    """
    count = number_count + sum(n for _, n, _ in texts)
    censored = {text: n for text, n, _ in texts if _CENSORED.fullmatch(text)}
    dashes = {text: n for text, n, _ in texts if PLACEHOLDER.fullmatch(text)}
    canonical_names: dict[str, str] = {}
    words = Counter[str]()
    for text, n, is_shared in texts:
        folded = normalise_text(text)
        is_result = text not in censored and text not in dashes and not _FAILED_TEST.search(folded)
        if is_result and (is_shared or folded in canonical_names):
            words[canonical_names.setdefault(folded, text)] += n
    numeric_count = number_count + sum(censored.values())
    has_results = words.total() >= MIN_WORD_FRACTION * (numeric_count + words.total())
    is_continuous = len(numbers) > FEW_NUMBERS
    if not texts or is_continuous or (numeric_count and not (has_results and words)):
        if not has_results or len(words) > FEW_NUMBERS or words.total() < MIN_POOL:
            words.clear()
        count -= sum(dashes.values())
        typed = {"type": "number", "count": count, "levels": sorted(words)}
        return typed, count - numeric_count - words.total()
    levels = sorted({*words, *dashes, *censored, *map(normalise_cell, numbers)})
    used_count = numeric_count + words.total() + sum(dashes.values())
    if len(levels) > MAX_LEVELS or 2 * used_count < count:
        return {"type": "text", "count": count}, 0
    return {"type": "category", "count": count, "levels": levels}, count - used_count


def _count_decimals(cells: pl.LazyFrame, groups: list[_UnitGroup]) -> dict[int, int]:
    """For each group that has converted units, the precision of the values in its own unit."""
    own_units = {index: group.units[0] for index, group in enumerate(groups) if group.converted}
    if not own_units:
        return {}
    own = cells.filter(pl.col("unit") == pl.col("group").replace_strict(own_units, default=None))
    digits = pl.col("number").cast(pl.String).str.extract(r"\.([0-9]*[1-9])").str.len_bytes()
    counts = own.group_by("group").agg(digits.max().fill_null(0).clip(0, 15))
    return dict(_collect(counts).iter_rows())


def _describe_units(groups: list[_UnitGroup], names: list[str]) -> list[str]:
    warnings, assumed, first = [], [], 0
    for index, (group, name) in enumerate(zip(groups, names, strict=True)):
        if group.key != groups[first].key:
            first = index
        if index > first:
            warnings.append(
                f"Variable '{names[first]}' is in {groups[first].units[0]} and also in "
                f"{group.units[0]}, which do not convert to each other. The second is modelled "
                f"apart, as '{name}'."
            )
        if group.converted:
            warnings.append(
                f"Variable '{name}' is converted from {', '.join(group.converted)} to "
                f"{group.units[0]} for modelling. Each row keeps its own unit."
            )
        if group.has_blank_units and group.has_several_units:
            warnings.append(
                f"Variable '{name}' has several units, so its numbers that have none are not used."
            )
        elif group.has_blank_units and group.units:
            assumed.append(name)
    if assumed:
        warnings.append(
            f"Some numbers of {list_names(assumed)} have no unit, and are taken to be in the "
            "unit of the rest."
        )
    return warnings
