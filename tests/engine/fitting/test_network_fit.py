"""The network's backpropagation, against finite differences of a plain loss."""

import numpy as np
import polars as pl
import pytest
from scipy.special import huber, log_softmax

from kinfill.engine.fitting import network_fit
from kinfill.engine.fitting.gaussian_fit import fit_gaussian
from tests.engine.fitting.samples import build_sample

ERROR_LIMITS = np.array([np.inf, 0.3, np.inf], np.float32)


def compute_plain_loss(layout, layers, batch):
    """Half the squared error of numbers, and the cross-entropy of levels."""
    activations = batch.inputs.astype(float)
    for weights in layers[:2]:
        activations = np.c_[np.maximum(activations @ weights, 0), np.ones(len(activations))]
    corrections, loss = activations @ layers[2].T, 0.0
    for column, nominal in enumerate(layout.nominal):
        features = layout.get_feature_slice(column)
        linear, truth = batch.inputs[:, features].astype(float), batch.truth[:, features]
        if nominal:
            logits = np.log(linear.clip(0.02)) + corrections[:, features]
            losses = -truth * log_softmax(logits, axis=1)
        else:
            losses = huber(ERROR_LIMITS[column], linear + corrections[:, features] - truth)
        loss += batch.loss_weights[:, column] @ losses.sum(axis=1)
    return loss


def test_gradients_agree_with_finite_differences():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 2))
    sample = build_sample(values, ward=pl.Series(rng.choice(["a", "b", "c"], 200)))
    config, rows = network_fit.NetworkConfig(units=5, decay=0.0), np.arange(network_fit.BATCH)
    batch = network_fit._mask_rows(sample, fit_gaussian(sample, rng), config, rows, rng)
    trainer = network_fit._MemberTrainer(sample.layout, config, ERROR_LIMITS, rng)
    trainer.weights[:] = rng.normal(0, 0.4, len(trainer.weights))
    weights = trainer.weights.astype(float)

    trainer.train_epoch(batch, rate=0.0)

    def compute_loss(flat):
        return compute_plain_loss(sample.layout, trainer.split_layers(flat), batch)

    steps = 1e-6 * np.eye(len(weights))
    expected = [(compute_loss(weights + s) - compute_loss(weights - s)) / 2e-6 for s in steps]
    assert all(np.abs(layer).max() > 1 for layer in trainer.split_layers(trainer.gradient))
    assert trainer.gradient == pytest.approx(expected, abs=2e-3)
