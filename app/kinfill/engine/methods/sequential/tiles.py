"""The state of the records that are filled together, a column at a time.

A column's forest is too large for the processor's second cache beside the others. So each stage
runs for all of a tile's records before the next begins. No record affects another's values.
"""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import Batch
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel
from kinfill.engine.methods.sequential.parameters import SequentialWorkspace
from kinfill.engine.predictors.gaussian import Conditional
from kinfill.engine.predictors.network import Activations, allocate_aligned

TILE_BYTES = 8 * 2**20


class Tile(NamedTuple):
    """A slot for each record. The first axis of each array is the slot, unless stated."""

    features: Array
    hidden: Array
    missing_features: Array
    position: Array
    factors: Array  # flat: each record's factor is only as large as its missing values need
    factor_start: Array  # (slot_count + 1,)
    hidden_count: Array  # of features
    open_count: Array  # of those, the ones not yet drawn
    is_predicted: Array  # whether the network has run
    filled: Array
    # A point estimate runs the network once, so without draws these three have a single slot.
    inputs: Array
    summed: Array
    first_sums: Array
    open_slots: Array  # the slots whose record lacks the current column


@compile_entry
def new_tile(batch: Batch, workspace: SequentialWorkspace) -> Tile:
    conditional, activations = workspace.conditional, workspace.activations
    feature_count, column_count = len(conditional.features), len(conditional.hidden)
    input_count, (members, units) = len(activations.inputs), activations.first_sums.shape
    has_draws = False
    for draw in batch.draw:
        has_draws |= draw > 0
    factor_size = feature_count**2 // 8 + 2  # for a third of the features
    slot_bytes = 8 * factor_size + 24 * feature_count
    slot_bytes += has_draws * (8 * input_count + 4 * members * units)
    slot_count = max(1, min(len(batch.values), TILE_BYTES // slot_bytes))
    network_slot_count = slot_count if has_draws else 1
    return Tile(
        np.empty((slot_count, feature_count)),
        np.empty((slot_count, column_count), np.bool_),
        np.empty((slot_count, feature_count), np.uint32),
        np.empty((slot_count, column_count), np.int64),
        np.empty(conditional.factor.size + (slot_count - 1) * factor_size),
        np.zeros(slot_count + 1, np.int64),
        np.empty(slot_count, np.int64),
        np.empty(slot_count, np.int64),
        np.empty(slot_count, np.bool_),
        np.zeros((slot_count, len(activations.filled)), np.float32),
        np.empty((network_slot_count, input_count), np.float32),
        np.empty((network_slot_count, input_count), np.float32),
        allocate_aligned(network_slot_count * members * units).reshape(
            network_slot_count, members, units
        ),
        np.empty(slot_count, np.int64),
    )


@compile_kernel
def has_capacity(tile: Tile, slot: int, workspace: SequentialWorkspace) -> bool:
    """Whether `slot` exists, and could hold the factor of a record with everything missing."""
    free_size = len(tile.factors) - tile.factor_start[slot]
    return bool(slot < len(tile.hidden_count) and free_size >= workspace.conditional.factor.size)


@compile_kernel
def get_conditional(tile: Tile, slot: int, workspace: SequentialWorkspace) -> Conditional:
    start, count = tile.factor_start[slot], tile.hidden_count[slot]
    return Conditional(
        tile.features[slot],
        tile.hidden[slot],
        tile.missing_features[slot],
        tile.position[slot],
        tile.factors[start : start + count * (count + 1)].reshape(count, count + 1),
        workspace.conditional.work,
    )


@compile_kernel
def get_activations(tile: Tile, slot: int, workspace: SequentialWorkspace) -> Activations:
    own, common = as_int(min(slot, len(tile.inputs) - 1)), workspace.activations
    return Activations(
        tile.inputs[own],
        tile.summed[own],
        tile.first_sums[own],
        common.change,
        common.changed,
        common.active,
        common.first,
        common.second,
        common.output,
        tile.filled[slot],
    )
