"""Fills encoded records with a model's method and rules. Every interface comes through here."""

from functools import partial

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.batch import (
    NO_TRACE,
    Batch,
    Trace,
    new_batch,
)
from kinfill.engine.core.options import FillOptions
from kinfill.engine.core.randomness import compute_draw_keys
from kinfill.engine.encoding.policy import Encoded
from kinfill.engine.imputation.groups.cluster_draws import (
    copy_cluster_constants,
    shift_unmeasured_clusters,
)
from kinfill.engine.imputation.groups.joint_draws import fill_sequences
from kinfill.engine.imputation.hazards import write_hazards
from kinfill.engine.imputation.restricting import fill_restricted
from kinfill.engine.imputation.rule_loop import Filled, fill_by_rules
from kinfill.engine.imputation.shifting import shift_values
from kinfill.engine.model.model import Model


def get_max_cells(model: Model, options: FillOptions) -> int:
    """The most cells that one donor may give to one record."""
    if options.restricted:
        return model.disclosure.max_cells
    return int(model.method.shared.donors.max_cells[0])


def fill_encoded(
    model: Model, encoded: Encoded, options: FillOptions, trace: Trace = NO_TRACE
) -> Filled:
    filled = _fill_unshifted(model, encoded, options, trace)
    if model.shifts:
        shift_values(model, encoded, options, filled, partial(_fill_unshifted, model))
    return filled


def _fill_unshifted(
    model: Model, encoded: Encoded, options: FillOptions, trace: Trace = NO_TRACE
) -> Filled:
    draws = options.draws
    key, draw = compute_draw_keys(
        encoded.content, encoded.occurrences, options.seed, draws, options.mode == "best"
    )
    excluded = None
    if options.restricted:
        excluded = model.disclosure.find_excluded_people(encoded.values).repeat(draws, 0)
    values, impute_mask = encoded.values.repeat(draws, 0), encoded.impute_mask.repeat(draws, 0)
    context = None if encoded.context is None else encoded.context.repeat(draws, 0)
    max_cells = get_max_cells(model, options)
    batch = new_batch(values, impute_mask, key, draw, excluded, max_cells, context)
    if encoded.positions is None and not model.restrictions:
        return _fill_batch(model, options, batch, trace)

    def fill_rows(rows: Batch, hidden_mask: Array | None = None) -> Filled:
        fill_batch = partial(_fill_batch, model, options)
        if encoded.positions is None:
            return fill_batch(rows, trace)
        return fill_sequences(model, encoded, rows, trace, fill_batch, hidden_mask)

    if has_clusters := encoded.positions is not None and len(model.history.clusters.column):
        copy_cluster_constants(model.history.clusters, batch, options.seed)
    if model.restrictions:
        filled = fill_restricted(model.restrictions, batch, fill_rows)
    else:
        filled = fill_rows(batch)
    if has_clusters:
        shift_mask = encoded.impute_mask.repeat(draws, 0)
        shift_unmeasured_clusters(model, filled.values, shift_mask, draw, options.seed)
    return filled


def _fill_batch(model: Model, options: FillOptions, batch: Batch, trace: Trace) -> Filled:
    if model.schema.hazard_curves:
        batch = write_hazards(model, batch)
    return fill_by_rules(model.schema, model.method, batch, trace, options.may_build)
