"""The base of the methods that fill column by column, and their donor indexes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.core.batch import Batch, Trace
from kinfill.engine.core.handles import create_handle
from kinfill.engine.features.domain import mask_spikes
from kinfill.engine.fitting.cross_fitting import OutOfFoldPredictions
from kinfill.engine.fitting.glm import select_top_features
from kinfill.engine.matching.ball_tree import Entries, build_index
from kinfill.engine.matching.neighbourhood import compute_critical_value
from kinfill.engine.matching.residual_transfer import (
    PARAMETRIC_POOL_SIZE,
    ResidualTransfer,
    describe_donors,
)
from kinfill.engine.methods.base import Method
from kinfill.engine.methods.sequential.parameters import SequentialParameters, SequentialSettings
from kinfill.engine.methods.sequential.record import fill_sequentially
from kinfill.engine.sampling.sample import SharedParameters, TrainingSample
from kinfill.spec import ModelSpec

MAX_ENTRIES = 6000
LOCAL_AXES = 6


class SequentialMethod(Method[SequentialParameters]):
    parameter_type = SequentialParameters
    noise_factor = 0.0

    def __init__(
        self, parameters: SequentialParameters, shared: SharedParameters, spec: ModelSpec
    ) -> None:
        super().__init__(parameters, shared, spec)
        weights = parameters.network.weight_count or parameters.heads.term.shape[1]
        critical = compute_critical_value(spec, 1, weights)
        typical, has_groups = _compute_mean_features(shared), bool(shared.donors.grouped.any())
        donors = shared.donors
        weights_present = np.maximum(donors.weight @ ~np.isnan(donors.values), 1e-9)
        means = donors.weight @ np.nan_to_num(donors.values) / weights_present
        settings = SequentialSettings(
            spec.k_max, critical, self.noise_factor, typical, means, has_groups
        )
        self._handle = create_handle((parameters, shared, settings))

    def fill(self, batch: Batch, trace: Trace, may_build: bool = True) -> None:
        fill_sequentially(self._handle, batch, trace)

    @property
    def pool_capacity(self) -> int:
        return max(
            self.spec.k_max + int(self.parameters.forest.root.shape[1]), PARAMETRIC_POOL_SIZE
        )


class ColumnDonors(NamedTuple):
    entries: Entries
    scale: Array
    cumulative_probability: Array


class IndexBuilder:
    """Indexes each column's donors by their out-of-fold predictions."""

    def __init__(self, sample: TrainingSample, spec: ModelSpec, relevance: Array) -> None:
        self.sample = sample
        self.axes = _build_extra_axes(sample, spec.locality, relevance)

    def index_donors(
        self,
        column: int,
        cells: OutOfFoldPredictions,
        prediction: Array,
        log_scale: Array,
        rng: np.random.Generator,
    ) -> ColumnDonors:
        donors = self.sample.shared.donors
        round_count = int(cells.round.max()) + 1
        row_count = len(cells.row) // round_count
        # A donor appears once, as it was predicted in a random round.
        chosen = np.arange(row_count) + row_count * rng.integers(round_count, size=row_count)
        chosen = chosen[~np.isnan(donors.values[cells.row[chosen], column])]
        chosen = chosen if len(donors.exact) else chosen[:MAX_ENTRIES]
        nominal = bool(self.sample.layout.nominal[column])
        points, residual, scale, cumulative_probability = describe_donors(
            self.axes,
            column,
            nominal,
            prediction[chosen],
            cells.target[chosen],
            log_scale[chosen],
            cells.features[chosen],
            rng.random(len(chosen)),
        )
        if not nominal:
            scale[mask_spikes(cells.target[chosen, 0])] *= -1
        entries = Entries(points, cells.row[chosen], points[:, :1], residual[:, None])
        return ColumnDonors(entries, scale, cumulative_probability)

    def build_parameters(
        self, columns: Sequence[ColumnDonors], **parts: object
    ) -> SequentialParameters:
        trees, scale, cumulative_probability = zip(*columns, strict=True)
        index, order = build_index(list(trees))
        transfer = self.axes._replace(
            scale=np.concatenate(scale)[order].astype(np.float32),
            cumulative_probability=np.concatenate(cumulative_probability)[order].astype(np.float32),
        )
        donors, missing_fractions = (
            self.sample.shared.donors,
            self.sample.missing_mask[:, : self.sample.shared.target_count].mean(axis=0),
        )
        is_exact = np.isin(np.arange(len(missing_fractions)), donors.exact)
        # Classes first, as they decide the others' donors. Then the best observed; groups adjacent.
        drawing = np.lexsort((donors.group, missing_fractions[donors.group], ~is_exact))
        return build_struct(
            SequentialParameters,
            ball_trees=index,
            transfer=transfer,
            order=drawing,
            partners=self.sample.partners,
            **parts,
        )


def _compute_mean_features(shared: SharedParameters) -> Array:
    features, missing_mask = shared.encode_donors()
    weight = shared.donors.weight
    return np.asarray(
        weight @ features / np.maximum(weight @ ~missing_mask, 1e-9)[shared.layout.feature_columns]
    )


def _build_extra_axes(
    sample: TrainingSample, locality: float, relevance: Array
) -> ResidualTransfer:
    """A column also matches on the rest of its group and, by λ, on its strongest predictors."""
    layout, target_count = sample.layout, sample.shared.target_count
    group = np.append(sample.shared.donors.group, np.full(len(layout.nominal) - target_count, -1))
    local_weight = math.sqrt(locality / max(1 - locality, 1e-4))
    axes = []
    for column, strength in enumerate(relevance[:target_count]):
        partners = select_top_features(
            strength * (group[layout.feature_columns] == group[column]), LOCAL_AXES
        )
        local = select_top_features(strength, LOCAL_AXES if locality else 0)
        axes.append(
            [(feature_index, 1.0) for feature_index in partners]
            + [(feature_index, local_weight) for feature_index in local]
        )
    table = np.zeros((len(axes), max(map(len, axes)), 2))
    for column, pairs in enumerate(axes):
        table[column, : len(pairs)] = np.reshape(pairs, (-1, 2))
    return build_struct(
        ResidualTransfer, extra_features=table[:, :, 0], extra_weights=table[:, :, 1]
    )
