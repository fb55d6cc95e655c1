"""Projects of a test's own, and what to put in them."""

import secrets
from types import SimpleNamespace

from tests.support.flows import parse_response, train_and_wait, upload_dataset, wait_for_success
from tests.support.processes import create_api_client


def new_key(server, issuer=None, **fields):
    """A client that uses a new key. `created` is the response that created it."""
    created = parse_response(
        (issuer or server.client).post("/keys", json={"name": "test", **fields}), 201
    )
    client = create_api_client(server.url, created["key"])
    client.key_details = created
    return client


def new_project(server):
    """A client with the admin key of an empty project."""
    return new_key(server, scope="admin", project=f"p-{secrets.token_hex(4)}")


def run_job(client, path, **body):
    """Submit a job, wait for it, and return the created resource."""
    created = parse_response(client.post(path, json=body), 202)
    wait_for_success(client, created["job"]["id"])
    return parse_response(client.get(f"{path}/{created['id']}"))


def populate_project(client, content=None):
    """One of everything: a dataset, the model `ward`, an imputation and an analysis."""
    dataset = upload_dataset(client, content)
    train_and_wait(client, "ward", dataset)
    imputation = run_job(client, "/imputations", model="ward", dataset=dataset, draws=3, seed=7)
    analysis = run_job(
        client,
        "/analyses",
        imputation=imputation["id"],
        family="linear",
        outcome="pressure",
        terms=["age", "weight"],
    )
    return SimpleNamespace(
        client=client,
        dataset=dataset,
        imputation=imputation["id"],
        analysis=analysis["id"],
        job=imputation["job"]["id"],
        file=client.get("/models/ward/versions/1/export").content,
    )


def import_model(client, name, file, **params):
    return parse_response(client.post(f"/models/{name}/import", content=file, params=params), 201)


def parse_problem(response, status, code=None):
    body = parse_response(response, status)
    if response.url.path.startswith("/fhir/"):  # an OperationOutcome
        assert code in (None, body["issue"][0]["details"]["coding"][0]["code"]), body
        return body
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status
    assert body["request_id"] == response.headers["x-request-id"]
    assert code in (None, body["code"]), body
    return body


def list_pointers(response, status=422):
    return [fault["pointer"] for fault in parse_problem(response, status)["errors"]]


def read_metric(client, name, **labels):
    """The sum of the samples with these labels."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
