"""The OpenAPI document: FastAPI's, with each route's key, errors and examples added."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from kinfill.api.openapi.error_codes import JOB_CODES, PROBLEM_CODES, format_code_list
from kinfill.api.openapi.examples import CSV_EXAMPLE, EXAMPLES, ID_EXAMPLES, PARAMETER_EXAMPLES
from kinfill.api.problems import FHIR_PREFIX, MEDIA_TYPE
from kinfill.api.routing import SCOPES
from kinfill.formats.fhir import outcomes
from kinfill.schemas.base import Problem

DESCRIPTION = (
    "Imputation as a service. Upload a table to `/datasets`, train on it at `/models`, then send "
    "incomplete records to `/impute`. Errors are RFC 9457 problems with a stable `code`.\n\n"
    "The examples use the model that `kinfill serve --demo` trains. The example file of "
    "`POST /datasets` has columns of the same names."
)
_PATH_PARAMETERS = {
    "id": "The `id` in the answer that created it, or in its list.",
    "name": "The model's name.",
    "alias": "The alias, such as `default` or `staging`.",
}
_RETRY_AFTER = {"description": "Seconds to wait.", "schema": {"type": "integer"}}
_SCHEMAS = "#/components/schemas/"


class DocumentedAPI(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        if "securitySchemes" not in document["components"]:  # FastAPI keeps the document
            _complete_document(document)
        return document


def _complete_document(document: dict[str, Any]) -> None:
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    _, problem = models_json_schema([(Problem, "serialization")], ref_template=_SCHEMAS + "{model}")
    components["schemas"] = dict(sorted((problem["$defs"] | components["schemas"]).items()))
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["responses"] = {
        f"Error{status}": _build_error_response(status) for status in PROBLEM_CODES
    }
    _list_error_codes(components["schemas"])
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            _add_errors(method, operation)
            if path.startswith(FHIR_PREFIX):
                _describe_outcomes(operation)
            _complete_parameters(path, operation)
            _add_examples(operation)


def _list_error_codes(schemas: dict[str, Any]) -> None:
    """As prose, since an `enum` would make a generated client refuse a newer server's codes."""
    by_status = (f"Status {s}:\n\n{format_code_list(codes)}" for s, codes in PROBLEM_CODES.items())
    schemas["Problem"]["properties"]["code"]["description"] = "\n\n".join(
        ["Stable, for programs.", *by_status]
    )
    schemas["JobError"]["properties"]["code"]["description"] = (
        f"The `code` of a `Problem`, or one of these:\n\n{format_code_list(JOB_CODES)}"
    )


def _build_error_response(status: int) -> dict[str, Any]:
    code, detail = next(iter(PROBLEM_CODES[status].items()))
    example = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        code=code,
        request_id="5f0c9a1e7b3d4c28a6e1",
    )
    content = {"schema": {"$ref": _SCHEMAS + "Problem"}, "example": example.model_dump()}
    description = format_code_list(PROBLEM_CODES[status])
    response: dict[str, Any] = {"description": description, "content": {MEDIA_TYPE: content}}
    if status in (429, 503, 507):
        response["headers"] = {"Retry-After": _RETRY_AFTER}
    return response


def _add_errors(method: str, operation: dict[str, Any]) -> None:
    responses = operation["responses"]
    statuses = {int(status) for status in responses if int(status) >= 400}
    operation["security"] = []
    if SCOPES in operation:
        operation["security"] = [{"key": []}]
        needed = " or ".join(f"`{scope}`" for scope in operation[SCOPES])
        described = [operation.get("description"), f"Needs the scope {needed}."]
        operation["description"] = "\n\n".join(filter(None, described))
        statuses |= {401, 403, 429, 503}
    if any(parameter["in"] == "path" for parameter in operation.get("parameters", ())):
        statuses.add(404)
    if "requestBody" in operation:
        statuses |= {408, 413, 422}
    if method != "get" and operation["operationId"] not in (
        "impute",
        "impute_fhir",
        "pool",
        "check_rules",
    ):
        statuses.add(507)
    for status in statuses:
        responses[str(status)] = {"$ref": f"#/components/responses/Error{status}"}
    operation["responses"] = dict(sorted(responses.items()))


def _describe_outcomes(operation: dict[str, Any]) -> None:
    schema = {"type": "object", "description": "An OperationOutcome, with the code in `details`."}
    for status in [int(status) for status in operation["responses"] if int(status) >= 400]:
        content = {outcomes.MEDIA_TYPE: {"schema": schema}}
        operation["responses"][str(status)] = _build_error_response(status) | {"content": content}


def _complete_parameters(path: str, operation: dict[str, Any]) -> None:
    for parameter in operation.get("parameters", ()):
        name, schema = parameter["name"], parameter["schema"]
        match schema.get("anyOf"):
            case [variant, {"type": "null"}]:  # a parameter can be absent, but never null
                del schema["anyOf"]
                schema |= variant
        if parameter["required"]:
            collection = path.split("/")[1]
            parameter["example"] = (
                ID_EXAMPLES[collection] if name == "id" else PARAMETER_EXAMPLES[name]
            )
        if parameter["in"] == "path" and "description" not in parameter:
            parameter["description"] = _PATH_PARAMETERS[name]


def _add_examples(operation: dict[str, Any]) -> None:
    if content := operation.get("requestBody", {}).get("content", {}).get("text/csv"):
        content["example"] = CSV_EXAMPLE
    for message in (operation.get("requestBody", {}), *operation["responses"].values()):
        if content := message.get("content", {}).get("application/json"):
            name = content["schema"]["$ref"].removeprefix(_SCHEMAS)
            item = name.removeprefix("Page_").removesuffix("_")
            page = {"data": [EXAMPLES[item]], "next_cursor": None}
            content["example"] = EXAMPLES[item] if item == name else page
