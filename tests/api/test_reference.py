"""The OpenAPI document describes every field and error code, and its examples work."""

import ast
import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from kinfill.api.openapi.examples import ID_EXAMPLES
from tests.api.projects import new_project, parse_problem
from tests.support.flows import parse_response, wait_for_success

ROOT = Path(__file__).parents[2]
# Defaults of base classes, which every use overrides, and errors that stop a process at its start.
UNSENT_CODES = {"error", "conflict", "unavailable", "unknown_schema"}


@pytest.fixture(scope="module")
def document(server):
    return parse_response(server.client.get("/openapi.json"))


def list_operations(document):
    return [
        (method.upper(), path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def list_error_codes(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(attr="find_row"), args=[*_, ast.Constant(value=noun)]):
                yield f"{noun}_not_found"
            case ast.keyword(arg="code", value=ast.Constant(value=str(code))):
                yield code
            case ast.Assign(targets=[ast.Name(id="code")], value=ast.Constant(value=str(code))):
                yield code
            case ast.Dict(keys=[ast.Constant("code"), *_], values=[ast.Constant(str(code)), *_]):
                if "_" in code:  # FHIR's own codes have none
                    yield code


def test_every_field_and_parameter_is_described(document):
    fields = [
        f"{name}.{field}"
        for name, schema in document["components"]["schemas"].items()
        for field, member in schema.get("properties", {}).items()
        if not member.get("description")
    ]
    parameters = [
        f"{method} {path} {parameter['name']}"
        for method, path, operation in list_operations(document)
        for parameter in operation.get("parameters", ())
        if not parameter.get("description")
    ]
    assert fields + parameters == []


def test_every_error_code_is_described_in_the_document(document):
    sources = [*ROOT.glob("app/**/*.py"), *ROOT.glob("workers/**/*.py")]
    raised = {
        code
        for path in sources
        if not {"client", "cli"} & set(path.relative_to(ROOT).parts)
        for code in list_error_codes(ast.parse(path.read_bytes()))
    }
    schemas = document["components"]["schemas"]
    text = "\n".join(
        schemas[name]["properties"]["code"]["description"] for name in ("Problem", "JobError")
    )
    described = set(re.findall(r"(?m)^- `(\w+)`: \S", text))
    from_statuses = {"method_not_allowed", "request_timeout"}
    assert described == raised - UNSENT_CODES | from_statuses, "update api/openapi/error_codes.py"


def test_the_examples_succeed_in_order(document, server):
    operations = {o["operationId"]: (m, path, o) for m, path, o in list_operations(document)}
    real_ids = {}

    def send_example(client, operation_id):
        method, path, operation = operations[operation_id]
        examples = [p for p in operation.get("parameters", ()) if "example" in p]
        path = path.format(**{p["name"]: p["example"] for p in examples})
        query = {p["name"]: p["example"] for p in examples if p["in"] == "query"}
        content = next(iter(operation.get("requestBody", {}).get("content", {}).values()), {})
        example = content.get("example", "")
        body = example if isinstance(example, str) else json.dumps(example)
        for example_id, real_id in real_ids.items():
            path, body = path.replace(example_id, real_id), body.replace(example_id, real_id)
        response = client.request(method, path, params=query, content=body)
        assert response.is_success, (operation_id, response.text)
        return response

    with closing(new_project(server)) as client:
        steps = {
            "create_dataset": "datasets",
            "train_model": "models",
            "create_imputation": "imputations",
            "create_analysis": "analyses",
            "create_key": "keys",
            "create_erasure": "erasures",
        }
        for operation_id, collection in steps.items():
            created = send_example(client, operation_id).json()
            if "id" in created:
                real_ids[ID_EXAMPLES[collection]] = created["id"]
            if "job" in created:
                real_ids[ID_EXAMPLES["jobs"]] = created["job"]["id"]
                wait_for_success(client, created["job"]["id"])
        (result,) = send_example(client, "impute").json()["results"]
        assert (result["imputed"], result["warnings"]) == (["ldl"], [])
        assert send_example(client, "check_rules").json()["errors"] == []
        for operation_id in ("pool", "set_alias", "preview_file", "append_file", "impute_fhir"):
            send_example(client, operation_id)
        for operation_id, (method, path, _) in operations.items():
            if method == "GET" and not path.startswith("/webhooks/"):
                send_example(client, operation_id)


def test_a_405_lists_every_method_of_its_path(document, server):
    for path, methods in document["paths"].items():
        response = server.client.patch(re.sub(r"{\w+}", "x", path))
        parse_problem(response, 405, "method_not_allowed")
        expected = {*map(str.upper, methods), *(["HEAD"] if "get" in methods else [])}
        assert set(response.headers["allow"].split(", ")) == expected, path
