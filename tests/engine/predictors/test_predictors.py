"""The predictors' kernels, against plain implementations."""

import numba
import numpy as np
import pytest
from scipy.special import softmax

from kinfill.engine.features.feature_layout import encode_features
from kinfill.engine.fitting.cross_fitting import predict_out_of_fold
from kinfill.engine.fitting.network_fit import build_network_inputs
from kinfill.engine.predictors.forest import LEAF, predict_rows
from kinfill.engine.predictors.gaussian import load_row, new_conditional
from kinfill.engine.predictors.network import begin_record, new_activations, predict_network
from tests.engine.tables import get_clinic_model


@pytest.fixture(scope="module")
def predictions_by_stage():
    method = get_clinic_model("auto").method
    layout, parameters = method.shared.layout, method.parameters
    features, hidden = encode_features(layout, method.shared.donors.values[:40])
    hidden |= np.random.default_rng(0).random(hidden.shape) < 0.3
    outputs = predict_out_of_fold(
        layout,
        [parameters.gaussian],
        parameters.network,
        np.zeros(40, int),
        features,
        hidden,
        hidden,
    )
    return layout, parameters, features, hidden, *outputs


def test_the_gaussian_conditional(predictions_by_stage):
    layout, parameters, features, hidden, _, linear, deviations = predictions_by_stage
    mean, covariance = parameters.gaussian.mean, np.linalg.inv(parameters.gaussian.precision)
    for row, missing_mask in enumerate(hidden[:, layout.feature_columns]):
        slopes = np.linalg.solve(
            covariance[np.ix_(~missing_mask, ~missing_mask)], covariance[~missing_mask]
        ).T
        assert linear[row] == pytest.approx(
            mean + slopes @ (features[row] - mean)[~missing_mask], abs=1e-6
        )
        variance = np.diag(covariance - slopes @ covariance[~missing_mask])[layout.start[:-1]]
        numbers = hidden[row] & ~layout.nominal
        assert deviations[row, numbers] == pytest.approx(np.sqrt(variance[numbers]))


def test_the_network(predictions_by_stage):
    layout, parameters, _, hidden, filled, linear, _ = predictions_by_stage
    first, second, last = (layer[0] for layer in parameters.network)
    activations = build_network_inputs(layout, linear, hidden, len(first))
    for weights in (first, second):
        activations = np.c_[np.maximum(activations @ weights, 0), np.ones(len(activations))]
    correction = activations @ last.T
    assert np.abs(correction).max() > 0.01
    for row, column in np.argwhere(hidden):
        feature_slice = layout.get_feature_slice(column)
        expected = linear[row, feature_slice] + correction[row, feature_slice]
        if layout.nominal[column]:
            expected = softmax(
                np.log(linear[row, feature_slice].clip(0.02)) + correction[row, feature_slice]
            )
        assert filled[row, feature_slice] == pytest.approx(expected, abs=1e-4)


@numba.njit
def predict_twice(layout, network, features, before, after):
    conditional, state = new_conditional(layout), new_activations(layout, network)
    begin_record(layout, network, state)
    for step in range(2):
        load_row(features[step], after if step else before, conditional)
        predict_network(layout, network, conditional, state)
    return state.filled[: len(layout.level)]


def test_the_network_updates_as_a_record_is_filled(predictions_by_stage):
    layout, parameters, _, hidden, filled, linear, _ = predictions_by_stage
    for row in range(1, len(hidden)):
        before = hidden[row] | hidden[row - 1]
        features = np.stack(
            [np.where(before[layout.feature_columns], 0.3, linear[row]), linear[row]]
        )
        updated = predict_twice(layout, parameters.network.member(0), features, before, hidden[row])
        assert updated == pytest.approx(filled[row], abs=1e-4)


def test_the_forest(predictions_by_stage):
    _, parameters, _, _, filled, _, _ = predictions_by_stage
    forest = parameters.forest

    def get_leaf_mean(node, row_features):
        while (feature_index := forest.node[node, 0]) != LEAF:
            node += int(forest.node[node, 1]) + int(
                row_features[feature_index] > forest.value[node]
            )
        return forest.value[node]

    means = np.array([[get_leaf_mean(int(root), row) for root in forest.root[0]] for row in filled])
    predictions, deviations_found, _ = predict_rows(forest, filled, np.arange(len(filled)), 1)
    assert predictions[:, 0] == pytest.approx(means.mean(axis=1), abs=1e-5)
    assert deviations_found == pytest.approx(means.std(axis=1, ddof=1), abs=1e-4)
