"""Groups of 0/1 columns of which at most one is 1."""

import math
from typing import NamedTuple

from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array, Doubles, Flags, Ints, build_struct, compute_offsets
from kinfill.engine.core.batch import BY_RULE
from kinfill.engine.core.jit import compile_kernel
from kinfill.engine.rules.programs import list_one_hot_groups

# A group needs a 1 if at least this fraction of its training rows had one.
MIN_EXHAUSTIVE_FRACTION = 0.995


class OneHotGroups(NamedTuple):
    start: Ints  # (group_count + 1,) in `column`
    column: Ints
    fraction: Doubles  # how often each of `column` was 1
    is_exhaustive: Flags  # (group_count,) whether one column must be 1


def compile_groups(fields: list[Field]) -> OneHotGroups:
    groups = list_one_hot_groups(fields)
    fractions = [[fields[index].one_hot_fraction for index in group] for group in groups]
    return build_struct(
        OneHotGroups,
        start=compute_offsets(groups),
        column=[member for group in groups for member in group],
        fraction=[fraction for group in fractions for fraction in group],
        is_exhaustive=[sum(group) >= MIN_EXHAUSTIVE_FRACTION for group in fractions],
    )


@compile_kernel
def _count_members(columns: Array, values: Array, impute_mask: Array) -> tuple[int, int, int]:
    """How many are 1, how many are NaN, and how many are to be filled."""
    one_count = missing_count = open_count = 0
    for column in columns:
        one_count += values[column] == 1
        missing_count += math.isnan(values[column])
        open_count += impute_mask[column]
    return one_count, missing_count, open_count


@compile_kernel
def settle_groups(groups: OneHotGroups, values: Array, impute_mask: Array, source: Array) -> None:
    """Fill the members that the observed ones determine."""
    for group in range(len(groups.is_exhaustive)):
        columns = groups.column[groups.start[group] : groups.start[group + 1]]
        one_count, missing_count, _ = _count_members(columns, values, impute_mask)
        if one_count or (missing_count == 1 and groups.is_exhaustive[group]):
            for column in columns:
                if impute_mask[column]:
                    values[column] = 0.0 if one_count else 1.0
                    source[column], impute_mask[column] = BY_RULE, False


@compile_kernel
def find_violated_group(groups: OneHotGroups, values: Array, impute_mask: Array) -> int:
    """The first column of a group that its filled values break, or -1."""
    for group in range(len(groups.is_exhaustive)):
        columns = groups.column[groups.start[group] : groups.start[group + 1]]
        one_count, missing_count, open_count = _count_members(columns, values, impute_mask)
        lacks_one = groups.is_exhaustive[group] and one_count + missing_count == 0
        if open_count and (one_count > 1 or lacks_one):
            return int(columns[0])
    return -1
