"""The key under which each member is stored, so that renaming a member changes no model file.

A key never changes. A new member needs a new format, and an upgrade that supplies it.
"""

from typing import Any

from kinfill.engine.columns.fields import Field
from kinfill.engine.features.domain import ValueDomain
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.features.power_transform import PowerTransforms
from kinfill.engine.history.clusters import ClusterModel
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.matching.ball_tree import BallTreeIndex
from kinfill.engine.matching.residual_transfer import ResidualTransfer
from kinfill.engine.methods.neural import Parameters
from kinfill.engine.methods.sequential.parameters import SequentialParameters
from kinfill.engine.methods.tree import Trees
from kinfill.engine.predictors.forest import Forest
from kinfill.engine.predictors.gaussian import Gaussian
from kinfill.engine.predictors.heads import Heads
from kinfill.engine.predictors.network import Network
from kinfill.engine.sampling.donors import Donors
from kinfill.engine.sampling.sample import SharedParameters

ARRAY_KEYS: dict[type, dict[str, str]] = {
    PowerTransforms: {"power": "power", "origin": "origin", "direction": "direction"},
    FeatureLayout: {
        "transforms": "transforms",
        "plausible_range": "plausible_range",
        "start": "start",
        "nominal": "nominal",
        "centre": "centre",
        "scale": "scale",
        "knots": "knots",
        "scores": "scores",
        "level": "level",
    },
    ValueDomain: {
        "has_spike": "has_spike",
        "is_class_scaled": "is_class_scaled",
        "low": "low",
        "high": "high",
        "floor": "floor",
        "ceiling": "ceiling",
        "steps_per_unit": "steps",
        "delta": "delta",
        "grid_start": "grid_start",
        "grid": "grid",
    },
    ClusterModel: {
        "column": "column",
        "constant": "constant",
        "values": "values",
        "deviation": "deviation",
    },
    HistoryModel: {
        "clusters": "clusters",
        "column": "column",
        "feature": "feature",
        "parameters": "parameters",
        "time": "time",
        "knots": "knots",
        "curve": "curve",
        "constant": "constant",
    },
    Donors: {
        "unit": "unit",
        "context": "context",
        "values": "values",
        "weight": "weight",
        "row": "row",
        "person": "person",
        "exact": "exact",
        "group": "group",
        "grouped": "grouped",
        "max_cells": "max_cells",
    },
    SharedParameters: {
        "layout": "layout",
        "domain": "legal",
        "donors": "donors",
    },
    Gaussian: {
        "mean": "mean",
        "precision": "precision",
    },
    Network: {
        "first": "first",
        "second": "second",
        "last": "last",
    },
    Forest: {
        "root": "root",
        "node": "node",
    },
    Heads: {
        "calibration": "calibration",
        "excess_variance": "excess_variance",
        "term": "term",
        "coefficient": "coefficient",
        "blend": "blend",
        "scale": "spread",
        "log_scale_range": "spread_range",
        "typical_deviation": "usual_deviation",
    },
    BallTreeIndex: {
        "first_node": "first_node",
        "span": "span",
        "centre": "centre",
        "radius": "radius",
        "point": "point",
        "donor": "donor",
        "fitted": "fitted",
        "residual": "residual",
    },
    ResidualTransfer: {
        "scale": "spread",
        "cumulative_probability": "likelier",
        "extra_features": "near",
        "extra_weights": "near_weight",
    },
    SequentialParameters: {
        "gaussian": "gaussian",
        "network": "network",
        "forest": "forest",
        "heads": "heads",
        "ball_trees": "lookup",
        "transfer": "carry",
        "leaf_fraction": "leaf_share",
        "partners": "partners",
        "order": "order",
    },
    Parameters: {
        "gaussian": "gaussian",
        "network": "network",
        "fold_mean": "fold_mean",
        "fold_precision": "fold_precision",
    },
    Trees: {
        "gaussian": "gaussian",
        "root": "root",
        "link": "link",
        "feature_index": "slot",
        "threshold": "threshold",
        "cost": "cost",
        "span": "span",
        "order": "order",
        "position": "place",
    },
}
FIELD_KEYS = {
    "plausible_range": "plausible_range",
    "name": "name",
    "type": "type",
    "role": "role",
    "levels": "levels",
    "has_declared_order": "has_declared_order",
    "missing": "missing",
    "formula": "formula",
    "applies_if": "applies_if",
    "exact": "exact",
    "together": "together",
    "delta_if": "delta_if",
    "delta": "delta",
    "min": "min",
    "max": "max",
    "orders": "orders",
    "one_hot": "one_hot",
    "one_hot_fraction": "one_hot_fraction",
    "has_discovered_condition": "has_discovered_condition",
    "hazard": "hazard",
    "answers": "answers",
    "decimal": "decimal",
    "date_order": "date_order",
    "modelled": "modelled",
    "never_negative": "never_negative",
    "steps_per_unit": "steps",
    "observed_range": "seen",
    "implies_condition": "implies_gate",
}
_FIELD_MEMBERS = {key: member for member, key in FIELD_KEYS.items()}


def encode_field(field: Field) -> dict[str, Any]:
    return {FIELD_KEYS[member]: value for member, value in field.model_dump().items()}


def decode_field(stored: dict[str, Any]) -> Field:
    return Field.model_validate({_FIELD_MEMBERS[key]: value for key, value in stored.items()})
