import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from kinfill.services.webhooks.subscriptions import MAX_WEBHOOKS
from tests.api.projects import list_pointers, new_project, parse_problem, run_job
from tests.support.flows import parse_response, submit_training, upload_dataset, wait_for_job
from tests.support.receivers import Receiver
from tests.support.waiting import wait_until


@pytest.fixture
def receiver(auto_close):
    return auto_close(Receiver())


def create_webhook(client, url, events=("job.succeeded", "job.failed"), **options):
    return client.post("/webhooks", json={"url": url, "events": events}, **options)


def test_messages_are_signed_and_hold_only_ids(client, receiver):
    webhook = parse_response(create_webhook(client, receiver.url), 201)
    dataset = upload_dataset(client)
    training = submit_training(client, "ward", dataset, method="regression")
    wait_for_job(client, training)
    imputation = run_job(client, "/imputations", model="ward", dataset=dataset)
    failing = submit_training(client, "tiny", upload_dataset(client, b"a,b\n1,2\n3,\n"))
    error_code = wait_for_job(client, failing)["error"]["code"]

    messages = receiver.wait_for_messages(3)
    bodies = [Webhook(webhook["secret"]).verify(m.body, m.headers) for m in messages]
    succeeded = {
        "project": client.key_details["project"],
        "status": "succeeded",
        "error_code": None,
    }
    assert {body["data"].pop("job"): (body["type"], body["data"]) for body in bodies} == {
        training: ("job.succeeded", succeeded | {"kind": "train", "model": "ward@1"}),
        imputation["job"]["id"]: (
            "job.succeeded",
            succeeded | {"kind": "imputation", "imputation": imputation["id"]},
        ),
        failing: (
            "job.failed",
            succeeded
            | {"kind": "train", "model": "tiny@1", "status": "failed", "error_code": error_code},
        ),
    }
    other_secret = parse_response(create_webhook(client, receiver.url), 201)["secret"]
    with pytest.raises(WebhookVerificationError):
        Webhook(other_secret).verify(messages[0].body, messages[0].headers)

    path = f"/webhooks/{webhook['id']}/deliveries"
    wait_until(lambda: not client.get(f"{path}?status=pending").json()["data"], "the results")
    deliveries = parse_response(client.get(path))["data"]
    assert {d["id"]: d["message"] for d in deliveries} == {
        message.headers["webhook-id"]: message.json for message in messages
    }
    assert {(d["status"], d["attempts"], d["response_status"]) for d in deliveries} == {
        ("delivered", 1, 204)
    }


def test_a_webhook_is_private_to_its_project_and_shows_its_secret_once(server, client, receiver):
    retry = {"headers": {"Idempotency-Key": "once"}}
    webhook = parse_response(create_webhook(client, receiver.url, **retry), 201)
    assert parse_response(create_webhook(client, receiver.url, **retry), 201) == webhook
    secret, path = webhook.pop("secret"), f"/webhooks/{webhook['id']}"
    assert parse_response(client.get("/webhooks"))["data"] == [webhook]
    assert parse_response(client.get(path)) == webhook

    outsider = new_project(server)
    assert parse_response(outsider.get("/webhooks"))["data"] == []
    for response in (outsider.get(path), outsider.get(f"{path}/deliveries"), outsider.delete(path)):
        parse_problem(response, 404, "webhook_not_found")

    assert client.delete(path).status_code == 204
    parse_problem(client.get(path), 404)
    audit = client.get("/audit")
    assert [event["action"] for event in audit.json()["data"]] == [
        "webhook.delete",
        "webhook.create",
    ]
    assert secret not in audit.text + server.log


def test_invalid_webhooks_are_refused(client, receiver):
    unlisted = receiver.url.replace("127.0.0.1", "localhost")  # the same receiver
    parse_problem(create_webhook(client, unlisted), 422, "webhook_host_not_allowed")
    assert list_pointers(create_webhook(client, receiver.url, ["job.done"])) == ["/events/0"]
    assert list_pointers(create_webhook(client, receiver.url, [])) == ["/events"]
    for _ in range(MAX_WEBHOOKS):
        parse_response(create_webhook(client, receiver.url), 201)
    parse_problem(create_webhook(client, receiver.url), 409, "too_many_webhooks")
    assert receiver.messages == []
