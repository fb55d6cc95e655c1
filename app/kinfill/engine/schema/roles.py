"""Reconciles the roles of a spec with those of a profile."""

from collections.abc import Sequence

from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.spec_errors import raise_spec_error
from kinfill.errors import InvalidInputError
from kinfill.spec import ModelSpec, Role
from kinfill.table import Column


def list_declared_roles(spec: ModelSpec) -> dict[str, Role]:
    return {name: role for name, rule in spec.columns.items() if (role := rule.declared_role)}


def resolve_roles(spec: ModelSpec, columns: Sequence[Column]) -> dict[str, Role]:
    """The declared roles, and the profile's where they leave the column and the role free."""
    roles = list_declared_roles(spec)
    for role in ("subject", "time"):
        for column in columns:
            is_free = column.name not in roles and role not in roles.values()
            if (
                column.role == role
                and is_free
                and (role == "subject" or "subject" in roles.values())
            ):
                roles[column.name] = column.role
    predictors: dict[str, Role] = {
        column.name: "predictor"
        for column in columns
        if column.role == "predictor" and column.name not in roles
    }
    hierarchy = ("subject", "time", "cluster")
    return predictors | {name: role for name, role in roles.items() if role in hierarchy}


def arrange_hierarchy(fields: list[Field]) -> list[Field]:
    """Refuses a time without a subject. A cluster of subjects predicts as a category."""
    by_role = {field.role: field for field in fields}
    if "subject" not in by_role:
        if "time" in by_role:
            raise_spec_error(
                by_role["time"].name, "role", "a `time` needs a column with the role `subject`"
            )
        return fields
    as_predictor = {"type": "category", "modelled": True}
    return [f.model_copy(update=as_predictor) if f.role == "cluster" else f for f in fields]


def check_direction(spec: ModelSpec, fields: list[Field]) -> None:
    if spec.direction == "past" and all(field.role != "time" for field in fields):
        detail = "`direction: past` needs columns with the roles `subject` and `time`."
        raise InvalidInputError.at(["direction"], detail, code="invalid_spec")
