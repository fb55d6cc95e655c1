"""Fills with the stored models named on the command line, and trains each one's method anew.

`test_jit` runs it under `NUMBA_DISABLE_JIT=1`, and reads the results from standard output.
"""

import json
import sys
from pathlib import Path

from kinfill.engine.fitting import cross_fitting, forest_fit, gaussian_fit, network_fit
from kinfill.engine.methods import auto, neural, tree
from kinfill.engine.methods.base import Method
from kinfill.engine.model.artifact import load_model
from tests.engine.tables import build_clinic_frame, fit_model, hide_cells, impute_records

RECORDS = [{"age": 50}, {}, {"decades": 4.0, "stage": "I"}]


def train_small_model(method, row_count):
    frame = hide_cells(build_clinic_frame(row_count).select("age", "crp", "stage"))
    columns = {"decades": {"formula": "age / 10"}}
    return fit_model(frame.with_columns(decades=None), method=method, columns=columns)


def impute_in_both_modes(model):
    results = (
        result for mode in ("draw", "best") for result in impute_records(model, RECORDS, mode=mode)
    )
    return [result["record"] for result in results]


def reduce_budgets():
    """The interpreter is hundreds of times slower, so every loop is shortened."""
    gaussian_fit.RIDGES, gaussian_fit.MAX_STEPS = (0.1,), 5
    network_fit.BATCH, network_fit.STEPS_PER_ROUND, network_fit.VALIDATION_ROWS = 8, 1, 20
    network_fit.ROUNDS_PER_ROOT_ROW = 0
    neural.NETWORK_CONFIGS = [network_fit.NetworkConfig(4, 0.1)]
    auto.UNITS, auto.PASSES, cross_fitting.LINEAR_PASSES, forest_fit.TREES = 4, (2, 2), 2, 8
    Method.pool_level = tree.Tree.pool_level = 0.3  # the report then needs only two redraws


if __name__ == "__main__":
    reduce_budgets()
    for path in map(Path, sys.argv[1:]):
        stored = load_model(path.read_bytes())
        trained = train_small_model(stored.spec.method, 16)
        (explained,) = impute_records(trained, [{"age": 50, "crp": 2.0}], explain=True)
        print(json.dumps([impute_in_both_modes(stored), explained["imputed"]]))
