"""The mask-aware network. It corrects the Gaussian's fill, so one network serves every pattern."""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import CACHE_LINE, Array, Singles3, require_consistent
from kinfill.engine.core.context import CELL_FEATURE_COUNT
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel
from kinfill.engine.core.registers import REGISTER_SIZE, allocate_registers
from kinfill.engine.features.feature_layout import FeatureLayout, compute_normal_score
from kinfill.engine.predictors.gaussian import Conditional

# The Gaussian's fill of a level is a rough probability that can fall below zero.
PROBABILITY_FLOOR = 0.02


class Network(NamedTuple):
    """Members of two ReLU layers each. The last input of every layer is its bias."""

    first: Singles3  # (members, inputs, units)
    second: Singles3  # (members, units + 1, units)
    last: Singles3  # (members, features, units + 1)

    def check_consistency(self, layout: FeatureLayout) -> None:
        members, inputs, units = self.first.shape
        shapes = (members, units + 1, units), (members, len(layout.level), units + 1)
        fits = inputs >= count_inputs(layout, 0) and (self.second.shape, self.last.shape) == shapes
        require_consistent(fits or not members, "network")

    def member(self, number: int) -> Network:
        return Network(*(layer[number : number + 1] for layer in self))

    @property
    def weight_count(self) -> int:
        return sum(layer[:1].size for layer in self)


class Activations(NamedTuple):
    """A draw changes few of a record's inputs, so the first layer adds only what has changed."""

    inputs: Array
    summed: Array  # the inputs that `first_sums` holds
    first_sums: Array  # (members, units)
    change: Array
    changed: Array  # the indices at which `change` is not zero
    active: Array  # the same, of `first`
    first: Array
    second: Array
    output: Array  # (feature_count,) one member's
    # The record's features, with the members' mean prediction where hidden. Then the own
    # features of the cell that is being predicted.
    filled: Array


def count_inputs(layout: FeatureLayout, spline_count: int) -> int:
    """A number's spline features are linear B-splines of its normal score."""
    numeric_count = int((~layout.nominal).sum())
    return len(layout.level) + 2 * len(layout.nominal) + spline_count * numeric_count + 1


@compile_entry
def new_activations(layout: FeatureLayout, network: Network) -> Activations:
    feature_count, (members, inputs, units) = len(layout.level), network.first.shape
    return Activations(
        np.empty(inputs, np.float32),
        np.empty(inputs, np.float32),
        allocate_aligned(members * units).reshape(members, units),
        np.empty(inputs, np.float32),
        np.empty(inputs, np.uint32),
        np.empty(units + 1, np.uint32),
        np.empty(units + 1, np.float32),
        allocate_aligned(units + 1),
        np.empty(feature_count, np.float32),
        np.zeros(feature_count + CELL_FEATURE_COUNT, np.float32),
    )


@compile_entry
def allocate_aligned(size: int) -> Array:
    buffer = np.empty(size + CACHE_LINE // 4, np.float32)
    start = -np.int64(buffer.ctypes.data) % CACHE_LINE // 4
    return buffer[start : start + size]


@compile_kernel
def reset_inputs(layout: FeatureLayout, inputs: Array) -> None:
    """Those of a record with every column hidden."""
    for index in range(len(inputs)):
        inputs[index] = 0.0
    mask = inputs[len(layout.level) + len(layout.nominal) :][: len(layout.nominal)]
    for column in range(len(mask)):
        mask[column] = 1.0


@compile_kernel
def write_inputs(layout: FeatureLayout, features: Array, hidden: Array, inputs: Array) -> None:
    """The Gaussian's means, the observed numbers' normal scores, the mask, the splines, a one.

    `inputs` is from `reset_inputs`, or is this record's from when more of it was hidden.
    """
    width, column_count = len(features), len(hidden)
    for feature_index in range(width):
        inputs[feature_index] = features[feature_index]
    scores, mask, numeric_count = inputs[width:], inputs[width + column_count :], 0
    for column in range(column_count):
        numeric_count += not layout.nominal[column]
    at = width + 2 * column_count
    spline_count = (len(inputs) - 1 - at) // max(numeric_count, 1)
    for column in range(column_count):
        if mask[column] > hidden[column]:
            mask[column] = 0.0
            if not layout.nominal[column]:
                scores[column] = compute_normal_score(
                    layout, column, features[layout.start[column]]
                )
                _write_spline_features(scores[column], inputs[at : at + spline_count])
        at += spline_count * (not layout.nominal[column])
    inputs[len(inputs) - 1] = 1.0


@compile_kernel
def _write_spline_features(score: float, spline_features: Array) -> None:
    if len(spline_features) > 1:
        position = (len(spline_features) - 1) / (
            1.0 + math.exp(-1.7 * score)
        )  # near the score's rank
        below = min(max(int(position), 0), len(spline_features) - 2)
        spline_features[below], spline_features[below + 1] = below + 1 - position, position - below


@compile_kernel
def apply_softmax(logits: Array) -> None:
    top, total = -np.inf, 0.0
    for logit in logits:
        top = max(top, logit)
    for k in range(len(logits)):
        logits[k] = math.exp(logits[k] - top)
        total += logits[k]
    for k in range(len(logits)):
        logits[k] /= total


@compile_kernel
def add_gaussian(layout: FeatureLayout, column: int, inputs: Array, output: Array) -> None:
    """Turns a column's raw output into its prediction: a value, or probabilities."""
    first, stop = layout.start[column], layout.start[column + 1]
    if not layout.nominal[column]:
        output[first] += inputs[first]
        return
    for feature_index in range(first, stop):
        output[feature_index] += math.log(max(inputs[feature_index], PROBABILITY_FLOOR))
    apply_softmax(output[first:stop])


@compile_kernel
def _find_active(inputs: Array, active: Array) -> int:
    """Most of the mask, the levels, the spline features and the ReLUs are zero."""
    count = np.uint64(0)
    for i in range(len(inputs)):
        active[count] = i
        count += np.uint64(inputs[i] != 0)
    return as_int(count)


@compile_kernel
def _add_rows(inputs: Array, active: Array, weights: Array, sums: Array) -> None:
    registers, tiled_count = allocate_registers(), weights.shape[1] // REGISTER_SIZE * REGISTER_SIZE
    for start in range(0, tiled_count, REGISTER_SIZE):
        tile = sums[start:]
        for unit in range(REGISTER_SIZE):
            registers[unit] = tile[unit]
        for i in active:
            strength, row = inputs[i], weights[i, start:]
            for unit in range(REGISTER_SIZE):
                registers[unit] += strength * row[unit]
        for unit in range(REGISTER_SIZE):
            tile[unit] = registers[unit]
    for i in active[: len(active) * (tiled_count < weights.shape[1])]:
        strength, row, rest = inputs[i], weights[i, tiled_count:], sums[tiled_count:]
        for unit in range(len(row)):
            rest[unit] += strength * row[unit]


@compile_kernel
def begin_record(layout: FeatureLayout, network: Network, state: Activations) -> None:
    reset_inputs(layout, state.inputs)
    for i in range(len(state.summed)):
        state.summed[i] = 0.0
    for member in range(len(network.first)):
        for unit in range(state.first_sums.shape[1]):
            state.first_sums[member, unit] = 0.0


@compile_kernel
def predict_network(
    layout: FeatureLayout, network: Network, conditional: Conditional, state: Activations
) -> None:
    """Writes `state.filled`, after `begin_record`. With no members it is the Gaussian's fill."""
    members, _, units = network.first.shape
    for feature_index in range(len(conditional.features)):
        state.filled[feature_index] = conditional.features[feature_index]
    if not members:
        return
    write_inputs(layout, conditional.features, conditional.hidden, state.inputs)
    for i in range(len(state.inputs)):
        state.change[i], state.summed[i] = state.inputs[i] - state.summed[i], state.inputs[i]
    changed = state.changed[: _find_active(state.change, state.changed)]
    first, second = state.first, state.second
    first[units] = 1.0
    for member in range(members):
        sums = state.first_sums[member]
        _add_rows(state.change, changed, network.first[member], sums)
        for unit in range(units):
            first[unit], second[unit] = max(sums[unit], np.float32(0.0)), 0.0
        active = state.active[: _find_active(first, state.active)]
        _add_rows(first, active, network.second[member], second)
        for unit in range(units):  # into `first`, as a change in place compiles to masked stores
            first[unit] = max(second[unit], np.float32(0.0))
        for column in range(len(conditional.hidden)):
            if not conditional.hidden[column]:
                continue
            own = range(np.uint32(layout.start[column]), np.uint32(layout.start[column + 1]))
            for feature_index in own:
                row, total = network.last[member, feature_index], np.float32(0.0)
                for unit in range(len(row)):
                    total += row[unit] * first[unit]
                state.output[feature_index] = total
            add_gaussian(layout, column, state.inputs, state.output)
            for feature_index in own:
                state.filled[feature_index] += (
                    state.output[feature_index] - state.filled[feature_index]
                ) / (member + 1)
