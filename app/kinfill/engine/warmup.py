"""Compiles the kernels, or loads them from the cache, so that no request or job waits for that."""

import numpy as np

from kinfill.engine.core.arrays import build_struct
from kinfill.engine.core.batch import NO_TRACE, new_batch
from kinfill.engine.core.handles import create_handle
from kinfill.engine.core.randomness import compute_content_keys, compute_draw_keys
from kinfill.engine.encoding.policy import count_repeats
from kinfill.engine.features.feature_layout import encode_features, restore_column
from kinfill.engine.fitting.cross_fitting import predict_out_of_fold
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.history.sequences import sort_sequences
from kinfill.engine.history.smoother import ForwardPass, compute_contexts, summarise_later_rows
from kinfill.engine.imputation.findings import scan_rows
from kinfill.engine.imputation.sequence_cells import (
    broadcast_values,
    copy_constants,
    find_incomplete_rows,
)
from kinfill.engine.methods.neural import Pattern, match_block
from kinfill.engine.methods.sequential.parameters import SequentialParameters, SequentialSettings
from kinfill.engine.methods.sequential.record import fill_sequentially
from kinfill.engine.methods.tree import Trees, climb_forest
from kinfill.engine.predictors.forest import Forest
from kinfill.engine.predictors.gaussian import Gaussian
from kinfill.engine.predictors.network import Network
from kinfill.engine.rules.enforcement import begin_fill, finish_fill
from kinfill.engine.rules.solver import Rules, evaluate_part
from kinfill.engine.sampling.own_rows import find_own_people
from kinfill.engine.sampling.own_subjects import share_exclusions
from kinfill.engine.sampling.sample import SharedParameters
from kinfill.spec import ColumnRule, ModelSpec

# Array types are fixed, so a call on no records compiles the kernel that serves every model.
_SHARED = build_struct(SharedParameters)
_VALUES, _MASK = np.empty((0, 0)), np.empty((0, 0), bool)
_ROWS, _BLOCK = np.empty(0, np.int64), np.empty(0, np.int32)
_BATCH = new_batch(_VALUES, _MASK, np.empty(0, np.uint64), _BLOCK)


def _warm_sequential_methods() -> None:
    settings = SequentialSettings(1, 0.0, 0.0, np.empty(0), np.empty(0), False)
    handle = create_handle((build_struct(SequentialParameters), _SHARED, settings))
    fill_sequentially(handle, _BATCH, NO_TRACE)
    build_struct(Forest, node=np.empty((0, 4))).check_consistency(0, 0, 0)


def _warm_neural_method() -> None:
    gaussian, network, pattern = (
        build_struct(Gaussian),
        build_struct(Network),
        build_struct(Pattern),
    )
    match_block(gaussian, network, _SHARED, pattern, 1, 0.0, _BLOCK, _ROWS, _BATCH, NO_TRACE)
    predict_out_of_fold(_SHARED.layout, [gaussian], network, _ROWS, _VALUES, _MASK, _MASK)


def _warm_tree_method() -> None:
    climb_forest(build_struct(Trees), _SHARED, 1, 1, _BLOCK, _ROWS, _BATCH, NO_TRACE)


def _warm_sequences() -> None:
    history, sequences = (
        build_struct(HistoryModel),
        sort_sequences(np.empty((0, 2)), _ROWS, False)[1],
    )
    later = summarise_later_rows(history, _SHARED.layout, sequences, _VALUES, _ROWS, False)
    find_incomplete_rows(_MASK, _ROWS, history.constant)
    copy_constants(_BATCH, _ROWS, history.constant, broadcast_values(_VALUES, _ROWS, False))
    share_exclusions(_BATCH.excluded, _BATCH.excluded, _ROWS, _ROWS, 1, False)
    forward = ForwardPass(1, _ROWS, later)
    compute_contexts(history, _SHARED.layout, sequences, _VALUES, forward, _ROWS, later)


def _warm_rules() -> None:
    rules = build_struct(Rules)
    begin_fill(rules, _BATCH)
    finish_fill(rules, _BATCH, _BATCH.values, _BATCH.donor)
    evaluate_part(rules, 0, _VALUES)


def _warm_encoding() -> None:
    encode_features(_SHARED.layout, _VALUES)
    restore_column(_SHARED.layout, 0, np.empty(0))
    content = compute_content_keys(_VALUES, _BATCH.key)
    compute_draw_keys(content, count_repeats(content), 0, 1, False)
    find_own_people(_VALUES, _BLOCK, _BATCH.donor, _VALUES)
    states, donor = _MASK.view(np.int8), _BATCH.donor
    scan_rows(_VALUES, states, _VALUES, donor, _ROWS, _VALUES, _BLOCK, _BLOCK, _ROWS > 0, False, 1)


# Processes share these out, so the slowest to compile come first.
SERVING_STEPS = (
    _warm_sequential_methods,
    _warm_neural_method,
    _warm_sequences,
    _warm_rules,
    _warm_tree_method,
    _warm_encoding,
)


def warm_up_training() -> None:
    """Trains on a small synthetic table, which also loads the libraries that training uses."""
    import polars as pl

    from kinfill.engine.training import train_model
    from kinfill.table import Column, Table

    for warm_step in SERVING_STEPS:
        warm_step()
    x = np.random.default_rng(0).normal(size=(3, 40))
    frame = pl.DataFrame({"a": x[0], "b": np.where(x[2] > 1, np.nan, x[0] + x[1]), "c": x[2] > 0})
    columns = (
        Column(name=name, type="boolean" if name == "c" else "number", missing=0) for name in "abc"
    )
    train_model(
        Table(frame, tuple(columns)), ModelSpec(columns={"b": ColumnRule(applies_if="a < 9")})
    )
