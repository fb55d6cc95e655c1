"""Every operation of the OpenAPI document, as a request that names real things."""

import json
from pathlib import Path

DOCUMENT_PATH = Path(__file__).parents[2] / "openapi" / "openapi.json"
DOCUMENT = json.loads(DOCUMENT_PATH.read_text())
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}


def build_path_values(path, resources):
    ids = {
        "datasets": resources.dataset,
        "imputations": resources.imputation,
        "analyses": resources.analysis,
        "jobs": resources.job,
        "erasures": "era_0",
        "webhooks": getattr(resources, "webhook", "hook_0"),
        "keys": resources.client.key_details["id"],
    }
    values = {"id": ids.get(path.split("/")[1]), "name": "ward", "version": "1", "alias": "default"}
    return {name: value for name, value in values.items() if f"{{{name}}}" in path}


def substitute_references(body, resources):
    """`body` with every reference in it replaced by one to `resources`."""
    real = {"model": "ward", "dataset": resources.dataset, "imputation": resources.imputation}
    return body | {name: value for name, value in real.items() if name in body}


def send_operation(client, operation_id, resources):
    method, path, operation = OPERATIONS[operation_id]
    content = operation.get("requestBody", {}).get("content", {})
    example = content.get("application/json", {}).get("example")
    url = path.format(**build_path_values(path, resources))
    if path.startswith("/fhir/"):
        url += "?model=ward"
    return client.request(method, url, json=example and substitute_references(example, resources))
