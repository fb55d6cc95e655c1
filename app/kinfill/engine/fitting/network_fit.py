"""Trains the network by hiding observed cells. Member f never sees fold f."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.core.jit import compile_entry
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.fitting.cross_fitting import SPARSE_WEIGHT
from kinfill.engine.fitting.gaussian_fit import GaussianFit, predict_means_out_of_fold
from kinfill.engine.predictors.network import (
    Network,
    add_gaussian,
    count_inputs,
    reset_inputs,
    write_inputs,
)
from kinfill.engine.sampling.folds import FOLDS
from kinfill.engine.sampling.sample import Progress, TrainingSample

BATCH = 128
STEPS_PER_ROUND = 24
EARLY_STOPPING_PATIENCE = 4
LEARNING_RATE = 7e-3
ROUNDS_PER_ROOT_ROW = 1.2
MIN_SPLINES, MAX_SPLINES = 4, 24
MASKED_FRACTION = (0.05, 0.5)
SPARSE_ROW_FRACTION = 0.1  # these hide between half and all of their cells
VALIDATION_ROWS, VALIDATION_CELLS = 2000, 200_000
# In standard deviations. A series has rare, large errors, which would decide a squared loss.
SERIES_ERROR_LIMIT = 0.3
# Masking a row costs the cube of its hidden features. Past this many, rounds share their masks.
MASKING_FEATURES, MAX_SHARING_ROUNDS = 300, 4


class NetworkConfig(NamedTuple):
    units: int
    decay: float
    spline_budget: int = 0  # over all the numeric columns


class MaskedBatch(NamedTuple):
    """Rows with some of their observed cells hidden."""

    inputs: Array
    truth: Array  # (row_count, feature_count)
    loss_weights: Array  # (row_count, column_count) the row's weight at each masked cell
    fold: Array

    def select_rows(self, rows: Array) -> MaskedBatch:
        return MaskedBatch(*(member[rows] for member in self))


def fit_network(
    sample: TrainingSample,
    gaussian: GaussianFit,
    config: NetworkConfig,
    rounds: int,
    rng: np.random.Generator,
    progress: Progress,
    members: int = FOLDS,
) -> tuple[Network, float]:
    """The members at their best round, and their loss on the folds that they never saw."""
    layout, count = sample.layout, len(sample.features)
    error_limits = np.full(len(layout.nominal), np.inf, np.float32)
    error_limits[np.flatnonzero(sample.has_series)] = SERIES_ERROR_LIMIT
    error_limits[layout.nominal] = np.inf
    trainers = [_MemberTrainer(layout, config, error_limits, rng) for _ in range(members)]
    rows = np.arange(min(VALIDATION_ROWS, VALIDATION_CELLS // len(layout.nominal))) % count
    validation_batch = _mask_rows(sample, gaussian, config, rows, rng)
    validation_batches = [
        validation_batch.select_rows(validation_batch.fold == fold) for fold in range(members)
    ]
    best, best_round, best_loss = [trainer.average.copy() for trainer in trainers], -1, math.inf
    size = STEPS_PER_ROUND * BATCH * FOLDS // (FOLDS - 1)

    def train_and_validate(masked_batch: MaskedBatch | None, rate: float, fold: int) -> float:
        if masked_batch:
            trainers[fold].train_epoch(masked_batch.select_rows(masked_batch.fold != fold), rate)
        return trainers[fold].compute_loss(validation_batches[fold])

    masked_batch = None
    sharing_rounds = min(math.ceil((len(layout.level) / MASKING_FEATURES) ** 3), MAX_SHARING_ROUNDS)
    for number in range(-1, rounds):
        if masked_batch and number % sharing_rounds:
            masked_batch = masked_batch.select_rows(rng.permutation(size))
        elif number >= 0:
            rows = rng.permutation(max(size, count))[:size] % count
            masked_batch = _mask_rows(sample, gaussian, config, rows, rng)
        rate = LEARNING_RATE * min(1.0, 2.0 * (1 - number / rounds))
        loss = sum(sample.map(partial(train_and_validate, masked_batch, rate), range(members)))
        if loss < best_loss:
            best, best_round = [trainer.average.copy() for trainer in trainers], number
            best_loss = loss
        progress((number + 1) / rounds)
        if number - best_round >= max(EARLY_STOPPING_PATIENCE, best_round // 2):
            break
    layers = zip(*map(trainers[0].split_layers, best), strict=True)
    return build_struct(Network, **dict(zip(Network._fields, layers, strict=True))), best_loss


def _count_inputs(layout: FeatureLayout, config: NetworkConfig) -> int:
    spline_count = min(MAX_SPLINES, config.spline_budget // max(int((~layout.nominal).sum()), 1))
    return count_inputs(layout, spline_count if spline_count >= MIN_SPLINES else 0)


def _mask_rows(
    sample: TrainingSample,
    gaussian: GaussianFit,
    config: NetworkConfig,
    rows: Array,
    rng: np.random.Generator,
) -> MaskedBatch:
    features, missing_mask, fold = (
        sample.features[rows],
        sample.missing_mask[rows],
        sample.fold[rows],
    )
    variate = rng.random(missing_mask.shape, np.float32) + ~sample.maskable[rows]
    fraction = rng.uniform(*MASKED_FRACTION, (len(rows), 1))
    sparse = rng.random(fraction.shape) < SPARSE_ROW_FRACTION
    fraction += sparse * MASKED_FRACTION[1]
    weight = sample.weight[rows, None] * np.where(sparse, SPARSE_WEIGHT, 1).astype(np.float32)
    holdout_mask = (
        variate <= np.maximum(fraction, variate.min(axis=1, keepdims=True))
    ) & sample.maskable[rows]
    hidden_mask = sample.add_derived_cells(missing_mask | holdout_mask)
    filled = predict_means_out_of_fold(sample, gaussian.fold_fits, rows, hidden_mask)
    inputs = build_network_inputs(
        sample.layout, filled, hidden_mask, _count_inputs(sample.layout, config)
    )
    return MaskedBatch(inputs, features.astype(np.float32), holdout_mask * weight, fold)


class _MemberTrainer:
    """One member under AdamW, with a running average of its weights."""

    def __init__(
        self,
        layout: FeatureLayout,
        shape: NetworkConfig,
        error_limits: Array,
        rng: np.random.Generator,
    ) -> None:
        self.layout, self.decay, units = layout, shape.decay, shape.units
        self.error_limits = error_limits
        self.shapes = (
            (_count_inputs(layout, shape), units),
            (units + 1, units),
            (len(layout.level), units + 1),
        )
        size = sum(map(math.prod, self.shapes))
        self.weights, self.gradient, self.first_moment, self.second_moment = np.zeros(
            (4, size), np.float32
        )
        # The last layer starts at zero, so training starts from the Gaussian's answer.
        for layer in self.split_layers(self.weights)[:2]:
            layer[:] = rng.normal(0, 1.0 / math.sqrt(len(layer)), layer.shape)
        self.average = self.weights.copy()
        self.step_count = 0

    def split_layers(self, flat: Array) -> list[Array]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])[:-1]
        return [part.reshape(s) for part, s in zip(np.split(flat, ends), self.shapes, strict=True)]

    def train_epoch(self, masked_batch: MaskedBatch, rate: float) -> None:
        layers, gradients = self.split_layers(self.weights), self.split_layers(self.gradient)
        units = layers[0].shape[1]
        first, second = np.ones((2, BATCH, units + 1), np.float32)
        for start in range(0, len(masked_batch.inputs) - BATCH + 1, BATCH):
            rows = slice(start, start + BATCH)
            inputs = masked_batch.inputs[rows]
            error = _run_forward(layers, inputs, first, second)
            _compute_loss(
                self.layout,
                error,
                inputs,
                masked_batch.truth[rows],
                masked_batch.loss_weights[rows],
                self.error_limits,
            )
            np.matmul(error.T, second, out=gradients[2])
            error = _backpropagate_relu(error @ layers[2][:, :units], second)
            np.matmul(first.T, error, out=gradients[1])
            error = _backpropagate_relu(error @ layers[1][:units].T, first)
            np.matmul(inputs.T, error, out=gradients[0])
            self.step_count += 1
            moments = self.first_moment, self.second_moment
            _apply_adam_step(
                self.weights,
                self.gradient,
                *moments,
                self.average,
                rate,
                self.decay,
                self.step_count,
            )

    def compute_loss(self, validation_batch: MaskedBatch) -> float:
        layers = self.split_layers(self.average)
        first, second = np.ones(
            (2, len(validation_batch.inputs), layers[0].shape[1] + 1), np.float32
        )
        output = _run_forward(layers, validation_batch.inputs, first, second)
        return _compute_loss(
            self.layout,
            output,
            validation_batch.inputs,
            validation_batch.truth,
            validation_batch.loss_weights,
            self.error_limits,
        )


def _run_forward(layers: list[Array], inputs: Array, first: Array, second: Array) -> Array:
    _apply_relu(inputs @ layers[0], first)
    _apply_relu(first @ layers[1], second)
    return np.asarray(second @ layers[2].T)


@compile_entry
def _apply_relu(sums: Array, activations: Array) -> None:
    for row in range(len(sums)):
        for unit in range(sums.shape[1]):
            activations[row, unit] = max(sums[row, unit], np.float32(0.0))


@compile_entry
def _backpropagate_relu(error: Array, activations: Array) -> Array:
    for row in range(len(error)):
        for unit in range(error.shape[1]):
            error[row, unit] = error[row, unit] if activations[row, unit] > 0 else np.float32(0.0)
    return error


@compile_entry
def build_network_inputs(layout: FeatureLayout, filled: Array, hidden: Array, count: int) -> Array:
    inputs = np.empty((len(filled), count), np.float32)
    for row in range(len(filled)):
        reset_inputs(layout, inputs[row])
        write_inputs(layout, filled[row], hidden[row], inputs[row])
    return inputs


@compile_entry
def _compute_loss(
    layout: FeatureLayout,
    outputs: Array,
    inputs: Array,
    truth: Array,
    loss_weights: Array,
    error_limits: Array,
) -> float:
    """The masked cells' Huber loss. `outputs` becomes its gradient, or cross-entropy's."""
    loss = 0.0
    for row in range(len(outputs)):
        for column in range(loss_weights.shape[1]):
            weight = loss_weights[row, column]
            if weight:
                add_gaussian(layout, column, inputs[row], outputs[row])
            for feature_index in range(layout.start[column], layout.start[column + 1]):
                residual = outputs[row, feature_index] - truth[row, feature_index]
                clipped = min(max(residual, -error_limits[column]), error_limits[column])
                loss += weight * clipped * (2 * residual - clipped)
                outputs[row, feature_index] = weight * clipped
    return loss


@compile_entry
def _apply_adam_step(
    weights: Array,
    gradient: Array,
    first: Array,
    second: Array,
    average: Array,
    rate: float,
    decay: float,
    step: int,
) -> None:
    single = np.float32
    size = single(rate * min(1.0, step / 10) * math.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    kept, recent = single(1 - rate * decay), single(min(1.0, max(8.0 / step, 0.005)))
    for i in range(len(weights)):
        # The small constants keep a dead unit's moments out of the slow subnormal range.
        first[i] += single(0.1) * (gradient[i] + single(1e-12) - first[i])
        second[i] += single(0.01) * (gradient[i] * gradient[i] + single(1e-8) - second[i])
        weights[i] = kept * weights[i] - size * first[i] / np.sqrt(second[i])
        average[i] += recent * (weights[i] - average[i])


def count_rounds(sample: TrainingSample) -> int:
    return int(np.clip(math.sqrt(len(sample.features)) * ROUNDS_PER_ROOT_ROW, 4, 160))
