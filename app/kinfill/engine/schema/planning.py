"""Joins a spec to a dataset's profile, and refuses rules that cannot hold."""

from collections.abc import Sequence

from kinfill.engine.columns.codec import CellError, Codec, normalise_cell, read_date
from kinfill.engine.columns.fields import LEVELLED, Field, Order
from kinfill.engine.columns.spec_errors import raise_spec_error, suggest_column
from kinfill.engine.rules.programs import parse_rules
from kinfill.engine.schema.relation_checks import check_one_hot_groups, check_orders
from kinfill.engine.schema.roles import arrange_hierarchy, resolve_roles
from kinfill.engine.schema.rule_ids import check_rule_ids
from kinfill.spec import Bound, Bounds, ColumnBound, ColumnRule, ModelSpec
from kinfill.table import Column


def check_spec(spec: ModelSpec, columns: Sequence[Column]) -> None:
    parse_rules(plan_fields(spec, columns))


def plan_fields(spec: ModelSpec, columns: Sequence[Column]) -> list[Field]:
    names = {column.name for column in columns}
    for name in spec.columns:
        if name not in names:
            raise_spec_error(
                name, "", f"the dataset has no such column; {suggest_column(name, names)}"
            )
    check_rule_ids(spec.disabled_rules, names)
    rules = {name: spec.columns.get(name, ColumnRule()) for name in names}
    for name, role in resolve_roles(spec, columns).items():
        rules[name] = rules[name].model_copy(update={"role": role})
    fields = arrange_hierarchy([plan_field(column, rules[column.name]) for column in columns])
    check_orders(fields)
    check_one_hot_groups(fields, columns)
    return fields


def list_bounds(bounds: Bounds) -> list[Bound]:
    return bounds if isinstance(bounds, list) else [] if bounds is None else [bounds]


def list_orders(name: str, rule: ColumnRule) -> list[Order]:
    return [
        Order(lower=bound.column, upper=name, offset=bound.offset)
        if is_minimum
        else Order(lower=name, upper=bound.column, offset=-bound.offset)
        for is_minimum, bounds in ((True, rule.min), (False, rule.max))
        for bound in list_bounds(bounds)
        if isinstance(bound, ColumnBound)
    ]


def plan_field(column: Column, rule: ColumnRule) -> Field:
    name, kind = column.name, rule.type or column.type
    if rule.levels and not rule.type and kind not in LEVELLED:
        kind = "category"
    if rule.formula and not rule.type and column.distinct == 0:  # an empty column has no type
        kind = "category" if rule.levels else "number"
    if kind == "text" and not rule.type and (rule.role in ("impute", "predictor") or rule.match):
        kind = "category"
    role = rule.role or ("id" if column.identifier and not rule.is_declared else "impute")
    fillable = role == "impute" and kind != "text"

    for part in ("formula", "applies_if", "together", "delta"):
        if getattr(rule, part) and not fillable:
            raise_spec_error(name, part, f"`{part}` needs a column that is filled")
    if rule.match and (role not in ("impute", "predictor") or kind == "text" or rule.formula):
        raise_spec_error(
            name, "match", "an exact match needs the role impute or predictor, and no formula"
        )
    if rule.together and (rule.formula or rule.match):
        raise_spec_error(name, "together", "`together` cannot go with a formula or an exact match")
    if role == "weight" and kind not in ("number", "integer"):
        raise_spec_error(name, "role", "a weight must be a number")
    if rule.levels and kind not in ("category", "ordinal"):
        raise_spec_error(name, "levels", "only a category or an ordinal column has `levels`")
    if rule.levels and len(set(map(str, rule.levels))) < len(rule.levels):
        raise_spec_error(name, "levels", "a level is listed twice")
    if kind == "ordinal" and not rule.levels and column.type in ("category", "text"):
        raise_spec_error(
            name, "levels", "an ordinal column needs its `levels`, from lowest to highest"
        )
    if rule.delta and rule.match:
        raise_spec_error(name, "delta", "`delta` cannot go with an exact match")
    if rule.delta_if and "delta" not in rule.model_fields_set:
        raise_spec_error(name, "delta_if", "`delta_if` needs a `delta`")

    field = Field(
        name=name,
        type=kind,
        role=role,
        levels=rule.levels or (column.levels if kind == column.type != "boolean" else None),
        has_declared_order=kind == column.type and _has_declared_order(column),
        missing=[*column.missing_codes, *rule.missing],
        formula=rule.formula,
        applies_if=rule.applies_if,
        exact=rule.match == "exact",
        together=rule.together,
        delta=rule.delta,
        delta_if=rule.delta_if,
        orders=list_orders(name, rule),
        one_hot=rule.one_hot,
    )
    if rule.levels:
        _check_levels(field, column)
    low = max(_parse_constants(field, "min", rule.min), default=None)
    high = min(_parse_constants(field, "max", rule.max), default=None)
    if low is not None and high is not None and low > high:
        raise_spec_error(name, "min", "`min` is above `max`")
    return field.model_copy(update={"min": low, "max": high})


def _has_declared_order(column: Column) -> bool:
    """A profile sorts the levels unless their source orders them, as a data frame's Enum does."""
    levels = [str(level) for level in column.levels or ()]
    return column.has_declared_order or levels != sorted(levels)


def _check_levels(field: Field, column: Column) -> None:
    codec = Codec(field)
    if any(codec.is_missing(level) for level in codec.levels):
        raise_spec_error(field.name, "levels", "a level is empty, or is also a missing code")
    try:
        for level in column.levels or []:
            codec.read(level)
    except CellError:
        raise_spec_error(
            field.name, "levels", "the dataset has a level that is not in `levels` or `missing`"
        )


def _parse_constants(field: Field, part: str, bounds: Bounds) -> list[float]:
    constants = [bound for bound in list_bounds(bounds) if not isinstance(bound, ColumnBound)]
    return [_parse_bound(field, part, constant) for constant in constants]


def _parse_bound(field: Field, part: str, bound: float | str) -> float:
    if field.type not in ("number", "integer", "date") and not (
        field.type == "ordinal" and field.levels
    ):
        raise_spec_error(
            field.name, part, f"`{part}` needs a number, a date or declared ordinal levels"
        )
    try:
        if field.type == "date":
            return read_date(bound)
        return Codec(field.model_copy(update={"missing": []})).read(normalise_cell(bound) or "?")
    except CellError as error:
        raise_spec_error(field.name, part, f"`{part}` {error}")
