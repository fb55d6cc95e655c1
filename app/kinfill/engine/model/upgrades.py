"""Converts a stored model from each format to the next, as arrays and JSON."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from kinfill.engine.columns.outliers import find_plausible_range
from kinfill.engine.core.arrays import Array
from kinfill.engine.model.stored_keys import decode_field
from kinfill.engine.rules.expressions import list_inputs
from kinfill.engine.rules.programs import parse_rules
from kinfill.engine.schema.roles import list_declared_roles
from kinfill.identity.detection import mark_personal_columns
from kinfill.identity.hierarchy import is_birth_date
from kinfill.identity.people import assign_person_indices
from kinfill.spec import ModelSpec
from kinfill.table import Column

Arrays = dict[str, Array]
Description = dict[str, Any]


def _upgrade_format_1(arrays: Arrays, description: Description) -> None:
    _add_raw_scales(arrays)
    _add_empty_history(arrays)
    _remove_binary_deltas(arrays, description)
    _conceal_identities(arrays, description)
    _add_plausible_ranges(arrays, description)


def _remove_binary_deltas(arrays: Arrays, description: Description) -> None:
    """Format 1 adds `delta` to a 0/1 column's draws. Format 2 shifts their log-odds afterwards."""
    fields = [decode_field(field) for field in description["fields"] if field["modelled"]]
    is_added = [bool(field.draw_delta) for field in fields]
    arrays["basis.legal.delta"] = arrays["basis.legal.delta"] * is_added


def _add_raw_scales(arrays: Arrays) -> None:
    """Format 1 models every number on its original scale, and knows no outliers."""
    column_count = len(arrays["basis.layout.centre"])
    defaults: dict[str, Any] = {
        "basis.layout.transforms.power": 1.0,
        "basis.layout.transforms.origin": 0.0,
        "basis.layout.transforms.direction": 1.0,
        "basis.layout.plausible_range": [-np.inf, np.inf],
        "basis.legal.has_spike": False,
        "basis.legal.is_class_scaled": False,
        "method.heads.excess_variance": 0.0,
        "method.heads.calibration": [0.0, 0.0, 1.0, 0.0, 0.0],
    }
    arrays |= {key: np.array([value] * column_count) for key, value in defaults.items()}


def _add_plausible_ranges(arrays: Arrays, description: Description) -> None:
    """From the donors, so that an impossible value in a request does not predict."""
    modelled = [field for field in description["fields"] if field["modelled"]]
    for field, values in zip(modelled, arrays["basis.donors.values"].T, strict=True):
        # A declared bound keeps the values beyond it out of the donors.
        is_complete = field["min"] is None and field["max"] is None
        if field["type"] in ("number", "integer") and is_complete:
            field["plausible_range"] = find_plausible_range(values[~np.isnan(values)], True)


def _add_empty_history(arrays: Arrays) -> None:
    """Format 1 treats rows as independent."""
    donor_count = len(arrays["basis.donors.row"])
    arrays["basis.donors.unit"] = np.arange(donor_count, dtype=np.int32)
    arrays["basis.donors.context"] = np.empty((donor_count, 0), np.float32)
    empty_arrays: Arrays = {
        "column feature constant clusters.column clusters.constant": np.empty(0, np.int32),
        "time knots": np.empty(0),
        "parameters curve clusters.values clusters.deviation": np.empty((0, 0)),
    }
    for keys, empty in empty_arrays.items():
        arrays |= {f"history.{key}": empty for key in keys.split()}
    if (scale := arrays.get("method.heads.spread")) is not None:
        arrays["method.heads.spread"] = np.pad(scale, ((0, 0), (0, 0), (0, 1)))
        arrays["method.partners"] = np.empty((scale.shape[1], 0), np.int32)


def _conceal_identities(arrays: Arrays, description: Description) -> None:
    """Format 2 numbers the donors' people, and holds no column that identifies them.

    The predictors' shapes depend on such a column, so it stays modelled but is always missing.
    """
    spec = ModelSpec.model_validate(description["spec"])
    modelled = [field for field in description["fields"] if field["modelled"]]
    values = arrays["basis.donors.values"]
    decoded = [_decode_column(field, values[:, index]) for index, field in enumerate(modelled)]
    frame = pl.DataFrame([cells for cells, _ in decoded])
    columns, personal = mark_personal_columns(frame, [column for _, column in decoded])
    people = assign_person_indices(frame, columns)
    arrays["basis.donors.person"] = (
        np.arange(len(values), dtype=np.int32) if people is None else people.to_numpy()
    )
    programs = parse_rules([decode_field(field) for field in description["fields"]])
    inputs = {
        program.name: list_inputs(program.formula + program.condition) for program in programs
    }
    # As in training, a column that the user's rules declare or read is modelled.
    declared = {name for name, rule in spec.columns.items() if rule.is_declared}
    declared.update(name for ruled in spec.columns for name in inputs.get(ruled, ()))
    concealed, declared_roles = personal.keys() - declared, list_declared_roles(spec)
    for index, (field, column) in enumerate(zip(modelled, columns, strict=True)):
        if not concealed.isdisjoint([field["name"], *inputs.get(field["name"], ())]):
            field["formula"] = None
        if (
            is_birth_date(column)
            and field["role"] == "impute"
            and field["name"] not in declared_roles
        ):
            field.update(role="predictor", formula=None)
        if field["name"] in concealed:
            role = "id" if column.identifier else field["role"]
            field.update(type=column.type, role=role, levels=None, seen=None, together=None)
            _erase_column(arrays, index)
    report = description["report"]
    report["columns"] = [column for column in report["columns"] if column["name"] not in concealed]
    report["warnings"] += [
        f"Column '{name}' holds {personal[name]}, so it is no longer used or filled."
        for name in sorted(concealed)
    ]


def _decode_column(field: Description, values: Array) -> tuple[pl.Series, Column]:
    name, levels, cells = field["name"], field["levels"], pl.Series(values, nan_to_null=True)
    maximum = None
    if levels:
        cells = pl.Series([str(level) for level in levels]).gather(cells.cast(pl.UInt32))
    elif field["type"] == "integer":
        cells, maximum = cells.cast(pl.Int64, strict=False), int(field["seen"][1])
    column = Column(name=name, type=field["type"], missing=0, levels=levels, max=maximum)
    return cells.alias(name), column


def _erase_column(arrays: Arrays, index: int) -> None:
    first, stop = arrays["basis.legal.grid_start"][index : index + 2]
    erasures: list[tuple[str, Any, float]] = [
        ("basis.donors.values", np.s_[:, index], np.nan),
        ("basis.layout.centre", index, 0.0),
        ("basis.layout.scale", index, 1.0),
        ("basis.legal.floor", index, 0.0),
        ("basis.legal.ceiling", index, 0.0),
        ("basis.legal.grid", np.s_[first:stop], 0.0),
    ]
    for key, selection, value in erasures:
        arrays[key] = arrays[key].copy()
        arrays[key][selection] = value


UPGRADES: dict[int, Callable[[Arrays, Description], None]] = {1: _upgrade_format_1}
"""By format number, the function that converts it, in place, to the next."""
