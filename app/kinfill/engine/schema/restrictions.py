"""The columns that `predictors` and `exclude_predictors` hide while a column is filled."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.spec_errors import raise_spec_error, suggest_column
from kinfill.engine.core.arrays import Array
from kinfill.engine.schema.schema import Schema
from kinfill.spec import ModelSpec


class Restriction(NamedTuple):
    """Each member is (len(schema.read),) bool."""

    filled_mask: Array  # the restricted column, and those that rules connect to it
    hidden_mask: Array


def plan_restrictions(schema: Schema, spec: ModelSpec) -> list[Restriction]:
    restrictions: dict[int, Restriction] = {}
    structural = {f.name for f in schema.fields if f.role in ("subject", "time", "cluster")}
    for name, rule in spec.columns.items():
        if not rule.restricts_predictors or name not in schema.indices:
            continue
        part = "exclude_predictors" if rule.predictors is None else "predictors"
        for other in [*(rule.predictors or ()), *rule.exclude_predictors]:
            if other not in schema.by_name:
                hint = suggest_column(other, schema.by_name)
                raise_spec_error(name, part, f"`{part}` names an unknown column; {hint}")
        if rule.together or rule.match:
            raise_spec_error(name, part, f"`{part}` cannot go with `together` or an exact match")
        if structural & set(rule.exclude_predictors):
            raise_spec_error(
                name, part, f"`{part}` cannot name the subject, the time or the cluster"
            )
        allowed = set(schema.names if rule.predictors is None else rule.predictors)
        allowed = (allowed | structural) - set(rule.exclude_predictors)
        component = int(schema.components[schema.indices[name]])
        filled_mask = schema.components == component
        hidden_mask = np.array([not (f.name in allowed or f.exact) for f in schema.read])
        if component in restrictions:
            hidden_mask |= restrictions[component].hidden_mask
        restrictions[component] = Restriction(filled_mask, hidden_mask & ~filled_mask)
    return list(restrictions.values())
