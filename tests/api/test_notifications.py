"""Waiting requests and webhooks across restarts, on a server with no worker: jobs stay queued."""

import http.client
import json
import select
from contextlib import closing

import pytest
from standardwebhooks import Webhook
from typer.testing import CliRunner

from kinfill import Client, WaitTimeoutError
from kinfill.cli.main import app
from tests.api.projects import list_pointers, new_key, new_project, parse_problem, read_metric
from tests.support.flows import parse_response, submit_training, upload_dataset
from tests.support.processes import Server
from tests.support.receivers import Receiver
from tests.support.servers import Redis
from tests.support.waiting import wait_until

WAIT_ROUTE = "GET /jobs/{id}?wait"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("notifications")
    settings = {"max_waiting_requests": 8, "webhook_hosts": "127.0.0.1", "drain_seconds": 600}
    with (
        closing(Redis(directory)) as redis,
        closing(Server(directory, broker_url=redis.url, **settings)) as server,
    ):
        yield server.wait_until_ready()


@pytest.fixture
def job(client):
    return submit_training(client, "ward", upload_dataset(client))


@pytest.fixture
def start_waiting(server, auto_close):
    def start_waiting(client, job):
        connection = auto_close(http.client.HTTPConnection(*server.address, timeout=30))
        headers = {"Authorization": client.headers["authorization"]}
        connection.request("GET", f"/jobs/{job}?wait=60", headers=headers)
        # A later request has been answered, so the server has read this one.
        parse_response(client.get(f"/jobs/{job}"))
        return connection

    return start_waiting


def read_status(connection):
    return json.load(connection.getresponse())["status"]


def test_a_wait_ends_at_its_timeout_and_is_validated(server, client, job):
    response = client.get(f"/jobs/{job}?wait=0.3")
    assert parse_response(response)["status"] == "queued"
    assert response.elapsed.total_seconds() >= 0.29
    for seconds in ("61", "-1", "nan", "soon"):
        assert list_pointers(client.get(f"/jobs/{job}?wait={seconds}")) == ["/query/wait"]
    parse_problem(new_project(server).get(f"/jobs/{job}?wait=60", timeout=30), 404)


def test_waiting_requests_hold_no_thread_connection_or_capacity(client, job, start_waiting):
    # More than the threads (64), the database connections (20) and `max_waiting_requests`.
    connections = [start_waiting(client, job) for _ in range(70)]
    assert select.select([connection.sock for connection in connections], [], [], 0)[0] == []
    parse_response(client.post(f"/jobs/{job}/cancel"))
    assert {read_status(connection) for connection in connections} == {"canceled"}
    assert parse_response(client.get(f"/jobs/{job}?wait=60", timeout=30))["status"] == "canceled"


def test_a_wait_ends_when_its_client_disconnects(client, job, start_waiting):
    start_waiting(client, job).close()
    wait_until(lambda: read_metric(client, "kinfill_requests_total", route=WAIT_ROUTE), "it", 30)


def test_a_key_that_is_revoked_during_a_wait_gets_no_result(server, client, job, start_waiting):
    user = new_key(server, client, scope="train")
    connection = start_waiting(user, job)
    client.delete(f"/keys/{user.key_details['id']}")
    client.post(f"/jobs/{job}/cancel")
    assert read_status(connection) == 401


def test_shutdown_ends_waits_and_a_restart_resumes_deliveries(
    server, client, job, start_waiting, auto_close
):
    receiver = auto_close(Receiver(503))
    body = {"url": receiver.url, "events": ["job.canceled"]}
    webhook = parse_response(client.post("/webhooks", json=body), 201)
    canceled = submit_training(client, "ward", upload_dataset(client))
    client.post(f"/jobs/{canceled}/cancel")
    receiver.wait_for_messages(1)
    connection = start_waiting(client, job)
    server.process.terminate()
    assert read_status(connection) == "queued"
    assert server.process.wait(30) == 0

    failure_count, receiver.status = len(receiver.messages), 200
    server.start().wait_until_ready()
    path = f"/webhooks/{webhook['id']}/deliveries?status=delivered"
    (delivery,) = wait_until(lambda: parse_response(client.get(path))["data"], "the delivery")
    assert delivery["attempts"] == len(receiver.messages) == failure_count + 1
    for message in receiver.messages:
        assert (
            Webhook(webhook["secret"]).verify(message.body, message.headers)["data"]["job"]
            == canceled
        )
        assert message.headers["webhook-id"] == delivery["id"]


def test_the_client_waits_with_one_request_and_within_its_network_timeout(server, client, job):
    key = client.key_details["key"]
    with Client(server.url, key) as default, pytest.raises(WaitTimeoutError):
        default.jobs.wait(job, timeout=1)
    # A second request can follow, as the two clocks round differently.
    assert read_metric(client, "kinfill_requests_total", route=WAIT_ROUTE) in (1, 2)
    progress = []
    with (
        Client(server.url, key, timeout=0.9, retry_seconds=0) as brief,
        pytest.raises(WaitTimeoutError),
    ):
        brief.jobs.wait(job, timeout=1.2, on_progress=progress.append)
    assert {each.status for each in progress} == {"queued"}


def test_the_command_line_manages_webhooks(server, client, job, auto_close):
    def run_command(*arguments):
        options = ["--url", server.url, "--key", client.key_details["key"]]
        return (
            CliRunner()
            .invoke(app, ["webhooks", *arguments, *options], catch_exceptions=False)
            .stdout
        )

    receiver = auto_close(Receiver())
    secret = run_command("create", receiver.url, "--event", "job.canceled", "--quiet").strip()
    (webhook,) = json.loads(run_command("list", "--json"))
    assert webhook["events"] == ["job.canceled"]
    client.post(f"/jobs/{job}/cancel")
    (message,) = receiver.wait_for_messages(1)
    Webhook(secret).verify(message.body, message.headers)
    wait_until(lambda: job in run_command("deliveries", webhook["id"], "--status=delivered"), "it")
    run_command("delete", webhook["id"], "--yes")
    assert receiver.url not in run_command("list")
