import polars as pl
import pytest

from tests.api.projects import import_model, read_metric, run_job
from tests.support.flows import build_patients_csv, parse_response, upload_dataset, wait_for_job
from tests.support.receivers import Receiver

PATIENTS = pl.read_csv(build_patients_csv(seed=1))
CONVERTED = PATIENTS.with_columns(pl.col("glucose") * 18)


@pytest.fixture
def client(client, populated_project):
    import_model(client, "ward", populated_project.file)
    return client


def upload_frame(client, frame):
    return upload_dataset(client, frame.write_csv().encode())


def send_records(client, frame):
    parse_response(client.post("/impute", json={"model": "ward", "records": frame.to_dicts()}))


def test_another_unit_fails_the_job_or_warns_and_sends_an_event_either_way(client, auto_close):
    receiver = auto_close(Receiver())
    parse_response(
        client.post("/webhooks", json={"url": receiver.url, "events": ["drift.detected"]}), 201
    )
    sicker = upload_frame(client, PATIENTS.filter(pl.col("age") > 75))
    drift = run_job(client, "/imputations", model="ward", dataset=sicker)["outcome"]["drift"]
    assert (drift["age"]["status"], drift["glucose"]["status"]) == ("shifted", "ok")

    request = {"model": "ward", "dataset": upload_frame(client, CONVERTED)}
    failed = parse_response(client.post("/imputations", json=request), 202)
    error = wait_for_job(client, failed["job"]["id"])["error"]
    assert error["code"] == "drift_detected"
    assert error["detail"].startswith("Column 'glucose' has values that are about 18 times")

    warned = run_job(client, "/imputations", **request, on_drift="warn")
    outcome = warned["outcome"]
    assert outcome["drift"]["glucose"]["factor"] == 18
    assert outcome["warnings"][0] == error["errors"][0]["detail"]
    assert outcome["filled"]["glucose"] == CONVERTED["glucose"].null_count()
    events = [message.json["data"]["imputation"] for message in receiver.wait_for_messages(2)]
    assert sorted(events) == sorted([failed["id"], warned["id"]])


def test_a_job_in_parts_compares_the_whole_table(client):
    frame = pl.concat([PATIENTS, *[PATIENTS.drop_nulls()] * 70])  # 4 million cells with its draws
    dataset = upload_frame(client, frame)
    outcome = run_job(client, "/imputations", model="ward", dataset=dataset, draws=100)["outcome"]
    assert outcome["drift"]["age"]["count"] == frame["age"].count()


def test_traffic_gets_the_figures_of_the_same_rows_as_a_table(client):
    path = "/models/ward/versions/default/drift"
    empty = parse_response(client.get(path))
    assert (empty["records"], empty["status"]) == (0, "ok")
    send_records(client, CONVERTED.head(1))
    assert parse_response(client.get(path))["drift"]["age"]["histogram"]["current"] is None
    send_records(client, CONVERTED.tail(-1))
    traffic = parse_response(client.get(path, params={"hours": 1}))
    assert (traffic["model"], traffic["records"], traffic["status"]) == (
        "ward@1",
        200,
        "incompatible",
    )
    dataset = upload_frame(client, CONVERTED)
    imputation = run_job(client, "/imputations", model="ward", dataset=dataset, on_drift="warn")
    assert traffic["drift"] == imputation["outcome"]["drift"]
    assert read_metric(client, "kinfill_model_out_of_range_total") == CONVERTED["glucose"].count()
