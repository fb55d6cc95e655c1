"""Fits `auto`'s head for one column from out-of-fold evidence."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import (
    LOG_DEVIATION,
)
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.design import build_design, build_scale_features, compute_flexibilities
from kinfill.engine.fitting.forest_fit import TREES
from kinfill.engine.fitting.glm import (
    build_linear_terms,
    compute_gram,
    compute_level_hessians,
    select_top_features,
)
from kinfill.engine.fitting.history_terms import HISTORY_RIDGE, list_ridges
from kinfill.engine.predictors.heads import (
    LINEAR,
    ONE,
    SCALE_FEATURES,
    SOURCES,
    Head,
)
from kinfill.engine.sampling.folds import FOLDS

USUAL_BLEND = np.array([0.4, 0.35, 0.25])
BLEND_PRIOR_SD = 0.25
PRODUCT_FEATURES = 8
MAX_PRODUCTS = 3
UNCERTAIN_FEATURES = 12
SKEWED = 1.0
TERM_RIDGE = 1e-3
USUAL_QUANTILE = 0.7
# Out of fold only a quarter of the trees vote, so the forest looks noisier than it is.
EXCESS_NOISE = FOLDS / TREES - 1 / TREES
MAX_CELLS = 200_000


class StackedFit(NamedTuple):
    head: Head
    prediction: Array  # (cell_count, width)
    log_scale: Array  # (cell_count,)


def stack_levels(
    cells: OutOfFoldPredictions, sources: Array, relevance: Array, multipliers: Array
) -> StackedFit:
    """`multipliers` is (row_count, draws): the same bootstrap of the rows serves every column."""
    first = cells.round == 0
    term = build_linear_terms(
        select_top_features(relevance, min(UNCERTAIN_FEATURES, int(first.sum()) // 10))
    )
    coefficient = np.zeros((sources.shape[1], len(term)))
    blend, coefficient[:, 0] = _pool_logits(sources, cells.target, cells.weight)
    prediction = softmax(sources @ blend + coefficient[:, 0], axis=1)

    design, weight = (
        build_design(cells, term)[first],
        cells.weight[first] / cells.weight[first].mean(),
    )
    hessian = compute_level_hessians(design, prediction[first], weight, 1.0)
    # Every level's logit moves, and the donors' own bootstrap already gives half of the variance.
    errors = (
        (cells.target - prediction)[first]
        * weight[:, None]
        * (1 - 1 / len(coefficient))
        / np.sqrt(2)
    )
    sets = bootstrap_coefficients(
        coefficient, design, errors, hessian, multipliers[cells.row[first]]
    )
    head = Head(term, sets, blend, np.zeros((len(sets), SCALE_FEATURES)), np.zeros(2))
    return StackedFit(head, prediction, np.zeros(len(prediction)))


def stack_number(
    cells: OutOfFoldPredictions,
    sources: Array,
    disagreement: Array,
    relevance: Array,
    history_terms: Array,
    multipliers: Array,
) -> StackedFit:
    first = cells.round == 0
    row_count, truth, linear = int(first.sum()), cells.target[:, 0], cells.linear[:, 0]
    feature_indices = select_top_features(relevance, min(UNCERTAIN_FEATURES, row_count // 10))
    products = _find_products(
        cells, build_linear_terms(feature_indices), feature_indices[:PRODUCT_FEATURES], row_count
    )
    # The square of the linear prediction lets a skewed column bend, as a log link would.
    bend = np.array([[LINEAR, LINEAR]])[: row_count // 50]
    term = np.vstack([build_linear_terms(feature_indices), products, bend])
    free = (term[:, 0] == ONE) | np.isin(term[:, 0], products)
    free |= (term[:, 0] == LINEAR) & (np.abs(np.mean(truth**3)) > SKEWED)
    ridge = np.repeat([TERM_RIDGE, HISTORY_RIDGE], [len(term), len(history_terms)])
    term, free = (
        np.vstack([term, history_terms]),
        np.append(free, np.ones(len(history_terms), bool)),
    )

    usual = float(np.quantile(cells.deviation, USUAL_QUANTILE))
    flexibility = compute_flexibilities(cells.deviation, usual)
    design, sources, base = (
        build_design(cells, term) * flexibility[:, None],
        sources[:, 0] * flexibility[:, None],
        (1 - flexibility) * linear,
    )
    coefficient = np.zeros((1, len(term)))
    blend, coefficient[0, free] = _fit_stack_weights(
        sources,
        design[:, free],
        list_ridges(cells, term, ridge)[free],
        truth - base,
        cells.weight,
        flexibility * disagreement,
    )
    prediction = base + sources @ blend + design @ coefficient[0]
    features = build_scale_features(
        cells.deviation, disagreement, prediction, cells.history[:, LOG_DEVIATION].astype(float)
    )
    scale = _fit_error_scale(features, np.abs(truth - prediction), cells.full_weight)
    log_scale = features @ scale

    weight = cells.weight[first] / cells.weight[first].mean()
    # The network and the forest are not refitted, so the shifts grow with their weight.
    flexible = blend[1:].sum() / max(blend.sum(), 1.0)
    errors = (truth - prediction)[first] * weight * np.sqrt(1 + flexible)
    hessian = compute_gram(design[first], weight, list_ridges(cells, term, 1.0))
    sets = bootstrap_coefficients(
        coefficient, design[first], errors[:, None], hessian[None], multipliers[cells.row[first]]
    )
    limits = np.array([log_scale.min(), log_scale.max()])
    head = Head(term, sets, blend, np.tile(scale, (len(sets), 1)), limits, usual)
    return StackedFit(head, prediction[:, None], log_scale)


def bootstrap_coefficients(
    estimate: Array, design: Array, errors: Array, hessian: Array, multipliers: Array
) -> Array:
    """(1 + draws, width, terms): the estimate, then its refits to reweighted rows.

    A refit is one Newton step from the estimate, so a hundred cost one matrix product.
    """
    single = design.astype(np.float32)
    scores = np.stack([(single.T * error) @ multipliers for error in errors.T.astype(np.float32)])
    shifts = np.linalg.solve(hessian, scores).transpose(2, 0, 1)
    return np.concatenate([estimate[None], estimate + shifts])


def _find_products(
    cells: OutOfFoldPredictions, term: Array, feature_indices: Array, row_count: int
) -> Array:
    """Squares and pairwise products that clearly improve on the linear prediction.

    Networks and forests shrink an interaction towards zero, which would bias an analysis of it.
    """
    pairs = np.array(list(combinations_with_replacement(feature_indices, 2)), int).reshape(-1, 2)
    first = slice(row_count)
    known = np.column_stack([build_design(cells, term, first), cells.linear[first]])
    both = np.column_stack([build_design(cells, pairs, first), cells.target[first]])
    both -= known @ np.linalg.solve(compute_gram(known, np.ones(row_count), 1e-6), known.T @ both)
    candidates, residual = both[:, :-1], both[:, -1]
    chosen: list[int] = []
    while len(chosen) < min(MAX_PRODUCTS, len(pairs), row_count // 50):
        # A score test with a robust variance, so that one outlier cannot select a term.
        evidence = (residual @ candidates) ** 2 / (residual**2 @ candidates**2 + 1e-6)
        best = int(evidence.argmax())
        if evidence[best] < 2.0 + 2 * np.log(len(pairs) + 1):
            break
        chosen.append(best)
        unit = candidates[:, best] / np.linalg.norm(candidates[:, best])
        both -= np.outer(unit, unit @ both)
    return pairs[chosen]


def _fit_stack_weights(
    sources: Array, free: Array, ridge: Array, truth: Array, weight: Array, disagreement: Array
) -> tuple[Array, Array]:
    """Least squares with the sources' weights kept non-negative and drawn towards the usual."""
    both = np.column_stack([sources, truth])
    through = np.linalg.solve(compute_gram(free, weight, ridge), (free.T * weight) @ both)
    moments = compute_gram(both - free @ through, weight, 1e-6)
    hessian, gradient = moments[:-1, :-1], moments[:-1, -1]
    own_variance = 1 / np.linalg.inv(hessian)[-1, -1]
    hessian[-1, -1] -= min(EXCESS_NOISE * weight @ disagreement**2, own_variance / 2)
    prior = ((sources - truth[:, None]) ** 2).mean(axis=0).min() / BLEND_PRIOR_SD**2
    blend = _solve_non_negative(hessian + prior * np.eye(SOURCES), gradient + prior * USUAL_BLEND)
    return blend, through[:, -1] - through[:, :-1] @ blend


def _solve_non_negative(hessian: Array, gradient: Array) -> Array:
    """Minimises x·Hessian·x / 2 - slope·x over x >= 0."""
    root = np.linalg.cholesky(hessian)
    return np.asarray(nnls(root.T, np.linalg.solve(root, gradient))[0])


def _pool_logits(sources: Array, target: Array, weight: Array) -> tuple[Array, Array]:
    """Weights for the sources' log probabilities, and an intercept per level."""
    every = 1 + sources.size // (SOURCES * MAX_CELLS)
    sources, target, weight = sources[::every], target[::every], weight[::every]
    blend, intercept = USUAL_BLEND, np.zeros(target.shape[1])
    prior, flat = 1 / BLEND_PRIOR_SD**2, sources.reshape(-1, SOURCES)
    for _ in range(4):
        p = softmax(sources @ blend + intercept, axis=1)
        mean = (p[:, None, :] @ sources)[:, 0]
        hessian = compute_gram(flat, (p * weight[:, None]).ravel(), prior) - compute_gram(
            mean, weight, 0.0
        )
        gradient = ((target - p) * weight[:, None]).ravel() @ flat + prior * (USUAL_BLEND - blend)
        step = _solve_non_negative(hessian, hessian @ blend + gradient) - blend
        blend = blend + step / max(1.0, 2 * np.abs(step).max())
        p = softmax(sources @ blend + intercept, axis=1)
        intercept_step = (weight @ (target - p) - 4 * intercept) / (weight @ (p * (1 - p)) + 4)
        intercept = intercept + np.clip(intercept_step, -1, 1) * (1 - 1 / len(intercept_step))
    return blend, intercept


def _fit_error_scale(features: Array, absolute_errors: Array, weight: Array) -> Array:
    """A gamma regression of the absolute error, drawn towards the Gaussian's own deviation."""
    centre = np.append(0.0, features[:, 1:].mean(axis=0))
    centred, ridge = features - centre, np.array([1e-6, 4.0, 4.0, 10.0, 2.0])
    prior = np.array([np.log(absolute_errors.mean() + 1e-6), 0.5, 0.3, 0.0, 0.5])
    scale, hessian = prior, compute_gram(centred, weight, ridge)
    for _ in range(6):
        excess = np.minimum(absolute_errors / np.exp(centred @ scale) - 1, 6.0)
        scale = scale + np.linalg.solve(
            hessian, (weight * excess) @ centred + ridge * (prior - scale)
        )
    return np.append(scale[0] - centre @ scale, scale[1:])
