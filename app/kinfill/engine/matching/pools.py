"""Operations on a pool, which is a (candidate_count,) array of CANDIDATE."""

import math

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import NO_DONOR, NO_VALID_VALUE, Recipient, Search, Trace
from kinfill.engine.core.jit import as_int, compile_kernel
from kinfill.engine.core.randomness import draw_bootstrap_weight
from kinfill.engine.features.domain import ValueDomain, finalise_value, round_to_precision
from kinfill.engine.sampling.donors import Donors
from kinfill.engine.sampling.sample import SharedParameters


@compile_kernel
def assign_weights(donors: Donors, pool: Array, size: int, draw: int) -> None:
    """Survey weights for the first `size`; with a draw number, times that draw's bootstrap.

    Until it is evaluated, every value counts as valid.
    """
    for rank in range(len(pool)):
        donor = np.uint32(pool[rank].donor)
        weight = donors.weight[donor] * (
            draw_bootstrap_weight(draw, as_int(donors.unit[donor])) if draw else 1.0
        )
        pool[rank].weight, pool[rank].value = weight if rank < size else 0.0, 0.0


@compile_kernel
def copy_donor_values(shared: SharedParameters, column: int, pool: Array) -> None:
    donors, domain = shared.donors, shared.domain
    for rank in range(len(pool)):
        pool[rank].value = finalise_value(domain, column, donors.values[pool[rank].donor, column])


@compile_kernel
def exclude_capped_donors(pool: Array, donor_indices: Array, capacity: int) -> None:
    """Zero the weights of the donors who have given more than `capacity` cells."""
    taken = 0
    for donor in donor_indices:
        taken += donor >= 0
    for rank in range(len(pool) if taken > capacity else 0):
        donated_count = 0
        for donor in donor_indices:
            donated_count += donor >= 0 and donor == pool[rank].donor
        if donated_count > capacity:
            pool[rank].weight = 0.0


@compile_kernel
def sum_valid_weights(pool: Array) -> float:
    """Drops the invalid candidate values, which is the same as drawing again until one is valid."""
    total = 0.0
    for rank in range(len(pool)):
        if math.isnan(pool[rank].value):
            pool[rank].weight = 0.0
        total += pool[rank].weight
    return total


@compile_kernel
def sample_candidate(pool: Array, variate: float) -> int:
    """A candidate with probability in proportion to its weight, or -1 if none has any."""
    left = variate * sum_valid_weights(pool)
    chosen = -1
    for rank in range(len(pool)):
        if pool[rank].weight > 0:
            chosen = rank
            left -= pool[rank].weight
            if left < 0:
                break
    return chosen


@compile_kernel
def _aggregate_candidates(domain: ValueDomain, column: int, nominal: bool, pool: Array) -> float:
    """The values' weighted mean, or for levels their weighted mode. NaN if there is none."""
    total = sum_valid_weights(pool)
    if total == 0:
        return np.nan
    if not nominal:
        mean = 0.0
        for rank in range(len(pool)):
            if pool[rank].weight > 0:
                mean += pool[rank].weight * pool[rank].value / total
        return min(
            max(round_to_precision(domain, column, mean), domain.low[column]), domain.high[column]
        )
    winner, max_votes = np.nan, 0.0
    for rank in range(len(pool)):
        votes = 0.0
        for other in range(rank, len(pool)):
            votes += pool[other].weight if pool[other].value == pool[rank].value else 0.0
        if votes > max_votes:
            winner, max_votes = pool[rank].value, votes
    return winner


@compile_kernel
def write_draw(
    shared: SharedParameters, recipient: Recipient, block: Array, pool: Array, chosen: int
) -> None:
    """The chosen candidate's value for the first column, and its donor's own for the rest."""
    values, donor_indices = recipient.values, recipient.donor_indices
    if chosen < 0:
        for column in block:
            donor_indices[column] = NO_VALID_VALUE
        return
    donor = pool[chosen].donor
    values[block[0]], donor_indices[block[0]] = pool[chosen].value, donor
    for column in block[1:]:
        values[column] = finalise_value(
            shared.domain, as_int(column), shared.donors.values[donor, column]
        )
        donor_indices[column] = donor


@compile_kernel
def write_estimate(
    shared: SharedParameters, recipient: Recipient, column: int, estimate: float, pool: Array
) -> None:
    """The pool replaces an `estimate` that is NaN, or is a level that the class may not have."""
    nominal = shared.layout.nominal[column]
    if math.isnan(estimate) or (nominal and len(shared.donors.exact)):
        estimate = _aggregate_candidates(shared.domain, column, nominal, pool)
    recipient.values[column] = estimate
    recipient.donor_indices[column] = NO_VALID_VALUE if math.isnan(estimate) else NO_DONOR


@compile_kernel
def is_traced(trace: Trace, row: int, column: int) -> bool:
    return len(trace.pool_index) > 0 and trace.pool_index[row, column] >= 0


@compile_kernel
def record_trace(trace: Trace, row: int, column: int, pool: Array, search: Search) -> None:
    if not is_traced(trace, row, column):
        return
    trace_index = trace.pool_index[row, column]
    for rank in range(len(pool)):
        trace.pools[trace_index, rank] = pool[rank]
    recorded = trace.searches[trace_index]
    recorded.count, recorded.size, recorded.stop = len(pool), search.size, search.stop
