"""A model as bytes: a mark, a SHA-256 digest, and safetensors arrays of which one is JSON."""

import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy
from polars.exceptions import PolarsError
from pydantic import BaseModel
from safetensors import SafetensorError

from kinfill.engine.core.arrays import Array, flatten_struct, require_consistent, restore_struct
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.methods.registry import METHODS
from kinfill.engine.model.model import Model
from kinfill.engine.model.stored_keys import ARRAY_KEYS, decode_field, encode_field
from kinfill.engine.model.upgrades import UPGRADES
from kinfill.engine.sampling.sample import SharedParameters
from kinfill.engine.schema.schema import Schema
from kinfill.errors import CorruptModelError
from kinfill.long_table import LongPlan
from kinfill.results import Report
from kinfill.spec import ModelSpec

FORMAT = 2
_MARK = b"kinfill model\n"
_HEAD = _MARK + FORMAT.to_bytes(2)
_BODY_START = len(_HEAD) + hashlib.sha256().digest_size


class _Description(BaseModel):
    spec: ModelSpec
    fields: list[dict[str, Any]]
    report: Report
    read_options: dict[str, Any] = {}
    long: LongPlan | None = None


def list_arrays(model: Model) -> dict[str, Array]:
    parts = {
        "basis": model.method.shared,
        "method": model.method.parameters,
        "history": model.history,
    }
    return dict(
        [
            member
            for prefix, struct in parts.items()
            for member in flatten_struct(struct, prefix, ARRAY_KEYS)
        ]
    )


def dump_model(model: Model) -> bytes:
    description = _Description(
        spec=model.spec,
        fields=[encode_field(field) for field in model.schema.fields],
        report=model.report,
        read_options=model.read_options,
        long=model.long,
    )
    arrays = list_arrays(model)
    arrays["description"] = np.frombuffer(description.model_dump_json().encode(), np.uint8)
    body = safetensors.numpy.save(arrays)
    return _HEAD + hashlib.sha256(body).digest() + body


def read_format(data: bytes) -> int:
    """The format number, from a model's first bytes."""
    if not data.startswith(_MARK):
        raise CorruptModelError("This is not a kinfill model.")
    return int.from_bytes(data[len(_MARK) : len(_HEAD)])


def load_model(data: bytes) -> Model:
    stored_format = read_format(data)
    if not 1 <= stored_format <= FORMAT:
        raise CorruptModelError(
            f"The model has format {stored_format}; expected 1 to {FORMAT}. "
            "Upgrade kinfill to open it."
        )
    body = bytes(memoryview(data)[_BODY_START:])
    if hashlib.sha256(body).digest() != data[len(_HEAD) : _BODY_START]:
        raise CorruptModelError("The model is damaged: its checksum does not match.")
    try:
        arrays = safetensors.numpy.load(body)
        document = json.loads(arrays["description"].tobytes())
        for number in range(stored_format, FORMAT):
            UPGRADES[number](arrays, document)
        description = _Description.model_validate(document)
        schema = Schema([decode_field(stored) for stored in description.fields])
        kind = METHODS[description.spec.method]
        require_consistent(schema.modelled and len(schema.by_name) == len(schema.fields), "fields")
        shared, parameters = (
            restore_struct(SharedParameters, arrays, "basis", ARRAY_KEYS),
            restore_struct(kind.parameter_type, arrays, "method", ARRAY_KEYS),
        )
        shared.check_consistency(len(schema.modelled))
        parameters.check_consistency(shared)
        history = restore_struct(HistoryModel, arrays, "history", ARRAY_KEYS)
        # The hazards are the last context columns, and have no history.
        nominal = shared.layout.nominal[: -len(schema.hazard_curves) or None]
        history.check_consistency(shared.layout._replace(nominal=nominal), shared.target_count)
        method = kind(parameters, shared, description.spec)
        method.prepare()
    except SafetensorError, PolarsError, LookupError, TypeError, ValueError, RecursionError:
        # Not chained: a validation error quotes what it read.
        raise CorruptModelError("The model's parts cannot be read.") from None
    model = Model(schema, method, history, description.report, description.read_options)
    if description.long is not None:
        model.set_long_plan(description.long)
    return model
