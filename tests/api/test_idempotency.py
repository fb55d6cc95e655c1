import gzip
from concurrent.futures import ThreadPoolExecutor

from tests.api.operations import OPERATIONS
from tests.api.projects import import_model, new_project, parse_problem, run_job
from tests.support.flows import build_patients_csv, parse_response, upload_dataset
from tests.support.processes import create_api_client
from tests.support.receivers import Receiver

ONCE = {"Idempotency-Key": "first try"}


def test_every_creating_request_is_carried_out_once(client, populated_project, auto_close):
    dataset = upload_dataset(client)
    long_query = {"subject": "mrn", "time": "day", "variable": "test", "value": "result"}
    long_file = "mrn,day,test,result\nA,1,cl,101\nA,1,k,4.1\nB,2,k,3.9"
    long = parse_response(client.post("/datasets", params=long_query, content=long_file), 201)["id"]
    webhook = {"url": auto_close(Receiver()).url, "events": ["drift.detected"]}
    import_model(client, "ward", populated_project.file)
    filled = run_job(client, "/imputations", model="ward", dataset=dataset, draws=2)["id"]
    requests = {
        "create_dataset": {"content": build_patients_csv(20)},
        "append_file": {"content": build_patients_csv(20)},
        "train_model": {"json": {"name": "again", "dataset": dataset, "method": "regression"}},
        "import_version": {"content": populated_project.file},
        "create_imputation": {"json": {"model": "ward", "dataset": dataset}},
        "create_analysis": {"json": {"imputation": filled, "family": "mean", "outcome": "age"}},
        "create_erasure": {"json": {"column": "mrn", "values": ["A-17"]}},
        "pivot_dataset": {"json": {}},
        "create_webhook": {"json": webhook},
        "create_key": {"json": {"name": "form"}},
    }
    creating = {
        name for name, (*_, op) in OPERATIONS.items() if {"201", "202"} & {*op["responses"]}
    }
    assert set(requests) == creating

    for name, request in requests.items():
        path = OPERATIONS[name][1].format(name="ward", id=long if "pivot" in name else dataset)

        def create_resource(key, path=path, request=request):
            body = client.post(path, headers={"Idempotency-Key": key}, **request).json()
            return body.get("id") or body["version"], body.get("key"), body.get("seed")

        with ThreadPoolExecutor(4) as threads:
            (first,) = set(threads.map(create_resource, [name] * 4))
        assert create_resource(f"another {name}") != first


def test_an_upload_that_a_file_process_stores_is_made_and_audited_once(client):
    packed = {"content": gzip.compress(build_patients_csv(20)), "headers": ONCE}
    with ThreadPoolExecutor(4) as threads:
        sent = threads.map(
            lambda _: parse_response(client.post("/datasets", **packed), 201), range(4)
        )
        (created,) = {dataset["id"] for dataset in sent}
    events = parse_response(client.get("/audit"))["data"]
    assert [event["target"] for event in events if event["action"] == "dataset.create"] == [created]
    parse_problem(client.post("/datasets?name=other", **packed), 422, "idempotency_key_reused")


def test_a_repeated_key_request_returns_a_secret_that_works(server, client):
    for _ in range(2):
        created = parse_response(client.post("/keys", json={"name": "form"}, headers=ONCE), 201)
    assert (
        parse_response(create_api_client(server.url, created["key"]).get("/me"))["id"]
        == created["id"]
    )


def test_a_key_cannot_be_used_for_another_request(server, client):
    parse_response(client.post("/datasets", content=build_patients_csv(20), headers=ONCE), 201)
    other = {"content": build_patients_csv(21), "headers": ONCE}
    parse_problem(client.post("/datasets", **other), 422, "idempotency_key_reused")
    parse_response(new_project(server).post("/datasets", **other), 201)


def test_a_rejected_request_does_not_use_up_its_key(client):
    parse_problem(client.post("/models", json={"name": "a", "dataset": "ds_0"}, headers=ONCE), 404)
    parse_response(client.post("/datasets", content=build_patients_csv(20), headers=ONCE), 201)
