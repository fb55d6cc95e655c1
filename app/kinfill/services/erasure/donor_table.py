"""Makes a table from a model's donors, to train on when the model's own rows are not stored."""

from typing import NamedTuple

import numpy as np
import polars as pl

from kinfill.engine.columns.codec import Codec
from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.series import write_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.history.parameters import TIME_CENTRE, TIME_IS_RELATIVE, TIME_SCALE
from kinfill.engine.model.model import Model
from kinfill.errors import InvalidInputError
from kinfill.formats.values.durations import format_duration
from kinfill.long_table import LongPlan
from kinfill.services.editing.reprofiling import reprofile_table
from kinfill.spec import ColumnRule, ModelSpec
from kinfill.table import Column, Dialect, Notation, Table

# A model keeps only the days since a subject's first row, so any first day will do.
_FIRST_DAY = 10_957  # 2000-01-01
_TIME_TOLERANCE = 1e-6  # of a standardised time, which is stored as float32


class DonorTable(NamedTuple):
    table: Table
    spec: ModelSpec
    rows: Array
    """Each row's `Donors.row`."""


def build_donor_table(model: Model, erased_rows: list[int]) -> DonorTable:
    donors, schema = model.method.shared.donors, model.schema
    distinct = list_distinct_donors(model)
    is_kept = ~np.isin(donors.row[distinct], erased_rows)
    if not len(kept := distinct[is_kept]):
        raise InvalidInputError("No donor is left.", code="nothing_to_learn")
    cells = {field.name: pl.Series(dtype=pl.Float64).clear(len(kept)) for field in schema.fields}
    for field in schema.fields:
        if field.modelled and not field.is_opaque:
            index = schema.indices[field.name]
            cells[field.name] = decode_column(schema.codecs[index], donors.values[kept, index])
        elif field.role in ("subject", "cluster"):
            groups = donors.person if field.role == "subject" else donors.unit
            cells[field.name] = pl.Series(groups[kept]).cast(pl.String)
        elif field.role == "weight":
            cells[field.name] = pl.Series(donors.weight[kept]).cast(pl.Float64)
        elif field.role == "time" and len(model.history.time):
            cells[field.name] = _decode_times(field, _recover_times(model, distinct)[is_kept])
    notations = {
        field.name: Notation(decimal=field.decimal, date_order=field.date_order)
        for field in schema.fields
    }
    table = Table(
        pl.DataFrame(cells),
        tuple(_describe_field(field, cells[field.name]) for field in schema.fields),
        dialect=Dialect(notations=notations, options=model.read_options),
    )
    return DonorTable(reprofile_table(table).table, _declare_roles(model), donors.row[kept])


def restrict_long_plan(plan: LongPlan, model: Model) -> LongPlan:
    """`plan` without the levels that none of the donors of `model` has."""
    variables = []
    for variable in plan.variables:
        field = model.schema.by_name.get(variable.word_field or variable.name)
        levels = [level for level in variable.levels if field and level in (field.levels or ())]
        codings = {key: code for key, code in variable.terms.codings.items() if key in levels}
        terms = variable.terms.model_copy(update={"codings": codings})
        variables.append(variable.model_copy(update={"levels": levels, "terms": terms}))
    return plan.model_copy(update={"variables": variables})


def list_distinct_donors(model: Model) -> Array:
    """In the order of their rows. With subjects, a row is a donor once for each of its views."""
    first: Array = np.unique(model.method.shared.donors.row, return_index=True)[1]
    return first


def decode_column(codec: Codec, values: Array) -> pl.Series:
    return write_series(codec, pl.Series([None] * len(values)), np.ones(len(values), bool), values)


def _recover_times(model: Model, distinct: Array) -> Array:
    """(len(distinct),) in the engine's unit, from the donors' last context column."""
    donors, time = model.method.shared.donors, model.history.time
    standardised = np.full(len(distinct), np.nan)
    # A view that hides the subject's other rows counts from its own row, so the largest is right.
    np.fmax.at(standardised, np.unique(donors.row, return_inverse=True)[1], donors.context[:, -1])
    times: Array = standardised * time[TIME_SCALE] + time[TIME_CENTRE]
    if not time[TIME_IS_RELATIVE]:
        return times
    # Of a subject's rows at time 0, all but the first may have had only such a view.
    zeros = np.flatnonzero(times < _TIME_TOLERANCE * (time[TIME_SCALE] + time[TIME_CENTRE]))
    times[zeros] = np.nan
    times[zeros[np.unique(donors.person[distinct[zeros]], return_index=True)[1]]] = 0
    return times + _FIRST_DAY


def _decode_times(field: Field, times: Array) -> pl.Series:
    if field.type in ("category", "text"):  # durations, in hours
        seconds = np.round(times * 3600).tolist()
        return pl.Series([format_duration(s) if s == s else None for s in seconds], dtype=pl.String)
    if field.steps_per_unit:
        times = np.round(times * field.steps_per_unit) / field.steps_per_unit
    return decode_column(Codec(field), times)


def _describe_field(field: Field, cells: pl.Series) -> Column:
    has_levels = field.type == "ordinal" or (field.modelled and field.type == "category")
    column = Column(
        name=field.name,
        type="number" if field.role == "weight" else field.type,
        missing=cells.null_count(),
        levels=field.levels if has_levels else None,
        has_declared_order=field.has_declared_order,
        missing_codes=field.missing,
    )
    if _is_renumbered(field):
        column = column.model_copy(update={"type": "text", "levels": None})
    return column.conceal(identifier=True) if field.role in ("id", "subject") else column


def _is_renumbered(field: Field) -> bool:
    return field.role == "subject" or (field.role == "cluster" and not field.modelled)


def _declare_roles(model: Model) -> ModelSpec:
    """The model's spec, with the subject and the time that it detected."""
    rules = dict(model.spec.columns)
    for field in model.schema.fields:
        if _is_renumbered(field):
            rules[field.name] = ColumnRule(role=field.role)
        elif field.role == "time":
            rules[field.name] = rules.get(field.name, ColumnRule()).model_copy(
                update={"role": "time"}
            )
    return model.spec.model_copy(update={"columns": rules, "discovered_rules": []})
