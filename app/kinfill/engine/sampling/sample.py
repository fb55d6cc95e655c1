"""The rows that a method is fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kinfill.cores import ParallelMap
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import (
    HISTORY_FEATURE_COUNT,
    LOG_DEVIATION,
    NO_PARTNER,
    PARTNER_COUNT,
)
from kinfill.engine.features.domain import ValueDomain
from kinfill.engine.features.feature_layout import FeatureLayout, encode_features, transform_column
from kinfill.engine.sampling.donors import Donors
from kinfill.engine.sampling.folds import assign_folds
from kinfill.engine.sampling.partners import select_partners

Progress = Callable[[float], None]


class SharedParameters(NamedTuple):
    """What every method has in common."""

    layout: FeatureLayout
    domain: ValueDomain
    donors: Donors

    def check_consistency(self, column_count: int) -> None:
        """`column_count` is that of the targets. The layout also has the context columns."""
        self.layout.check_consistency(column_count + self.donors.context.shape[1])
        self.domain.check_consistency(column_count)
        self.donors.check_consistency(column_count)

    @property
    def target_count(self) -> int:
        return len(self.domain.low)

    def encode_donors(self) -> tuple[Array, Array]:
        """`encode_features` of the donors' values and context columns."""
        return encode_features(self.layout, np.hstack([self.donors.values, self.donors.context]))


@dataclass(frozen=True)
class TrainingSample:
    shared: SharedParameters
    values: Array  # (row_count, target_count)
    context: Array  # (row_count, width) float32, as for `Batch.context`
    features: Array  # (row_count, feature_count)
    missing_mask: Array  # (row_count, column_count)
    map: ParallelMap  # for the independent tasks of a fit
    derived_from: tuple[int, ...] = ()  # the target of which each last column is a function

    @property
    def layout(self) -> FeatureLayout:
        return self.shared.layout

    @cached_property
    def maskable(self) -> Array:
        """(row_count, column_count) bool: the cells to hide and predict, which are targets."""
        return ~self.missing_mask & (np.arange(len(self.layout.nominal)) < self.shared.target_count)

    @cached_property
    def has_series(self) -> Array:
        """(target_count,) bool: the columns that a sequence's other rows help to predict."""
        columns = range(self.shared.target_count)
        return np.array([self.get_history_features(c)[:, LOG_DEVIATION].any() for c in columns])

    @cached_property
    def partners(self) -> Array:
        """(target_count, PARTNER_COUNT) int32: each number's partners, and then NO_PARTNER."""
        partners = np.full((self.shared.target_count, PARTNER_COUNT), NO_PARTNER, np.int32)
        columns = np.flatnonzero(self.has_series & ~self.layout.nominal[: len(partners)])
        if len(columns) > 1:
            histories = np.stack([self.get_history_features(c) for c in columns.tolist()], axis=1)
            z, observed_mask = (
                self.features[:, self.layout.start[columns]],
                self.maskable[:, columns],
            )
            partners[columns] = np.append(columns, NO_PARTNER)[
                select_partners(z, observed_mask, histories)
            ]
        return partners

    def add_derived_cells(self, hidden_mask: Array) -> Array:
        """`hidden_mask`, changed in place to hide each column that would reveal a hidden target."""
        if self.derived_from:
            hidden_mask[:, -len(self.derived_from) :] = hidden_mask[:, list(self.derived_from)]
        return hidden_mask

    def get_history_features(self, column: int) -> Array:
        """(row_count, HISTORY_FEATURE_COUNT) float32, all zero if the column has no series."""
        if not self.context.shape[1]:
            return np.zeros((len(self.values), HISTORY_FEATURE_COUNT), np.float32)
        first = self.shared.donors.context.shape[1] + column * HISTORY_FEATURE_COUNT
        return self.context[:, first : first + HISTORY_FEATURE_COUNT]

    @property
    def weight(self) -> Array:
        return self.shared.donors.weight

    @property
    def fold(self) -> Array:
        return assign_folds(np.arange(len(self.values)))

    def target(self, column: int, rows: Array) -> Array:
        """(row_count, width): a column's levels one-hot, or its standardised value, unclipped."""
        layout = self.layout
        if layout.nominal[column]:
            return np.asarray(self.features[rows, layout.get_feature_slice(column)])
        transformed = transform_column(layout.transforms, column, self.values[rows, column])
        standardised = (transformed - layout.centre[column]) / layout.scale[column]
        return np.asarray(standardised[:, None])


def fit_columns[Fitted](
    sample: TrainingSample,
    fit: Callable[[int, np.random.Generator], Fitted],
    rng: np.random.Generator,
    progress: Progress,
) -> list[Fitted]:
    column_count, fitted = sample.shared.target_count, []
    for column in sample.map(fit, range(column_count), rng.spawn(column_count)):
        fitted.append(column)
        progress(len(fitted) / column_count)
    return fitted


def scale_progress(progress: Progress, start: float, stop: float) -> Progress:
    return lambda done: progress(start + (stop - start) * done)
