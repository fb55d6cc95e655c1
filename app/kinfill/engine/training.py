"""Trains a model from a table."""

import math

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from kinfill.cores import ParallelMap, open_parallel_map
from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.outliers import describe_outliers, mask_outliers
from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.discovery.runner import discover_rules
from kinfill.engine.discovery.table import DiscoveryTable
from kinfill.engine.evaluation.report import begin_report, finish_report
from kinfill.engine.features.domain import fit_domain
from kinfill.engine.features.feature_layout import encode_features, find_nominal_columns, fit_layout
from kinfill.engine.features.transform_selection import select_transforms
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.history.sample import add_history
from kinfill.engine.imputation.hazard_sample import add_hazards
from kinfill.engine.methods.registry import METHODS
from kinfill.engine.model.model import Model
from kinfill.engine.sampling.class_scales import find_class_scaled_columns, mask_class_outliers
from kinfill.engine.sampling.donors import Donors, mask_invalid_values
from kinfill.engine.sampling.sample import (
    Progress,
    SharedParameters,
    TrainingSample,
    scale_progress,
)
from kinfill.engine.sampling.subsampling import subsample_rows
from kinfill.engine.schema.building import build_schema
from kinfill.engine.schema.column_statistics import fit_field, read_weights
from kinfill.engine.schema.data_checks import check_missing_codes
from kinfill.engine.schema.planning import plan_fields
from kinfill.engine.schema.restrictions import plan_restrictions
from kinfill.engine.schema.roles import check_direction, list_declared_roles
from kinfill.engine.schema.schema import Schema
from kinfill.engine.schema.source_cells import apply_source
from kinfill.errors import InvalidInputError
from kinfill.identity.detection import Content, describe_personal_column, mark_personal_columns
from kinfill.identity.hierarchy import mark_roles
from kinfill.identity.people import assign_person_indices
from kinfill.spec import MIN_POOL, ColumnRule, DiscoveredRule, ModelSpec
from kinfill.table import Column, Table

_THREADS = ThreadpoolController()


def train_model(
    table: Table, spec: ModelSpec, progress: Progress = lambda _: None, threads: int = 1
) -> Model:
    """The model is the same for any number of `threads`."""
    # The matrices are too small to gain from BLAS's threads, which would also reorder their sums.
    with _THREADS.limit(limits=1), open_parallel_map(threads) as parallel_map:
        return _train_model(table, spec, progress, parallel_map)


def discover_table_rules(table: Table, spec: ModelSpec) -> list[DiscoveredRule]:
    """The rules that `train_model` would discover, without training."""
    with _THREADS.limit(limits=1):
        return discover_rules(_fit_columns(table, spec)[0], spec)


def check_table_rules(table: Table, spec: ModelSpec) -> list[str]:
    """Raise what `train_model` would for the declared rules, and return its warnings on them."""
    with _THREADS.limit(limits=1):
        fitted, _, weights, _ = _fit_columns(table, spec)
        rng = np.random.default_rng(spec.seed)
        rows = subsample_rows(fitted.fitted_columns, fitted.frame, weights > 0, rng)
        schema, _, warnings = build_schema(fitted.fields, fitted.frame[rows], rows, spec)
    plan_restrictions(schema, spec)
    return warnings


def _train_model(
    table: Table, spec: ModelSpec, progress: Progress, parallel_map: ParallelMap
) -> Model:
    rng = np.random.default_rng(spec.seed)
    discovery, personal, weights, people = _fit_columns(table, spec)
    spec = spec.model_copy(update={"discovered_rules": discover_rules(discovery, spec)})
    frame, fitted_columns, fields = discovery.frame, discovery.fitted_columns, discovery.fields
    rows = subsample_rows(fitted_columns, frame, weights > 0, rng)
    schema, values, notes = build_schema(fields, frame[rows], rows, spec)
    notes += [
        describe_personal_column(field.name, personal[field.name])
        for field in fields
        if field.name in personal and field.is_opaque
    ]
    notes += _erase_outliers(schema.modelled, values, rows)
    shared = _build_shared_parameters(schema, values, weights[rows], rows, people[rows], spec)
    no_context = np.empty((len(rows), 0), np.float32)
    features, missing_mask = encode_features(shared.layout, values)
    sample = TrainingSample(shared, values, no_context, features, missing_mask, parallel_map)
    history = build_struct(HistoryModel)
    if schema.group_field is not None:
        sample, history = add_history(sample, schema, frame, spec, rng)
    kind = METHODS[spec.method]
    if kind.fit_for_inference:
        schema, sample = add_hazards(schema, sample, spec)
    progress(0.05)

    fit = kind.fit(sample, spec, rng, scale_progress(progress, 0.05, 0.9))
    method = kind(fit.parameters, sample.shared, spec)
    report = begin_report(schema, fitted_columns, method, notes)
    report = report.model_copy(update={"discovered_rules": spec.discovered_rules})
    model = Model(schema, method, history, report, table.dialect.options)
    model.report = finish_report(model, frame, fitted_columns, sample, fit)
    progress(1.0)
    return model


def _fit_columns(
    table: Table, spec: ModelSpec
) -> tuple[DiscoveryTable, dict[str, Content], Array, Array]:
    """Also returns what each personal column holds, and each row's weight and person."""
    # A stored profile may be older than the rules that recognise personal columns.
    columns, personal = mark_personal_columns(table.frame, table.columns)
    columns = mark_roles(table.frame, columns, list_declared_roles(spec))
    frame, planned = apply_source(table, plan_fields(spec, columns))
    check_direction(spec, planned)
    weights = read_weights(planned, frame)
    weighted_mask = weights > 0
    fitted_columns = [
        fit_field(
            field,
            frame.to_series(index),
            weighted_mask,
            bool(spec.columns.get(field.name, ColumnRule()).levels),
        )
        for index, field in enumerate(planned)
    ]
    fields = [column.field for column in fitted_columns]
    if not any(field.modelled for field in fields):
        raise InvalidInputError(
            f"No column can be modelled: each is an identifier, is free text, "
            f"or has fewer than {MIN_POOL} values.",
            code="nothing_to_learn",
        )
    check_missing_codes(spec, fields, frame)
    people = _number_people(frame, columns, fields)
    discovery = DiscoveryTable(table, frame, fitted_columns, weighted_mask, people, spec)
    return discovery, personal, weights, people


def _erase_outliers(fields: list[Field], values: Array, rows: Array) -> list[str]:
    """Set the gross outliers in `values` to NaN, and describe those that only a class shows."""
    for column, field in enumerate(fields):
        values[mask_outliers(values[:, column], field.plausible_range), column] = np.nan
    notes = []
    for column in np.flatnonzero(find_class_scaled_columns(fields, values)).tolist():
        if (is_outlier := mask_class_outliers(fields, values, column)).any():
            notes.append(describe_outliers(fields[column].name, np.sort(rows[is_outlier])))
            values[is_outlier, column] = np.nan
    return notes


def _number_people(frame: pl.DataFrame, columns: list[Column], fields: list[Field]) -> Array:
    """(row_count,) a person index for each row. A column declared an `id` counts as a key too."""
    keyed = [
        column.conceal(identifier=True) if field.role == "id" else column
        for column, field in zip(columns, fields, strict=True)
    ]
    people = assign_person_indices(frame, keyed)
    return np.arange(frame.height) if people is None else people.to_numpy()


def _build_shared_parameters(
    schema: Schema, values: Array, weights: Array, rows: Array, people: Array, spec: ModelSpec
) -> SharedParameters:
    fields = schema.modelled
    nominal = find_nominal_columns(fields, values)
    is_numeric = ~nominal & np.array([field.type in ("number", "integer") for field in fields])
    layout = fit_layout(fields, values, nominal, select_transforms(values, is_numeric, nominal))
    domain = fit_domain(fields, layout, values, find_class_scaled_columns(fields, values))
    leaders: dict[str | int, int] = {}
    # Identifiers count as columns, but must not let one donor give everything else.
    fraction = spec.max_donor_share
    max_cells = min(int(fraction * len(schema.fields)), math.ceil(fraction * len(fields)))
    donors = build_struct(
        Donors,
        values=mask_invalid_values(domain, values),
        weight=weights / weights.mean(),
        row=rows,
        person=people,
        unit=np.arange(len(rows)),
        context=np.empty((len(rows), 0)),
        exact=np.flatnonzero([field.exact for field in fields]),
        group=[leaders.setdefault(f.donor_group or index, index) for index, f in enumerate(fields)],
        grouped=[bool(field.donor_group) for field in fields],
        max_cells=[max(1, max_cells)],
    )
    return SharedParameters(layout, domain, donors)
