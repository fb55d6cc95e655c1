"""Gives each row of a training sample the context of its subject or cluster."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.series import read_series
from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.encoding.positions import read_frame_positions
from kinfill.engine.features.feature_layout import FeatureLayout, encode_features, fit_layout
from kinfill.engine.features.power_transform import RAW_POWER, PowerTransforms
from kinfill.engine.history.clusters import fit_clusters
from kinfill.engine.history.estimation import fit_history
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.history.sequences import sort_sequences
from kinfill.engine.history.training_views import (
    choose_views,
    compute_view_contexts,
    drop_selected_rows,
    interleave_folds,
)
from kinfill.engine.sampling.donors import Donors
from kinfill.engine.sampling.sample import TrainingSample
from kinfill.engine.schema.schema import Schema
from kinfill.spec import ModelSpec


class SampleWithHistory(NamedTuple):
    sample: TrainingSample
    history: HistoryModel


def add_history(
    sample: TrainingSample,
    schema: Schema,
    frame: pl.DataFrame,
    spec: ModelSpec,
    rng: np.random.Generator,
) -> SampleWithHistory:
    """`frame` is the whole table: a sampled row's context comes from all of its sequence's rows."""
    (layout, domain, donors), is_causal = sample.shared, spec.direction == "past"
    positions = read_frame_positions(schema, frame)
    order, sequences = sort_sequences(positions, rng.random(frame.height), is_causal)
    values = np.empty((frame.height, len(schema.modelled)))
    for column, field in enumerate(schema.modelled):
        values[:, column] = read_series(schema.codecs[column], frame.get_column(field.name)).values[
            order
        ]
    is_calendar = schema.time_field is not None and schema.time_field.type == "date"
    history = fit_history(layout, values, sequences, is_calendar, sample.map)
    for column, field in enumerate(schema.modelled):
        if field.role == "cluster":
            history = history._replace(clusters=fit_clusters(layout, values, column))

    rows = np.argsort(order)[donors.row]
    varying = np.setdiff1d(np.arange(values.shape[1]), history.constant)
    last_rows = np.zeros(sequences.number[-1] + 1, np.int64)
    informative = np.flatnonzero(~np.isnan(values[:, varying]).all(axis=1))
    last_rows[sequences.number[informative]] = informative
    views = choose_views(sequences, rows, is_causal, rng)
    views = drop_selected_rows(views, rows >= last_rows[sequences.number[rows]])
    views = interleave_folds(views, rng)

    provisional = append_context_columns(layout, np.zeros((1, history.context_count)))
    context = compute_view_contexts(
        history, provisional, sequences, values, rows[views.row], views.kind
    )
    context_columns = context[:, : history.context_count]
    layout = append_context_columns(layout, context_columns)
    by_donor = {
        name: getattr(donors, name)[views.row] for name in ("values", "weight", "row", "person")
    }
    donors = build_struct(
        Donors, **donors._asdict() | by_donor | {"unit": views.unit, "context": context_columns}
    )
    values = sample.values[views.row]
    features, missing_mask = encode_features(layout, np.hstack([values, context_columns]))
    shared = sample.shared._replace(layout=layout, domain=domain, donors=donors)
    return SampleWithHistory(
        TrainingSample(shared, values, context, features, missing_mask, sample.map), history
    )


def append_context_columns(layout: FeatureLayout, context: Array) -> FeatureLayout:
    """They are already in the units of their series' features, and are not standardised again."""
    count = context.shape[1]
    if not count:
        return layout
    transforms = build_struct(
        PowerTransforms,
        power=np.full(count, RAW_POWER),
        origin=np.zeros(count),
        direction=np.ones(count),
    )
    fields = [Field(name="context", type="number", role="predictor")] * count
    padded = np.vstack([context, np.zeros(count)])  # so that no column is empty
    added = fit_layout(fields, padded, np.zeros(count, bool), transforms)
    knots = added.centre[:, None] + added.scale[:, None] * added.knots
    added = added._replace(
        start=added.start[1:] + len(layout.level),
        centre=np.zeros(count),
        scale=np.ones(count),
        knots=knots,
    )
    return _concatenate_structs(layout, added)


def _concatenate_structs[Struct](first: Struct, second: Any) -> Struct:
    members = {}
    for name, added in second._asdict().items():
        existing = getattr(first, name)
        is_struct = isinstance(added, tuple)
        members[name] = (
            _concatenate_structs(existing, added)
            if is_struct
            else np.concatenate([existing, added])
        )
    return build_struct(type(first), **members)
