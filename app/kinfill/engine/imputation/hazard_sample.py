"""Adds the cumulative hazards to a training sample."""

from dataclasses import replace

import numpy as np

from kinfill.engine.core.context import HISTORY_FEATURE_COUNT
from kinfill.engine.features.feature_layout import encode_features
from kinfill.engine.history.sample import append_context_columns
from kinfill.engine.imputation.hazards import compute_hazard_scores
from kinfill.engine.sampling.sample import TrainingSample
from kinfill.engine.schema.follow_up import fit_hazards
from kinfill.engine.schema.schema import Schema
from kinfill.spec import ModelSpec


def add_hazards(
    schema: Schema, sample: TrainingSample, spec: ModelSpec
) -> tuple[Schema, TrainingSample]:
    """Both are returned unchanged if the table has no follow-up time with an event."""
    layout, _, donors = sample.shared
    rows = np.unique(donors.person, return_index=True)[1]
    hazards = fit_hazards(schema.modelled, sample.values[rows], donors.weight[rows], spec)
    if not hazards:
        return schema, sample
    schema = Schema([f.model_copy(update={"hazard": hazards.get(f.name)}) for f in schema.fields])
    scores = compute_hazard_scores(schema, sample.values)
    context = sample.context
    if not context.shape[1]:
        context = np.zeros((len(scores), len(schema.modelled) * HISTORY_FEATURE_COUNT), np.float32)
    history_count = donors.context.shape[1]
    context = np.hstack([context[:, :history_count], scores, context[:, history_count:]])
    donors = donors._replace(context=np.hstack([donors.context, scores]))
    layout = append_context_columns(layout, scores)
    features, missing_mask = encode_features(layout, np.hstack([sample.values, donors.context]))
    return schema, replace(
        sample,
        shared=sample.shared._replace(layout=layout, donors=donors),
        context=context,
        features=features,
        missing_mask=missing_mask,
        derived_from=tuple(schema.hazard_curves),
    )
