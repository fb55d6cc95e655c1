import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kinfill.engine.core import jit
from kinfill.engine.methods.registry import METHODS
from kinfill.engine.model.artifact import dump_model
from tests.engine.core.interpreted_run import impute_in_both_modes, train_small_model


def test_editing_an_imported_module_changes_a_kernels_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_SOURCE_ROOT", tmp_path)
    (tmp_path / "caller.py").write_text("from kinfill.callee import step\n")
    fingerprints = set()
    for step in (1, 2):
        (tmp_path / "callee.py").write_text(f"step = {step}\n")
        fingerprints.add(jit._compute_fingerprint("kinfill.caller"))
        jit._compute_fingerprint.cache_clear()
    assert len(fingerprints) == 2


def test_an_import_whose_source_is_missing_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_SOURCE_ROOT", tmp_path)
    (tmp_path / "orphan.py").write_text("from kinfill.moved import step\n")
    with pytest.raises(FileNotFoundError):
        jit._compute_fingerprint("kinfill.orphan")


def test_every_method_trains_and_fills_in_the_interpreter(tmp_path):
    models = {tmp_path / method: train_small_model(method, 40) for method in METHODS}
    for path, model in models.items():
        path.write_bytes(dump_model(model))
    process = subprocess.run(
        [sys.executable, "-m", train_small_model.__module__, *models],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
    for model, line in zip(models.values(), process.stdout.splitlines(), strict=True):
        records, imputed_names = json.loads(line)
        assert records == impute_in_both_modes(model)
        assert imputed_names == ["stage", "decades"]
