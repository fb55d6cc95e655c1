"""Order between columns: `min` and `max` that name another column."""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.fields import Field, Order
from kinfill.engine.core.arrays import Array, Doubles, Doubles2, Flags, Ints, build_struct
from kinfill.engine.core.jit import compile_kernel
from kinfill.engine.features.domain import ValueDomain

QUANTILE_COUNT = 32
# Relative. It absorbs the floating-point error of adding an offset.
TOLERANCE = 1e-13


class Orders(NamedTuple):
    """Each member has one entry per `Order`."""

    lower: Ints
    upper: Ints
    offset: Doubles
    is_ratio: Flags
    quantiles: Doubles2  # (order_count, QUANTILE_COUNT)


def compile_orders(fields: list[Field]) -> Orders:
    indices = {field.name: index for index, field in enumerate(fields)}
    orders = [order for field in fields for order in field.orders]
    quantiles = [order.quantiles or [order.offset] * QUANTILE_COUNT for order in orders]
    return build_struct(
        Orders,
        lower=[indices[order.lower] for order in orders],
        upper=[indices[order.upper] for order in orders],
        offset=[order.offset for order in orders],
        is_ratio=[order.is_ratio for order in orders],
        quantiles=np.reshape(quantiles, (len(orders), QUANTILE_COUNT)),
    )


def fit_order(order: Order, lower: Array, upper: Array, has_origin: bool) -> Order:
    """Add the distribution of the distance between the columns. `has_origin` is False for dates."""
    holds = lower + order.offset <= upper
    if not holds.any():
        return order
    lower, upper = lower[holds], upper[holds]
    is_ratio = has_origin and order.offset == 0 and bool(lower.min() > 0)
    fractions = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    quantiles = np.quantile(upper / lower if is_ratio else upper - lower, fractions)
    return order.model_copy(update={"quantiles": quantiles.tolist(), "is_ratio": is_ratio})


@compile_kernel
def find_violated_order(orders: Orders, values: Array, impute_mask: Array) -> int:
    """A column of an order that a filled value breaks, the observed one if there is one; or -1."""
    for index in range(len(orders.lower)):
        lower, upper = orders.lower[index], orders.upper[index]
        excess = values[lower] + orders.offset[index] - values[upper]
        if excess > TOLERANCE * abs(values[upper]) and (impute_mask[lower] or impute_mask[upper]):
            return int(upper if impute_mask[lower] else lower)
    return -1


def repair_orders(
    orders: Orders, domain: ValueDomain, values: Array, is_movable: Array, variates: Array
) -> None:
    """Move each value that breaks an order to a training distance from the other column.

    `values`, `is_movable` and the uniform `variates` are (row_count, column_count).
    """
    low = np.where(is_movable, domain.low, np.where(np.isnan(values), -math.inf, values))
    high = np.where(is_movable, domain.high, np.where(np.isnan(values), math.inf, values))
    for column in np.union1d(orders.lower, orders.upper).tolist():
        if not is_movable[:, column].any():
            continue
        _propagate_bounds(orders, low, high)
        first, last = low[:, column], high[:, column]
        if steps := domain.steps_per_unit[column]:
            first, last = (
                np.ceil(first * steps - 1e-4) / steps,
                np.floor(last * steps + 1e-4) / steps,
            )
        value = values[:, column]
        is_open = is_movable[:, column] & (first <= last)
        rows = np.flatnonzero(is_open & ((value < first) | (value > last)))
        drawn = _draw_by_distance(
            orders, column, value[rows], low[rows], high[rows], variates[rows, column]
        )
        drawn = np.rint(drawn * steps) / steps if steps else drawn
        value[rows] = np.clip(drawn, first[rows], last[rows])
        low[is_open, column] = high[is_open, column] = value[is_open]


def _propagate_bounds(orders: Orders, low: Array, high: Array) -> None:
    """Bellman-Ford, so that a value leaves room for the columns that are set after it."""
    for _ in orders.lower:
        previous_low, previous_high = low.copy(), high.copy()
        np.maximum.at(low.T, orders.upper, (low[:, orders.lower] + orders.offset).T)
        np.minimum.at(high.T, orders.lower, (high[:, orders.upper] - orders.offset).T)
        if np.array_equal(low, previous_low) and np.array_equal(high, previous_high):
            return


def _draw_by_distance(
    orders: Orders, column: int, value: Array, low: Array, high: Array, variates: Array
) -> Array:
    """A distance from the violated bound. If that passes the opposite bound, uniform between."""
    first, last = low[:, column], high[:, column]
    drawn = np.where(value < first, first, last)
    for index in np.flatnonzero((orders.lower == column) | (orders.upper == column)):
        distance = orders.quantiles[index, (variates * QUANTILE_COUNT).astype(int)]
        offset, is_ratio = orders.offset[index], orders.is_ratio[index]
        if orders.upper[index] == column:
            other = low[:, orders.lower[index]]
            candidate = other * distance if is_ratio else other + distance
            is_binding = (value < first) & (other + offset == first)
        else:
            other = high[:, orders.upper[index]]
            candidate = other / distance if is_ratio else other - distance
            is_binding = (value > last) & (other - offset == last)
        drawn = np.where(is_binding, candidate, drawn)
    is_outside = ((drawn < first) | (drawn > last)) & np.isfinite(first) & np.isfinite(last)
    # The variate's low digits are independent of the quantile that it selected.
    fraction = (variates[is_outside] * QUANTILE_COUNT) % 1
    drawn[is_outside] = first[is_outside] + fraction * (last[is_outside] - first[is_outside])
    return drawn
