"""An erasure whose process is killed halfway, on SQLite and on PostgreSQL with Celery."""

from contextlib import closing

from kinfill.db.connection import Database
from kinfill.settings import Settings
from tests.api.projects import new_key, new_project, parse_problem
from tests.support.flows import (
    fill_dataset,
    impute_record,
    parse_response,
    train_and_wait,
    upload_dataset,
    wait_for_success,
)
from tests.support.planted import (
    MRN,
    WARD,
    build_visit_rows,
    find_planted_values,
    has_planted_value,
    plant_person,
    to_csv,
)
from tests.support.waiting import wait_until


def test_a_killed_erasure_ends_with_no_trace_of_the_person(deployment):
    client, outsider = new_project(deployment.api), new_project(deployment.api)
    content = to_csv(plant_person(build_visit_rows(100)))
    dataset, untouched = upload_dataset(client, content), upload_dataset(outsider, content)
    train_and_wait(client, "ward", dataset)
    imputation = fill_dataset(client, "ward", dataset, draws=2)

    def is_ward_known():
        (result,) = impute_record(client, "ward", {"ward": WARD})["results"]
        return not any("'ward'" in str(warning) for warning in result["warnings"])

    assert is_ward_known()
    erasure = parse_response(client.post("/erasures", json={"column": "mrn", "values": [MRN]}), 202)
    path, job = f"/erasures/{erasure['id']}", erasure["job"]["id"]
    wait_until(lambda: parse_response(client.get(path))["rewritten"], "the dataset's rewrite")
    process = deployment.suspend_job_process(job)
    try:
        assert parse_response(client.get(path))["job"]["status"] == "running"
        assert impute_record(client, "ward", {"age": 50})["model"] == "ward@1"
        assert not has_planted_value(client.get(f"/imputations/{imputation}/content").content)
    finally:
        process.kill()
    parse_problem(new_key(deployment.api, client, scope="train").post(f"/jobs/{job}/cancel"), 403)
    wait_for_success(client, job)
    assert len(deployment.list_events("Job started.", job)) == 2

    assert not is_ward_known()
    assert parse_response(client.get(path))["wiped"]
    paths = [path, "/audit", f"/datasets/{dataset}", "/models/ward/versions/1/export"]
    paths += [f"/imputations/{imputation}/content?format={f}" for f in ("csv", "jsonl", "parquet")]
    assert not [p for p in paths if has_planted_value(client.get(p).raise_for_status().content)]
    assert not has_planted_value("".join(p.log for p in deployment.processes).encode())
    with closing(Database(Settings(database_url=deployment.settings["database_url"]))) as database:
        assert {owner for owner, _ in find_planted_values(database)} == {untouched}
