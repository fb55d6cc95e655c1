"""Each column's last step: a generalised linear model, with one set of coefficients per draw.

It weighs the Gaussian's, the network's and the forest's predictions, and adds terms that are a
feature or the product of two. For levels it gives logits.
"""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import (
    Array,
    Doubles,
    Doubles2,
    Ints3,
    Singles,
    Singles2,
    Singles3,
    build_struct,
    is_in_range,
    require_consistent,
)
from kinfill.engine.core.jit import compile_entry, compile_kernel
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.predictors.network import PROBABILITY_FLOOR, apply_softmax
from kinfill.spec import MAX_DRAWS

# Sentinel feature indices: the constant 1, and the Gaussian's prediction of the column.
ONE, LINEAR = -1, -2
SOURCES = 3
SCALE_FEATURES = 5
# Added to the Gaussian's, the network's and the forest's probabilities before their logarithm.
SMOOTHING = np.array([0.0, 1e-3, 0.02])
SCALE_FLOOR = 1e-3
MIN_VARIANCE_FRACTION = 0.02


class Heads(NamedTuple):
    """Set 0 is the estimate. Set i belongs to draw i."""

    term: Ints3  # (column_count, terms, 2)
    coefficient: Singles3  # (sets, features, terms)
    blend: Singles2  # (column_count, SOURCES)
    scale: Singles3  # (sets, column_count, SCALE_FEATURES) coefficients of the log scale
    log_scale_range: Singles2  # (column_count, 2) the log scale's limits
    typical_deviation: Singles  # (column_count,) below it, the Gaussian's prediction gains weight
    excess_variance: Doubles  # (column_count,) that the Gaussian's ridge adds to its own
    calibration: Doubles2  # (column_count, 5) as `estimates.py` lays it out

    def check_consistency(self, column_count: int, input_count: int, feature_count: int) -> None:
        """Terms read `input_count` features, and the targets have `feature_count`."""
        term_count, set_count = self.term.shape[1], MAX_DRAWS + 1
        require_consistent(
            self.term.shape == (column_count, term_count, 2)
            and is_in_range(self.term, input_count, LINEAR),
            "terms",
        )
        shapes = (
            (set_count, feature_count, term_count),
            (column_count, SOURCES),
            (set_count, column_count, SCALE_FEATURES),
            (column_count, 2),
            (column_count,),
            (column_count,),
            (column_count, 5),
        )
        require_consistent(tuple(member.shape for member in self[1:]) == shapes, "coefficients")


class Head(NamedTuple):
    """One column's part of `Heads`."""

    term: Array  # (terms, 2)
    coefficient: Array  # (sets, width, terms)
    blend: Array  # (SOURCES,)
    scale: Array  # (sets, SCALE_FEATURES)
    log_scale_range: Array
    typical_deviation: float = 0.0
    excess_variance: float = 0.0
    calibration: Array = np.array([1.0, 0.0, 1.0, 0.0, 0.0])


def join_heads(heads: list[Head]) -> Heads:
    max_count = max(len(head.term) for head in heads)
    term = np.full((len(heads), max_count, 2), ONE)
    coefficients = []
    for column, head in enumerate(heads):
        term[column, : len(head.term)] = head.term
        padding = (0, 0), (0, 0), (0, max_count - len(head.term))
        coefficients.append(np.pad(head.coefficient.astype(np.float32), padding))
    return build_struct(
        Heads,
        term=term,
        coefficient=np.concatenate(coefficients, axis=1),
        blend=[head.blend for head in heads],
        scale=np.stack([head.scale for head in heads], axis=1),
        log_scale_range=[head.log_scale_range for head in heads],
        typical_deviation=[head.typical_deviation for head in heads],
        excess_variance=[head.excess_variance for head in heads],
        calibration=[head.calibration for head in heads],
    )


@compile_kernel
def write_design(term: Array, features: Array, linear: float, design: Array) -> None:
    """One row's terms. `term` is (term_count, 2) int32, and `linear` the Gaussian's prediction."""
    for t in range(len(design)):
        product = 1.0
        for index in term[t]:
            product *= features[index] if index >= 0 else linear if index == LINEAR else 1.0
        design[t] = product


@compile_kernel
def transform_sources(
    nominal: bool, gaussian: float, network: float, forest: float
) -> tuple[float, float, float]:
    """The three predictions on the scale that they are blended on: for a level, as logarithms."""
    if not nominal:
        return gaussian, network, forest
    return (
        math.log(max(gaussian, PROBABILITY_FLOOR) + SMOOTHING[0]),
        math.log(max(network, 0.0) + SMOOTHING[1]),
        math.log(max(forest, 0.0) + SMOOTHING[2]),
    )


@compile_kernel
def compute_flexibility(deviation: float, typical_deviation: float) -> float:
    """The blend's weight against the Gaussian's prediction.

    Where the Gaussian is unusually precise, as for a sum given its parts, the rest adds only noise.
    """
    return deviation / typical_deviation if deviation < typical_deviation else 1.0


@compile_entry
def discount_deviation[Deviation: (float, Array)](deviation: Deviation, excess: float) -> Deviation:
    """The Gaussian's deviation without the `excess` variance."""
    variance = deviation**2
    return np.sqrt(np.maximum(variance - excess, MIN_VARIANCE_FRACTION * variance))  # type: ignore[no-any-return]


@compile_kernel
def compute_scale_features(
    deviation: float, disagreement: float, prediction: float, history_log_deviation: float
) -> tuple[float, float, float, float, float]:
    log_disagreement = math.log(disagreement + deviation / 8 + SCALE_FLOOR)
    return (
        1.0,
        math.log(deviation + SCALE_FLOOR),
        log_disagreement,
        prediction,
        history_log_deviation,
    )


@compile_kernel
def predict_column(
    layout: FeatureLayout,
    heads: Heads,
    draw: int,
    column: int,
    linear: Array,
    deviation: float,
    features: Array,
    prediction: Array,
    design: Array,
) -> None:
    """`prediction` comes in as the forest's, and leaves as the column's value or probabilities."""
    first, nominal = layout.start[column], layout.nominal[column]
    write_design(heads.term[column], features, linear[first], design)
    blend = heads.blend[column]
    for k in range(len(prediction)):
        gaussian, network, forest = transform_sources(
            nominal, linear[first + k], np.float64(features[first + k]), prediction[k]
        )
        total = blend[0] * gaussian + blend[1] * network + blend[2] * forest
        for t in range(len(design)):
            total += heads.coefficient[draw, first + k, t] * design[t]
        prediction[k] = total
    if nominal:
        apply_softmax(prediction)
    else:
        flexibility = compute_flexibility(deviation, np.float64(heads.typical_deviation[column]))
        prediction[0] = flexibility * prediction[0] + (1 - flexibility) * linear[first]


@compile_kernel
def predict_log_scale(
    heads: Heads, draw: int, column: int, scale_features: tuple[float, float, float, float, float]
) -> float:
    total = 0.0
    for k in range(len(scale_features)):
        total += heads.scale[draw, column, k] * scale_features[k]
    low, high = heads.log_scale_range[column, 0], heads.log_scale_range[column, 1]
    return float(min(max(total, low), high))
