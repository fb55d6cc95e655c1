"""Fills records column by column. Each column has one index, so no pattern is ever new."""

import math

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import Batch, Recipient, Trace, get_recipient
from kinfill.engine.core.context import LOG_DEVIATION
from kinfill.engine.core.handles import Handle
from kinfill.engine.core.jit import (
    as_int,
    compile_entry,
    compile_kernel,
    skip_dispatch,
)
from kinfill.engine.features.feature_layout import encode_value
from kinfill.engine.matching.algorithm import new_workspace
from kinfill.engine.matching.residual_transfer import PARAMETRIC_POOL_SIZE, Prediction, rank_levels
from kinfill.engine.methods.sequential.cell import Cell, fill_cell
from kinfill.engine.methods.sequential.parameters import (
    SequentialParameters,
    SequentialSettings,
    SequentialWorkspace,
)
from kinfill.engine.methods.sequential.tiles import (
    Tile,
    get_activations,
    get_conditional,
    has_capacity,
    new_tile,
)
from kinfill.engine.predictors.cell_features import write_cell_features
from kinfill.engine.predictors.forest import aggregate_leaves, find_leaves
from kinfill.engine.predictors.gaussian import (
    add_missing_column,
    add_missing_columns,
    compute_deviation,
    encode_record,
    factorise_precision,
    is_all_missing,
    new_conditional,
    solve_means,
)
from kinfill.engine.predictors.heads import (
    compute_scale_features,
    discount_deviation,
    predict_column,
    predict_log_scale,
)
from kinfill.engine.predictors.network import (
    Network,
    begin_record,
    new_activations,
    predict_network,
)
from kinfill.engine.sampling.sample import SharedParameters

DRAW_MEMBERS = 2
DRAW_TREES = 24


@skip_dispatch
@compile_entry
def fill_sequentially(
    model: Handle[tuple[SequentialParameters, SharedParameters, SequentialSettings]],
    batch: Batch,
    trace: Trace,
) -> None:
    parameters, shared, settings = model.value
    layout, trees = shared.layout, parameters.forest.root.shape[1]
    pool_capacity = max(settings.k_max + trees, PARAMETRIC_POOL_SIZE)
    workspace = SequentialWorkspace(
        matching=new_workspace(parameters.ball_trees, settings.k_max, pool_capacity),
        conditional=new_conditional(layout),
        activations=new_activations(layout, parameters.network),
        leaves=np.empty(trees, np.int32),
        prediction=np.empty(len(layout.level)),
        ranking=np.empty(len(layout.level), np.int64),
        design=np.empty(parameters.heads.term.shape[1]),
        block=np.empty(len(parameters.order), np.int32),
        estimates=np.empty(1),
    )
    tile, first_row = new_tile(batch, workspace), as_int(0)
    while first_row < len(batch.values):
        size = as_int(0)
        while first_row + size < len(batch.values) and has_capacity(tile, size, workspace):
            recipient = get_recipient(batch, first_row + size)
            _load_record(parameters, shared, recipient, tile, size, workspace)
            size += 1
        for column in parameters.order:
            rows = range(first_row, first_row + size)
            _fill_column(
                parameters, shared, settings, batch, rows, as_int(column), tile, workspace, trace
            )
        first_row += size


@compile_kernel
def _load_record(
    parameters: SequentialParameters,
    shared: SharedParameters,
    recipient: Recipient,
    tile: Tile,
    slot: int,
    workspace: SequentialWorkspace,
) -> None:
    layout, impute_mask = shared.layout, recipient.impute_mask
    tile.hidden_count[slot] = 0
    conditional = get_conditional(tile, slot, workspace)
    encode_record(layout, recipient.values, recipient.context, conditional)
    count = skipped_count = add_missing_columns(layout, conditional, impute_mask)
    for column in parameters.order[::-1]:  # the factor's last column is drawn first
        if impute_mask[column]:
            count = add_missing_column(layout, conditional, as_int(column), count)
    count *= count > skipped_count
    tile.hidden_count[slot], tile.open_count[slot], tile.is_predicted[slot] = count, count, False
    tile.factor_start[slot + 1] = tile.factor_start[slot] + count * (count + 1)
    factorise_precision(parameters.gaussian, get_conditional(tile, slot, workspace), count)


@compile_kernel
def _fill_column(
    parameters: SequentialParameters,
    shared: SharedParameters,
    settings: SequentialSettings,
    batch: Batch,
    rows: range,
    column: int,
    tile: Tile,
    workspace: SequentialWorkspace,
    trace: Trace,
) -> None:
    layout, size = shared.layout, 0
    for slot in range(len(rows)):
        tile.open_slots[size] = slot
        size += batch.impute_mask[rows.start + slot, column]
    for slot in tile.open_slots[:size]:
        draw = as_int(batch.draw[rows.start + slot])
        # Point estimates all rest on the observed cells alone.
        is_stale = draw > 0 or not tile.is_predicted[slot]
        if is_stale and math.isnan(batch.values[rows.start + slot, column]):
            _predict_record(parameters, shared, draw, tile, slot, workspace)
    for slot in tile.open_slots[:size]:
        recipient = get_recipient(batch, rows.start + slot)
        conditional, features = get_conditional(tile, slot, workspace), tile.filled[slot]
        if math.isnan(recipient.values[column]):  # else it came with the first column of its group
            first_tree, last_tree = _select_ensemble_part(
                parameters.forest.root.shape[1], as_int(DRAW_TREES), recipient.draw
            )
            roots = parameters.forest.root[column, first_tree:last_tree]
            prediction = _predict_cell(
                parameters, shared, settings, recipient, column, roots, tile, slot, workspace
            )
            # At the centre of every predictor, flexible models are far from the marginal.
            all_missing = settings.noise_factor == 0 and is_all_missing(conditional)
            for k in range(len(prediction.values) if all_missing else 0):
                prediction.values[k] = settings.typical[layout.start[column] + k]
            cell = Cell(prediction, all_missing, workspace.leaves[: len(roots)], features)
            fill_cell(parameters, shared, settings, recipient, cell, workspace, trace)
        if recipient.draw:
            drawn = recipient.values[column] - shared.domain.delta[column]
            conditional.hidden[column] = not encode_value(
                layout, column, drawn, conditional.features
            )
            tile.open_count[slot] = conditional.position[column]


@compile_kernel
def _predict_record(
    parameters: SequentialParameters,
    shared: SharedParameters,
    draw: int,
    tile: Tile,
    slot: int,
    workspace: SequentialWorkspace,
) -> None:
    """Write the Gaussian's and the network's predictions of the values that are still missing."""
    ensemble = parameters.network
    # Draws alternate between the halves of the ensemble, which is quicker and adds variance.
    first, stop = _select_ensemble_part(len(ensemble.first), as_int(DRAW_MEMBERS), draw)
    network = Network(
        ensemble.first[first:stop], ensemble.second[first:stop], ensemble.last[first:stop]
    )
    conditional = get_conditional(tile, slot, workspace)
    activations = get_activations(tile, slot, workspace)
    if not tile.is_predicted[slot]:
        begin_record(shared.layout, network, activations)
    tile.is_predicted[slot] = True
    solve_means(parameters.gaussian, conditional, tile.hidden_count[slot], tile.open_count[slot])
    predict_network(shared.layout, network, conditional, activations)


@compile_kernel
def _predict_cell(
    parameters: SequentialParameters,
    shared: SharedParameters,
    settings: SequentialSettings,
    recipient: Recipient,
    column: int,
    roots: Array,
    tile: Tile,
    slot: int,
    workspace: SequentialWorkspace,
) -> Prediction:
    layout, features, open_count = shared.layout, tile.filled[slot], tile.open_count[slot]
    conditional = get_conditional(tile, slot, workspace)
    nominal, leaves = layout.nominal[column], workspace.leaves[: len(roots)]
    prediction = workspace.prediction[: layout.start[column + 1] - layout.start[column]]
    deviation = 0.0 if nominal else compute_deviation(conditional, column, open_count)
    draw, history = recipient.draw, features[len(layout.level) :]
    write_cell_features(layout, parameters.partners, column, recipient.context, features)
    find_leaves(parameters.forest, roots, features, leaves)
    disagreement = aggregate_leaves(parameters.forest, leaves, prediction)
    predict_column(
        shared.layout,
        parameters.heads,
        draw,
        column,
        conditional.features,
        deviation,
        features,
        prediction,
        workspace.design,
    )
    rank_levels(prediction, workspace.ranking)
    log_scale = 0.0
    if not nominal:
        deviation = discount_deviation(deviation, parameters.heads.excess_variance[column])
        scale_features = compute_scale_features(
            deviation, disagreement, prediction[0], np.float64(history[LOG_DEVIATION])
        )
        log_scale = predict_log_scale(parameters.heads, draw, column, scale_features)
        log_scale += math.log(settings.noise_factor) if settings.noise_factor else 0.0
    return Prediction(column, prediction, workspace.ranking, log_scale)


@compile_kernel
def _select_ensemble_part(total: int, size: int, draw: int) -> tuple[int, int]:
    if draw == 0 or total <= size:
        return 0, total
    first = draw % (total // size) * size
    return first, first + size
