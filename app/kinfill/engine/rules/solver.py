"""Applies formulas and `applies_if` to a batch, before and after a method fills it."""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array, Doubles, Flags, Ints, build_struct, compute_offsets
from kinfill.engine.core.batch import BY_RULE, NO_VALID_VALUE, NOT_APPLICABLE, UNDECIDED, Batch
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel
from kinfill.engine.features.domain import (
    ValueDomain,
    build_domain,
    finalise_value,
    round_to_precision,
)
from kinfill.engine.rules.expressions import LOAD
from kinfill.engine.rules.interpreter import evaluate_program, is_true
from kinfill.engine.rules.one_hot import OneHotGroups, compile_groups
from kinfill.engine.rules.orders import Orders, compile_orders
from kinfill.engine.rules.programs import Program

SEARCH_POINTS = 64
MAX_SWEEPS = 30
MAX_SCALE_WIDTH = 10


class Rules(NamedTuple):
    column: Ints  # (rules,) each after its inputs
    start: Ints  # (2 * rules + 1,) of each rule's formula, then of its condition
    operation: Ints
    operand: Doubles
    implies_condition: Flags  # (rules,)
    levels: Ints  # (column_count,) how many; 0 for a number or a date
    domain: ValueDomain  # its floor and ceiling bound the search for an input
    is_scale: Flags  # (column_count,) whether it holds a few whole numbers, as an item's score does
    is_skipped: Flags  # (column_count,) whether its condition was discovered
    is_drawn: Flags  # (modelled_count,) whether the method fills it, as it has no formula
    orders: Orders
    one_hot: OneHotGroups


def compile_rules(programs: list[Program], fields: list[Field]) -> Rules:
    indices = {field.name: index for index, field in enumerate(fields)}
    parts = [part for program in programs for part in (program.formula, program.condition)]
    steps = [item for part in parts for item in part]
    seen = np.array([field.observed_range or (0.0, 1.0) for field in fields]).reshape(-1, 2)
    margin = seen[:, 1] - seen[:, 0]
    return build_struct(
        Rules,
        column=[indices[program.name] for program in programs],
        start=compute_offsets(parts),
        operation=[operation for operation, _ in steps],
        operand=[indices[value] if isinstance(value, str) else value for _, value in steps],
        implies_condition=[fields[indices[program.name]].implies_condition for program in programs],
        levels=[len(field.levels or ()) for field in fields],
        domain=build_domain(
            fields, seen[:, 0] - margin, seen[:, 1] + margin, [np.empty(0)] * len(fields)
        ),
        is_scale=(margin <= MAX_SCALE_WIDTH) & [field.steps_per_unit == 1 for field in fields],
        is_skipped=[field.has_discovered_condition for field in fields],
        is_drawn=[not field.formula for field in fields if field.modelled],
        orders=compile_orders(fields),
        one_hot=compile_groups(fields),
    )


class _Record(NamedTuple):
    values: Array
    impute_mask: Array
    source: Array
    fixing_rule: Array  # the rule that has fixed each cell, or -1
    stack: Array


@compile_entry
def apply_rules(rules: Rules, batch: Batch, final: bool) -> Array:
    """Settles what the rules decide, and returns per row a rule's column that fails, or -1.

    Ahead of the method (not `final`) only sure conclusions are drawn, and settled cells stop
    being in `impute_mask`. Afterwards filled inputs move to agree with an observed derived column.
    """
    violated_rule = np.full(len(batch.values), -1, np.int64)
    fixing_rule, stack = (
        np.empty(batch.values.shape[1], np.int64),
        np.empty(len(rules.operation) + 1),
    )
    for row in range(len(batch.values)):
        record = _Record(
            batch.values[row], batch.impute_mask[row], batch.donor[row], fixing_rule, stack
        )
        for column in range(len(fixing_rule)):
            fixing_rule[column] = -1
        for sweep in range(MAX_SWEEPS):
            violated_rule[row] = _derive_values(rules, record, final)
            moved, failed = _reconcile_inputs(rules, record, final, sweep == MAX_SWEEPS - 1)
            violated_rule[row] = max(violated_rule[row], failed)
            if not moved:
                break
        for column in range(len(fixing_rule)):
            if record.source[column] == BY_RULE or record.source[column] == NOT_APPLICABLE:
                record.impute_mask[column] = False
    return violated_rule


@compile_entry
def evaluate_part(rules: Rules, part: int, values: Array) -> Array:
    """(row_count,) the result of a rule's formula (`2 * rule`) or condition (`2 * rule + 1`).

    A part that the rule lacks gives 1.
    """
    results = np.ones(len(values))
    sources, stack = np.zeros(values.shape[1], np.int32), np.empty(len(rules.operation) + 1)
    impute_mask, fixing_rule = sources > 0, np.empty(0, np.int64)
    for row in range(len(values) if _has_program(rules, part) else 0):
        record = _Record(values[row], impute_mask, sources, fixing_rule, stack)
        results[row] = _run_program(rules, part, record)
    return results


@compile_kernel
def _has_program(rules: Rules, part: int) -> bool:
    return bool(rules.start[part + 1] > rules.start[part])


@compile_kernel
def _run_program(rules: Rules, part: int, record: _Record) -> float:
    steps = slice(rules.start[part], rules.start[part + 1])
    return evaluate_program(
        rules.operation[steps], rules.operand[steps], record.values, record.source, record.stack
    )


@compile_kernel
def _derive_values(rules: Rules, record: _Record, final: bool) -> int:
    """Empties the missing values that do not apply, and works out formulas."""
    violated_rule = -1
    for rule in range(len(rules.column)):
        column = as_int(rules.column[rule])
        if not record.impute_mask[column] or record.fixing_rule[column] >= 0:
            continue
        condition = (
            _run_program(rules, 2 * rule + 1, record) if _has_program(rules, 2 * rule + 1) else 1.0
        )
        if not is_true(condition):
            if final or not math.isnan(condition):
                record.values[column] = np.nan
                record.source[column] = UNDECIDED if math.isnan(condition) else NOT_APPLICABLE
        elif _has_program(rules, 2 * rule):
            exact = _run_program(rules, 2 * rule, record)
            value = finalise_value(rules.domain, column, exact) if math.isfinite(exact) else np.nan
            record.values[column] = value
            record.source[column] = UNDECIDED if math.isnan(value) else BY_RULE
            if math.isnan(value) and math.isfinite(exact):
                record.source[column], violated_rule = NO_VALID_VALUE, column
    return violated_rule


@compile_kernel
def _reconcile_inputs(rules: Rules, record: _Record, final: bool, last: bool) -> tuple[bool, int]:
    """Set inputs so that they agree with an observed derived or conditional column."""
    moved, violated_rule = False, -1
    for rule in range(len(rules.column) - 1, -1, -1):
        column = as_int(rules.column[rule])
        if math.isnan(record.values[column]) or (
            record.impute_mask[column] and record.fixing_rule[column] < 0
        ):
            continue
        for part in range(2 * rule, 2 * rule + 1 + rules.implies_condition[rule]):
            if not _has_program(rules, part) or _is_satisfied(rules, part, column, record):
                continue
            free = _select_free_input(rules, part, record, final)
            if free < 0:
                violated_rule = (
                    column if final and _has_cleared_input(rules, part, record) else violated_rule
                )
                continue
            before = record.values[free]
            is_search = part % 2 == 0 and rules.levels[free] == 0 and rules.levels[column] == 0
            value = (
                _solve_for_input(rules, part, column, free, record)
                if is_search
                else _find_unique_level(rules, part, column, free, record)
            )
            if math.isnan(value) or last or (final and _exceeds_scale(rules, free, value)):
                record.values[free], violated_rule = before, column
                continue
            record.values[free], record.source[free], record.fixing_rule[free] = (
                value,
                BY_RULE,
                part,
            )
            moved |= value != before
    return moved, violated_rule


@compile_kernel
def _exceeds_scale(rules: Rules, column: int, value: float) -> bool:
    """An input that absorbs the error of other drawn inputs must stay on its observed scale."""
    floor, ceiling = rules.domain.floor[column], rules.domain.ceiling[column]
    margin = (ceiling - floor) / 3
    return bool(rules.is_scale[column] and not floor + margin <= value <= ceiling - margin)


@compile_kernel
def _is_satisfied(rules: Rules, part: int, column: int, record: _Record) -> bool:
    result = _run_program(rules, part, record)
    if part % 2:
        return is_true(result)
    target = record.values[column]
    return bool(
        abs(round_to_precision(rules.domain, column, result) - target) <= 1e-9 * abs(target)
    )


@compile_kernel
def _has_cleared_input(rules: Rules, part: int, record: _Record) -> bool:
    """Whether an input does not apply only because of how its own condition was filled."""
    for step in range(rules.start[part], rules.start[part + 1]):
        column = int(rules.operand[step]) if rules.operation[step] == LOAD else -1
        if column >= 0 and record.impute_mask[column] and record.source[column] == NOT_APPLICABLE:
            return True
    return False


@compile_kernel
def _select_free_input(rules: Rules, part: int, record: _Record, final: bool) -> int:
    """The filled input with the finest precision. Unless `final`, it must be the only one."""
    chosen, finest = -1, -1.0
    for step in range(rules.start[part], rules.start[part + 1]):
        column = int(rules.operand[step]) if rules.operation[step] == LOAD else -1
        if column < 0 or column == chosen or record.source[column] == NOT_APPLICABLE:
            continue
        if record.fixing_rule[column] == part:
            return column
        if not record.impute_mask[column] or record.fixing_rule[column] >= 0:
            if math.isnan(record.values[column]):
                return -1
            continue
        if chosen >= 0 and not final:
            return -1
        steps = (rules.domain.ceiling[column] - rules.domain.floor[column]) * (
            rules.domain.steps_per_unit[column] or 1e12
        )
        if steps > finest:
            chosen, finest = column, steps
    return chosen


@compile_kernel
def _find_unique_level(rules: Rules, part: int, column: int, free: int, record: _Record) -> float:
    """The input's value if just one of its few possible ones fits, else NaN."""
    domain, found = rules.domain, np.nan
    span = (domain.ceiling[free] - domain.floor[free]) / 3
    first, count = domain.floor[free] + span, int(min(span, 1e6)) + 1
    if rules.levels[free]:
        first, count = 0.0, rules.levels[free]
    for step in range(count if domain.steps_per_unit[free] == 1 and count <= 1000 else 0):
        record.values[free] = first + step
        if domain.low[free] <= first + step <= domain.high[free] and _is_satisfied(
            rules, part, column, record
        ):
            if not math.isnan(found):
                return np.nan
            found = first + step
    return found


@compile_kernel
def _solve_for_input(rules: Rules, part: int, column: int, free: int, record: _Record) -> float:
    """The valid input that gives the observed result, nearest to its present value. Else NaN."""
    domain, values = rules.domain, record.values
    low, high = (
        max(domain.floor[free], domain.low[free]),
        min(domain.ceiling[free], domain.high[free]),
    )
    near = (low + high) / 2 if math.isnan(values[free]) else values[free]
    left = right = last_x = last_residual = np.nan
    rising = False
    for point in range(SEARCH_POINTS + 1):
        x = values[free] = low + (high - low) * point / SEARCH_POINTS
        residual = _run_program(rules, part, record) - values[column]
        if last_residual * residual <= 0 and not abs(x - near) >= abs(right - near):
            left, right, rising = last_x, x, residual > last_residual
        last_x, last_residual = x, residual
    for _ in range(0 if math.isnan(left) else 56):
        middle = values[free] = (left + right) / 2
        if (_run_program(rules, part, record) >= values[column]) == rising:
            right = middle
        else:
            left = middle
    values[free] = right
    tolerance = 1e-6 * (1 + abs(values[column])) + (
        0.5 / domain.steps_per_unit[column] if domain.steps_per_unit[column] else 0.0
    )
    if not abs(_run_program(rules, part, record) - values[column]) <= tolerance:  # a pole or a jump
        return np.nan
    value = round_to_precision(domain, free, right)
    return value if domain.low[free] <= value <= domain.high[free] else np.nan
