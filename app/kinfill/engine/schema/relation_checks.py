"""Refuses orders and one-hot groups that cannot hold, from a dataset's profile alone."""

from collections.abc import Sequence

from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.spec_errors import raise_spec_error, suggest_column
from kinfill.engine.rules.programs import list_one_hot_groups
from kinfill.table import Column


def get_order_type(field: Field) -> object:
    """Equal for the columns that can be compared, and None for a column that has no order."""
    if field.is_opaque or field.type == "category":
        return None
    if field.type == "ordinal":
        return tuple(field.levels) if field.levels else None
    return "number" if field.type == "integer" else field.type


def check_orders(fields: list[Field]) -> None:
    by_name = {field.name: field for field in fields}
    for field in fields:
        for order in field.orders:
            part, name = ("min", order.lower) if order.upper == field.name else ("max", order.upper)
            if name not in by_name:
                problem = f"names '{name}', which is not a column; {suggest_column(name, by_name)}"
            elif name == field.name:
                problem = "names the column itself"
            elif (kind := get_order_type(field)) is None or kind != get_order_type(by_name[name]):
                problem = (
                    f"names '{name}', but both must be numbers, dates, booleans, "
                    "or ordinal with the same `levels`"
                )
            else:
                continue
            raise_spec_error(field.name, part, f"`{part}` {problem}")
    _check_order_cycles(fields)


def _check_order_cycles(fields: list[Field]) -> None:
    """Bellman-Ford: a minimum that keeps rising lies on or after a cycle of positive offset."""
    orders = [order for field in fields for order in field.orders]
    minimum = dict.fromkeys([name for order in orders for name in (order.lower, order.upper)], 0.0)
    raised = None
    for _ in minimum:
        raised = None
        for order in orders:
            if (value := minimum[order.lower] + order.offset) > minimum[order.upper] + 1e-9:
                minimum[order.upper], raised = value, order.upper
        if raised is None:
            return
    if raised is not None:
        raise_spec_error(raised, "", "the offsets of `min` and `max` contradict each other")


def check_one_hot_groups(fields: list[Field], columns: Sequence[Column]) -> None:
    for group in list_one_hot_groups(fields):
        for index in group:
            field, column = fields[index], columns[index]
            is_binary = field.type in ("integer", "number") and (
                {column.min, column.max} <= {0, 1, *field.missing} and field.type == column.type
            )
            if len(group) < 2:
                problem = "needs the same name on two or more columns"
            elif field.is_opaque or not (is_binary or field.type == "boolean"):
                problem = "needs a boolean column, or one of 0 and 1"
            elif field.formula or field.delta:
                problem = "cannot go with `formula` or `delta`"
            else:
                continue
            raise_spec_error(field.name, "one_hot", f"`one_hot` {problem}")
