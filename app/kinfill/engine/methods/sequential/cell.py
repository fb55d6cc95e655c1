"""Fills one predicted cell: by Algorithm 1 with residual transfer, or from a parametric error."""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import MODEL, TOO_FEW_DONORS, Recipient, Search, Trace
from kinfill.engine.core.jit import as_int, compile_kernel, compile_polymorphic
from kinfill.engine.core.randomness import draw_uniform, mix_key
from kinfill.engine.features.domain import (
    finalise_estimate,
    select_likeliest_level,
)
from kinfill.engine.matching.algorithm import impute_block, predict_query
from kinfill.engine.matching.ball_tree import BallTreeIndex
from kinfill.engine.matching.draws import evaluate_candidates, extend_pool
from kinfill.engine.matching.neighbourhood import MatchingSettings
from kinfill.engine.matching.pools import (
    assign_weights,
    copy_donor_values,
    is_traced,
    record_trace,
    sample_candidate,
    sum_valid_weights,
    write_draw,
    write_estimate,
)
from kinfill.engine.matching.residual_transfer import (
    PARAMETRIC_POOL_SIZE,
    Prediction,
    ResidualTransfer,
    build_query_point,
    draw_parametric_pool,
    transfer_values,
)
from kinfill.engine.methods.sequential.parameters import (
    SequentialParameters,
    SequentialSettings,
    SequentialWorkspace,
)
from kinfill.engine.predictors.estimates import estimate_number
from kinfill.engine.sampling.donors import is_excluded
from kinfill.engine.sampling.sample import SharedParameters
from kinfill.spec import MIN_POOL

# A transferred value does not depend on how near its donor is, so the pool can be wide.
MIN_TRANSFER_POOL = 30


class Cell(NamedTuple):
    prediction: Prediction
    all_missing: bool  # nothing is known of the record, so any donor may give its own value
    leaves: Array  # (tree_count,) int32: the forest's nodes that the record reached
    features: Array  # (input_count,) float32: the record, with predictions where it is missing


class CellMatcher(NamedTuple):
    ball_trees: BallTreeIndex
    tree: int
    settings: MatchingSettings
    estimates: Array
    next_block_size: int
    cell: Cell
    copies_values: bool
    transfer: ResidualTransfer
    leaf_fraction: float
    forest_nodes: Array


@compile_polymorphic
def fill_cell(
    parameters: SequentialParameters,
    shared: SharedParameters,
    settings: SequentialSettings,
    recipient: Recipient,
    cell: Cell,
    workspace: SequentialWorkspace,
    trace: Trace,
) -> None:
    column, donors, estimates = cell.prediction.column, shared.donors, workspace.estimates
    has_classes = len(donors.exact) > 0
    if recipient.draw == 0:
        history = cell.features[len(shared.layout.level) :]
        estimates[0] = _compute_estimate(parameters, shared, settings, cell, history)
        needs_pool = has_classes or is_traced(trace, recipient.row, column)
        if not (needs_pool or math.isnan(estimates[0])):
            recipient.values[column] = estimates[0]
            return
    block = workspace.block[: _gather_block(shared, recipient, column, workspace.block)]
    needs_donors = settings.noise_factor == 0 or has_classes or donors.grouped[column]
    needs_donors |= shared.domain.has_spike[column]  # a normal error cannot reproduce it
    if not needs_donors and _draw_parametric(shared, recipient, cell, block, workspace, trace):
        return

    copies_values = (
        cell.all_missing
        or donors.grouped[column]
        or (has_classes and shared.layout.nominal[column])
    )
    min_size = MIN_POOL if copies_values else MIN_TRANSFER_POOL
    copies_values |= shared.domain.is_class_scaled[column]
    copies_values |= shared.domain.has_spike[column] and settings.noise_factor > 0
    matcher = CellMatcher(
        ball_trees=parameters.ball_trees,
        tree=column,
        settings=MatchingSettings(
            settings.k_max, settings.critical, settings.k_max if cell.all_missing else min_size
        ),
        estimates=estimates,
        next_block_size=recipient.max_cells if settings.has_groups else 1,
        cell=cell,
        copies_values=copies_values,
        transfer=parameters.transfer,
        leaf_fraction=float(parameters.leaf_fraction[column]),
        forest_nodes=parameters.forest.node,
    )
    while True:
        pool_size = impute_block(matcher, shared, recipient, block, workspace.matching, trace)
        if pool_size or len(block) == 1:
            break
        block = block[:1]  # too few donors have the whole group
    if not pool_size:
        recipient.donor_indices[column] = TOO_FEW_DONORS


@compile_kernel
def _compute_estimate(
    parameters: SequentialParameters,
    shared: SharedParameters,
    settings: SequentialSettings,
    cell: Cell,
    history: Array,
) -> float:
    layout, domain = shared.layout, shared.domain
    column, prediction, _, log_scale = cell.prediction
    if layout.nominal[column]:
        return select_likeliest_level(layout, domain, column, prediction)
    if cell.all_missing:
        return finalise_estimate(domain, column, settings.means[column])
    calibration = parameters.heads.calibration[column]
    scale = math.exp(log_scale) / (settings.noise_factor or 1.0)
    estimate = estimate_number(layout, domain, column, calibration, prediction[0], scale, history)
    return finalise_estimate(domain, column, estimate)


@compile_kernel
def _gather_block(shared: SharedParameters, recipient: Recipient, column: int, block: Array) -> int:
    """The column, then its group's other missing columns, as many as one donor may give."""
    donors = shared.donors
    block[0], size = column, 1
    for other in range(len(block) if recipient.draw and donors.grouped[column] else 0):
        is_open = recipient.impute_mask[other] and math.isnan(recipient.values[other])
        is_partner = other != column and donors.group[other] == donors.group[column]
        if is_open and is_partner and size < recipient.max_cells:
            block[size] = other
            size += 1
    return size


@compile_kernel
def _draw_parametric(
    shared: SharedParameters,
    recipient: Recipient,
    cell: Cell,
    block: Array,
    workspace: SequentialWorkspace,
    trace: Trace,
) -> bool:
    """False, with nothing filled, if none of the drawn values is valid."""
    column, size = cell.prediction.column, as_int(PARAMETRIC_POOL_SIZE)
    pool, key = workspace.matching.candidates[:size], mix_key(recipient.key, column)
    draw_parametric_pool(shared, cell.prediction, mix_key(key, 1), recipient.draw == 0, pool)
    if sum_valid_weights(pool) == 0:
        return False
    if recipient.draw:
        write_draw(shared, recipient, block, pool, sample_candidate(pool, draw_uniform(key, 0)))
    else:
        write_estimate(shared, recipient, column, workspace.estimates[0], pool)
    record_trace(trace, recipient.row, column, pool, Search(size, size, as_int(MODEL)))
    return True


@predict_query.register(CellMatcher)
def _build_cell_query(
    matcher: CellMatcher, shared: SharedParameters, recipient: Recipient, block: Array, query: Array
) -> None:
    prediction = matcher.cell.prediction
    variate = draw_uniform(mix_key(recipient.key, prediction.column), 2)
    if matcher.cell.all_missing:
        query[0], query[1] = np.nan, variate if recipient.draw else 0.5
    else:
        nominal = shared.layout.nominal[prediction.column]
        build_query_point(
            matcher.transfer, prediction, nominal, matcher.cell.features, variate, query
        )


@extend_pool.register(CellMatcher)
def _add_leaf_donors(
    source: CellMatcher, shared: SharedParameters, recipient: Recipient, pool: Array, search: Search
) -> int:
    """Append the donors of the record's leaves, which have the values that cluster or repeat."""
    fraction, leaves, count = source.leaf_fraction, source.cell.leaves, search.match_count
    if fraction == 0 or source.cell.all_missing or not len(leaves):
        return count
    weight = sum_valid_weights(pool[: search.size]) * fraction / (1 - fraction) / len(leaves)
    added = pool[count : count + len(leaves)]
    for tree in range(len(leaves)):
        added[tree].donor = source.forest_nodes[leaves[tree], 1]
        added[tree].distance, added[tree].fitted = np.nan, np.nan
    assign_weights(shared.donors, added, len(leaves), recipient.draw)
    for tree in range(len(leaves)):
        is_allowed = not is_excluded(shared.donors, added[tree].donor, recipient.excluded)
        added[tree].weight *= weight * is_allowed
    copy_donor_values(shared, source.tree, added)
    return count + len(leaves)


@evaluate_candidates.register(CellMatcher)
def _transfer_or_copy(
    source: CellMatcher,
    shared: SharedParameters,
    recipient: Recipient,
    column: int,
    neighbourhood: Array,
    first: int,
    stop: int,
) -> None:
    """If no transferred value in the whole neighbourhood is valid, the donors give their own."""
    if not source.copies_values:
        key = mix_key(recipient.key, column) if recipient.draw else np.uint64(0)
        has_valid_value = transfer_values(
            shared,
            source.ball_trees,
            source.transfer,
            source.cell.prediction,
            key,
            neighbourhood,
            range(first, stop),
        )
        if has_valid_value or stop - first < len(neighbourhood):
            return
    copy_donor_values(shared, column, neighbourhood[first:stop])
