"""The JSON Schema of a model's record, from which callers generate types."""

import re
from collections.abc import Sequence
from typing import Any

from kinfill.results import FieldSummary
from kinfill.services.request.context import RequestContext
from kinfill.services.storage.model_store import read_fields
from kinfill.services.storage.versions import get_ready_version

_LEVEL_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_COLUMN_TYPES = {
    "number": ["number"],
    "integer": ["integer"],
    "boolean": ["boolean"],
    "date": ["string"],
}
_OPAQUE_TYPES = ["string", "number"]  # identifiers and text are passed through as they are sent
_ROLE_DESCRIPTIONS = {
    "impute": "Filled if it is null or absent.",
    "predictor": "Predicts the other fields, and is never filled.",
    "subject": "Identifies the person whose row this is.",
    "time": "Orders a subject's rows.",
    "cluster": "Identifies the row's site, ward or other group.",
}
_PASSED_THROUGH = "Returned as it is sent, and never filled."


def get_record_schema(context: RequestContext, reference: str) -> dict[str, Any]:
    with context.database.begin_read() as session:
        version = get_ready_version(session, context.project, reference)
        name, fields = version.model.name, read_fields(session, version.id)
    return build_record_schema(name, fields, reveal_levels=context.principal.has_scope("train"))


def build_record_schema(
    model_name: str, fields: Sequence[FieldSummary], *, reveal_levels: bool
) -> dict[str, Any]:
    """Levels are values of the dataset, so without `reveal_levels` only their types are given."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": _build_type_name(model_name),
        "description": f"A record of the model {model_name}.",
        "type": "object",
        "properties": {field.name: _build_property(field, reveal_levels) for field in fields},
        "additionalProperties": False,
    }


def _build_type_name(model_name: str) -> str:
    """An identifier in any language: `liver-v2` gives `LiverV2Record`."""
    words = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", model_name))
    return f"Model{words}Record" if words[0].isdigit() else f"{words}Record"


def _build_property(field: FieldSummary, reveal_levels: bool) -> dict[str, Any]:
    role = "id" if field.type == "text" and field.role == "impute" else field.role
    description = _ROLE_DESCRIPTIONS.get(role, _PASSED_THROUGH)
    if field.type == "date":
        description = f"An ISO 8601 date, with or without a time. {description}"
    if role in ("id", "subject", "cluster"):  # a new person or site is valid
        types = _OPAQUE_TYPES
    elif not field.levels:
        types = _COLUMN_TYPES.get(field.type, _OPAQUE_TYPES)
    elif reveal_levels:
        return {"enum": [*field.levels, None], "description": description}
    else:
        types = sorted({_LEVEL_TYPES[type(level)] for level in field.levels})
    return {"type": [*types, "null"], "description": description}
