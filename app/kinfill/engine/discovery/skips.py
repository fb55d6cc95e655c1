"""Skip patterns: a column that is never observed in a class, or beyond a threshold.

Values that are missing at random thin out gradually, however steeply. A skip pattern is a step.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from kinfill.engine.core.arrays import Array
from kinfill.engine.discovery.gates import MIN_CLASS_ROWS, Exclusion, Gate, list_gates
from kinfill.engine.discovery.table import DiscoveryTable, build_rule
from kinfill.spec import MAX_EXPRESSION_LENGTH, DiscoveredRule

MAX_GATES_PER_COLUMN = 12
MAX_EXCLUSIONS = 5
MIN_OBSERVED_FRACTION = 0.5
MIN_THRESHOLD_ROWS = 50
MAX_P_VALUE = 1e-8
# Elsewhere, missingness must not follow another column this closely.
MAX_CORRELATION, CORRELATION_Z = 0.4, 4.5


class _Skip(NamedTuple):
    column: int
    exclusions: list[Exclusion]


def find_skips(table: DiscoveryTable) -> Iterator[DiscoveredRule]:
    columns = [
        column
        for column in table.list_columns()
        if table.fields[column].role == "impute"
        and not (table.fields[column].applies_if or table.fields[column].formula)
        and np.isnan(table.sample[:, column]).sum() >= MIN_CLASS_ROWS
    ]
    skips = list(_search_columns(table, columns)) if columns else []
    gated = {skip.column for skip in skips}
    for column, exclusions in skips:
        if any(table.depends_on(exclusion.gate.column, column) for exclusion in exclusions):
            continue
        is_observed = ~np.isnan(table.read_column(column))
        if any(
            e.mask_values(table.read_column(e.gate.column)[is_observed]).any() for e in exclusions
        ):
            continue
        name, *gate_names = table.get_names([column, *(e.gate.column for e in exclusions)])
        condition = " and ".join(e.write_condition(e.gate.column in gated) for e in exclusions)
        if len(condition) <= MAX_EXPRESSION_LENGTH:
            yield build_rule(
                "skip",
                [name, *dict.fromkeys(gate_names)],
                {name: {"applies_if": condition}},
                f"'{name}' is only ever observed where {condition}, so stays empty elsewhere.",
            )


def _search_columns(table: DiscoveryTable, columns: list[int]) -> Iterator[_Skip]:
    gates = list_gates(table)
    if not gates:
        return
    observed = ~np.isnan(table.sample[:, columns])
    by_pattern = defaultdict[bytes, list[int]](list)
    for index in range(len(columns)):
        by_pattern[observed[:, index].tobytes()].append(index)
    patterns = np.ascontiguousarray(observed[:, [first for first, *_ in by_pattern.values()]])
    sizes = np.array([gate.count_excluded_rows(patterns) for gate in gates])
    moments = _Moments(table.sample)
    for is_observed, size, indices in zip(patterns.T, sizes.T, by_pattern.values(), strict=True):
        largest = np.argsort(-size, kind="stable")[:MAX_GATES_PER_COLUMN]
        candidates = [
            exclusion
            for index in largest
            if size[index]
            for exclusion in gates[index].list_exclusions(is_observed)
        ]
        exclusions = _select_exclusions(table, candidates, is_observed)
        if exclusions and not moments.is_predictable(is_observed, _mask_applicable(exclusions)):
            yield from (_Skip(columns[index], exclusions) for index in indices)


def _select_exclusions(
    table: DiscoveryTable, candidates: list[Exclusion], is_observed: Array
) -> list[Exclusion]:
    """Greedily cover the missing rows. A candidate that fails its test is replaced."""
    while candidates:
        selected: list[Exclusion] = []
        is_remaining = np.ones(len(is_observed), bool)
        for _ in range(MAX_EXCLUSIONS):
            counts = [np.count_nonzero(c.is_excluded & is_remaining) for c in candidates]
            if max(counts) < MIN_CLASS_ROWS:
                break
            selected.append(candidates[int(np.argmax(counts))])
            is_remaining &= ~selected[-1].is_excluded
        failed = [e for e in selected if not _is_step(table, e, selected, is_observed)]
        if not failed:
            return selected
        candidates = [candidate for candidate in candidates if candidate is not failed[-1]]
    return []


def _mask_applicable(exclusions: list[Exclusion]) -> Array:
    """The rows in which every gate is known, and none excludes."""
    return np.asarray(np.all([e.gate.is_known & ~e.is_excluded for e in exclusions], axis=0))


def _is_step(
    table: DiscoveryTable, exclusion: Exclusion, selected: list[Exclusion], is_observed: Array
) -> bool:
    is_inside, is_outside = _mask_applicable(selected), exclusion.is_excluded.copy()
    for other in selected:
        if other is not exclusion:
            is_outside &= ~other.is_excluded
    inside_count, outside_count = table.count_people(is_inside), table.count_people(is_outside)
    fraction = float(is_observed[is_inside].mean()) if inside_count else 0.0
    # By the rule of three, the rate outside is then under a tenth of the rate inside.
    if fraction < MIN_OBSERVED_FRACTION or outside_count * fraction < MIN_CLASS_ROWS:
        return False
    # In fewer rows, a steep slope cannot be told from a step.
    if len(selected) == 1 and exclusion.gate.has_thresholds and outside_count < MIN_THRESHOLD_ROWS:
        return False
    # Fisher's exact test: the chance that all observed values fall inside.
    observed_count = fraction * inside_count
    missing_count = inside_count - observed_count + 1
    log_p = betaln(missing_count + outside_count, observed_count) - betaln(
        missing_count, observed_count
    )
    return log_p < np.log(MAX_P_VALUE) and _has_sharp_edge(exclusion, is_inside, is_observed)


def _has_sharp_edge(exclusion: Exclusion, is_inside: Array, is_observed: Array) -> bool:
    """Whether the rows next to a threshold are about as well observed as those far from it."""
    gate: Gate = exclusion.gate
    if not gate.is_ordered:
        return True
    distances = exclusion.compute_distances()[gate.bins[is_inside]]
    edge_size = min(MIN_CLASS_ROWS, (len(distances) + 1) // 2)
    is_edge = distances <= np.partition(distances, edge_size - 1)[edge_size - 1]
    if is_edge.all():
        return True
    near, far = (is_observed[is_inside][mask].mean() for mask in (is_edge, ~is_edge))
    return bool(near >= 0.7 * far and 1 - near <= 3 * (1 - far) + 0.1)


class _Moments:
    """The sample, arranged so that correlations in any subset of rows are matrix products."""

    def __init__(self, sample: Array) -> None:
        self.is_known = (~np.isnan(sample)).astype(np.float32)
        centred = np.nan_to_num(sample - np.nansum(sample, axis=0) / self.is_known.sum(axis=0))
        self.values = np.nan_to_num(centred / centred.std(axis=0)).astype(np.float32)
        self.squares = self.values**2

    def is_predictable(self, is_observed: Array, is_counted: Array) -> bool:
        weights = np.array([is_counted, is_counted & is_observed], np.float32)
        (count, observed_count), (total, observed_total) = (
            weights @ self.is_known,
            weights @ self.values,
        )
        squares = weights[0] @ self.squares
        variation = squares - total**2 / count
        correlation = np.abs(observed_total - total * observed_count / count) / np.sqrt(
            variation * observed_count * (1 - observed_count / count)
        )
        is_varied = (variation > 1e-3 * squares) & (observed_count > 0) & (observed_count < count)
        limit = np.maximum(MAX_CORRELATION, CORRELATION_Z / np.sqrt(count))
        return bool((is_varied & (correlation > limit)).any())
