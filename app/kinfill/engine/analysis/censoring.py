"""Draws values such as `>60` from beyond their limits, by censored normal (tobit) regression."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import log_ndtr, softmax
from scipy.stats import truncnorm

from kinfill.cells import CENSORED
from kinfill.engine.analysis.design import Design
from kinfill.engine.analysis.families.base import (
    PRIOR_PRECISION,
    Likelihood,
    draw_normal,
    find_mode,
)
from kinfill.engine.analysis.plan import Values, raise_analysis_error
from kinfill.engine.analysis.predictors import Feature, build_predictors
from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array
from kinfill.spec import MIN_POOL


class CensoredColumn(NamedTuple):
    field: Field
    side: Array  # (row_count,) 1 above the limit, -1 below it, and 0 for any other cell
    limit: Array  # (row_count,) float64


class _TobitFit(NamedTuple):
    """In Olsen's parameters, where the likelihood is concave: (beta / sigma, 1 / sigma)."""

    is_logarithmic: bool
    centre: float
    scale: float
    mode: Array
    information: Array
    log_likelihood: float


def find_censored_columns(design: Design) -> list[CensoredColumn]:
    """A Cox model's time is left as it is: its event says whether it is censored."""
    plan, columns = design.plan, []
    for name in plan.columns:
        field, cells = plan.fields[name], design.reader.get_cells(name).alias("")
        is_time = plan.event is not None and name in plan.outcome.inputs
        if cells.dtype != pl.String or field.type not in ("number", "integer") or is_time:
            continue
        parts = cells.str.strip_chars().str.extract_groups(f"^{CENSORED}$").struct.unnest()
        limit = parts.to_series(1).cast(pl.Float64).to_numpy()
        is_above = parts.to_series(0).str.contains("[>≥]").fill_null(False).to_numpy()
        is_censored = ~np.isnan(limit + design.reader.values[name])
        if is_censored.any():
            columns.append(CensoredColumn(field, np.where(is_above, 1, -1) * is_censored, limit))
    return columns


def draw_censored_values(
    design: Design,
    column: CensoredColumn,
    values: Values,
    auxiliary: list[Feature],
    rng: np.random.Generator,
) -> Array:
    """(row_count,) the column in one completed table, with no value left at a limit."""
    field, observed = column.field, design.reader.values[column.field.name]
    known = np.where(column.side == 0, observed, column.limit)
    rows, exact = ~np.isnan(known), observed[(column.side == 0) & ~np.isnan(observed)]
    if len(exact) < MIN_POOL or np.ptp(exact) == 0:
        raise_analysis_error(
            f"Column '{field.name}' needs at least {MIN_POOL} varying values that are not "
            "censored. Use a condition on its limit instead.",
            "terms",
        )
    predictors = build_predictors(design, values, field.name, auxiliary)
    fits = [
        _fit_tobit(predictors[rows], known[rows], column.side[rows], is_logarithmic)
        for is_logarithmic in ([False, True] if known[rows].min() > 0 else [False])
    ]
    # The scale decides the tail, so it is drawn too, and its uncertainty reaches the interval.
    fit = fits[rng.choice(len(fits), p=softmax([fit.log_likelihood for fit in fits]))]
    parameters = draw_normal(fit.mode, fit.information, rng)
    sigma = 1 / max(parameters[-1], fit.mode[-1] / 10)

    side, limit = _censor_filled_values(column, observed, values[field.name], exact)
    rows = side != 0
    floor = -np.inf if field.low is None else field.low
    ceiling = np.inf if field.max is None else field.max
    bounds = np.where(side > 0, limit, floor)[rows], np.where(side < 0, limit, ceiling)[rows]
    mean = predictors[rows] @ parameters[:-1] * sigma
    low, high = (
        ((np.log(np.maximum(bound, 0)) if fit.is_logarithmic else bound) - fit.centre) / fit.scale
        for bound in bounds
    )
    errors = truncnorm.ppf(rng.random(len(mean)), (low - mean) / sigma, (high - mean) / sigma)
    drawn = fit.centre + fit.scale * (mean + sigma * errors)
    result = values[field.name].copy()
    # A limit at or past the column's own bound leaves no interval to draw from.
    result[rows] = np.where(low < high, np.exp(drawn) if fit.is_logarithmic else drawn, limit[rows])
    return result


def _censor_filled_values(
    column: CensoredColumn, observed: Array, completed: Array, exact: Array
) -> tuple[Array, Array]:
    """The model was trained on the limits, so a value filled at the outermost one is censored."""
    side, limit = column.side.copy(), column.limit.copy()
    for sign in (1, -1):
        limits = sign * column.limit[column.side == sign]
        if len(limits) and (sign * exact).max() <= limits.max():
            is_beyond = np.isnan(observed) & (sign * completed >= limits.max())
            side[is_beyond], limit[is_beyond] = sign, sign * limits.max()
    return side, limit


def _fit_tobit(predictors: Array, known: Array, side: Array, is_logarithmic: bool) -> _TobitFit:
    transformed, is_exact = np.log(known) if is_logarithmic else known, side == 0
    centre, scale = float(transformed.mean()), float(transformed[is_exact].std())
    matrix = np.column_stack([predictors, (centre - transformed) / scale])
    exact, censored = matrix[is_exact], matrix[~is_exact] * side[~is_exact, None]
    gram, last = exact.T @ exact, np.eye(matrix.shape[1])[-1]

    def evaluate(point: Array) -> Likelihood:
        z = censored @ point
        log_tail = log_ndtr(z)
        mills = np.exp(-0.5 * z**2 - log_tail) / np.sqrt(2 * np.pi)
        return Likelihood(
            len(exact) * np.log(point[-1]) - 0.5 * point @ gram @ point + log_tail.sum(),
            len(exact) / point[-1] * last - gram @ point + mills @ censored,
            gram
            + np.diag(len(exact) / point[-1] ** 2 * last)
            + (censored.T * (mills * (mills + z))) @ censored,
        )

    mode, information = find_mode(evaluate, last, PRIOR_PRECISION / 10, 1e-5)
    log_jacobian = -len(exact) * np.log(scale) - is_logarithmic * transformed[is_exact].sum()
    return _TobitFit(
        is_logarithmic, centre, scale, mode, information, evaluate(mode).value + log_jacobian
    )
