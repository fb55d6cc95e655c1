"""Fills observed cells as the service would, with predictors and donors from other folds."""

from typing import Any, NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import INTERPOLATED, NEXT_PROXIMITY, PREVIOUS_PROXIMITY, SMOOTHED
from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.policy import MISSING, Encoded, build_encoded
from kinfill.engine.features.feature_layout import restore_column
from kinfill.engine.imputation.partitioning import partition_rows
from kinfill.engine.imputation.predictive import Predictions, predict_cells
from kinfill.engine.matching.intervals import Pools
from kinfill.engine.methods.base import Fit
from kinfill.engine.model.model import Model
from kinfill.engine.sampling.folds import FOLDS
from kinfill.engine.sampling.sample import TrainingSample
from kinfill.engine.schema.schema import Schema

CELL_BUDGET = 900  # over the root of the column count: 200 cells each of 20, and 100 each of 80
CHUNK_CELLS = 2_000_000


class Holdout(NamedTuple):
    column: Array  # (cell_count,) int
    truth: Array  # (cell_count,) float64; NaN for a cell that is missing in the table
    predictions: Predictions
    interpolated: (
        Array  # (cell_count,) float64; NaN unless the column is a number measured over time
    )


def run_holdout(model: Model, table: Encoded, sample: TrainingSample, fit: Fit[Any]) -> Holdout:
    """Hides one cell at a time, beside its row's missing values. `table` has the sample's rows."""
    rows, columns = _choose_cells(model.schema, table, sample)
    # A declared shift is meant to move fills away from the observed values, so it is not scored.
    schema = Schema(
        [field.model_copy(update={"delta": 0.0, "delta_if": None}) for field in model.schema.fields]
    )
    _, domain, donors = sample.shared
    domain = domain._replace(delta=np.zeros_like(domain.delta))

    def predict_fold(fold: int) -> list[tuple[Array, Predictions]]:
        other_donors = donors._replace(weight=donors.weight * (sample.fold != fold))
        shared = sample.shared._replace(domain=domain, donors=other_donors)
        fold_model = model.replace_method(
            type(model.method)(fit.fold_fits(fold), shared, model.spec)
        )
        fold_model.schema, fold_model.shifts = schema, []
        own = np.flatnonzero(sample.fold[rows] == fold)
        parts = []
        for chunk in partition_rows(
            len(own), CHUNK_CELLS, _count_redraws(model) * len(schema.read)
        ):
            cells = own[chunk]
            values, context = table.values[rows[cells]], sample.context[rows[cells]]
            parts.append((cells, _predict_hidden(fold_model, values, context, columns[cells])))
        return parts

    parts = [chunk for chunks in sample.map(predict_fold, range(FOLDS)) for chunk in chunks]
    cells, predictions = zip(*parts, strict=True)
    estimates, *pools = zip(*predictions, strict=True)
    joined = (Pools(*map(np.concatenate, zip(*chunks, strict=True))) for chunks in pools)
    order = np.concatenate(cells)
    truth = table.values[rows[order], columns[order]]
    return Holdout(
        columns[order],
        truth,
        Predictions(np.concatenate(estimates), *joined),
        _interpolate_cells(sample, rows[order], columns[order]),
    )


def _interpolate_cells(sample: TrainingSample, rows: Array, columns: Array) -> Array:
    """Linear in time on the column's own scale; the mean where the subject has no other value."""
    interpolated = np.full(len(rows), np.nan)
    for column in np.flatnonzero(sample.has_series).tolist():
        features, is_own = sample.get_history_features(column), columns == column
        has_neighbour = features[:, PREVIOUS_PROXIMITY] + features[:, NEXT_PROXIMITY] > 0
        if has_neighbour.any() and not sample.layout.nominal[column]:
            z = (features[:, SMOOTHED] + features[:, INTERPOLATED]).astype(float)
            values = restore_column(sample.layout, column, z)
            values[~has_neighbour] = np.nanmean(sample.values[:, column])
            interpolated[is_own] = values[rows[is_own]]
    return interpolated


def _count_redraws(model: Model) -> int:
    """The fewest draws whose range is an interval: 19 for 90%."""
    return round(2 / (1 - model.method.pool_level)) - 1


def _choose_cells(schema: Schema, table: Encoded, sample: TrainingSample) -> Array:
    """(2, cell_count) rows and columns. No seed changes them, so versions are scored alike."""
    rng, cells = np.random.default_rng(0), []
    count = int(np.clip(CELL_BUDGET / np.sqrt(len(schema.modelled)), 40, 400))
    for index, field in enumerate(schema.modelled):
        if field.role == "impute":
            # The sample lacks the outliers, and has the values that formulas gave.
            is_observed = table.values[:, index] == sample.values[:, index]
            is_missing = table.states[:, index] == MISSING
            for mask, size in ((is_observed, count), (is_missing, count // 2)):
                cells += [(row, index) for row in rng.permutation(np.flatnonzero(mask))[:size]]
    return np.array(cells, int).reshape(-1, 2).T


def _predict_hidden(model: Model, values: Array, context: Array, columns: Array) -> Predictions:
    schema = model.schema
    cell_mask = np.arange(values.shape[1]) == columns[:, None]
    values[cell_mask] = np.nan
    encoded = build_encoded(schema, values, np.zeros(len(values), np.uint64))
    # A row's other missing values affect a point estimate only through rules.
    encoded.impute_mask[:] &= schema.components == schema.components[columns, None]
    return predict_cells(
        model, encoded._replace(context=context), cell_mask, FillOptions(0), _count_redraws(model)
    )
