from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.api.operations import OPERATIONS, send_operation
from tests.api.projects import import_model, list_pointers, new_key, new_project, parse_problem
from tests.support.flows import (
    RECORD,
    impute_record,
    parse_response,
    train_and_wait,
    upload_dataset,
)
from tests.support.processes import create_api_client
from tests.support.waiting import wait_until

PUBLIC = {"live", "ready"}
IMPUTE = {
    "impute",
    "impute_fhir",
    "pool",
    "list_models",
    "get_model",
    "list_versions",
    "get_version",
    "get_record_schema",
    "get_own_key",
}
ADMIN = {"create_key", "list_keys", "revoke_key", "list_audit_events", "get_metrics"}
ADMIN |= {name for name in OPERATIONS if "webhook" in name or "erasure" in name}
GUARDED = set(OPERATIONS) - PUBLIC
ALLOWED = {
    "impute": IMPUTE,
    "train": GUARDED - ADMIN,
    "admin": GUARDED,
    "monitor": {"get_metrics", "get_own_key"},
}
NOTHING = SimpleNamespace(
    dataset="ds_0",
    imputation="imp_0",
    analysis="ana_0",
    job="job_0",
    client=SimpleNamespace(key_details={"id": "key_0"}),
)


@pytest.mark.parametrize("key", [None, "kf_wrong"])
def test_every_route_but_health_needs_a_key(server, key):
    client = create_api_client(server.url, key)
    for name in GUARDED:
        response = send_operation(client, name, NOTHING)
        parse_problem(response, 401, "unauthorized")
        assert response.headers["www-authenticate"] == "Bearer"
    assert all(send_operation(client, name, NOTHING).status_code == 200 for name in PUBLIC)


@pytest.mark.parametrize("scope", ALLOWED)
def test_each_scope_opens_exactly_its_routes(server, scope):
    client = new_key(server, scope=scope, project=f"scope-{scope}")
    opened = {name for name in GUARDED if send_operation(client, name, NOTHING).status_code != 403}
    assert opened == ALLOWED[scope]


def test_no_route_reveals_a_project_that_another_exists(server, populated_project):
    impute_record(populated_project.client, "ward")
    theirs = [
        populated_project.dataset,
        populated_project.imputation,
        populated_project.analysis,
        populated_project.job,
    ]
    theirs.append(populated_project.client.key_details["id"])
    absent = ["ds_0", "imp_0", "ana_0", "job_0", "key_0"]
    outsider = new_project(server)

    def observe_response(name, resources):
        response = send_operation(outsider, name, resources)
        text = response.text.replace(response.headers["x-request-id"], "")
        for real, other in zip(theirs, absent, strict=True):
            text = text.replace(real, other)
        return response.status_code, text

    for name in sorted(GUARDED):
        _, path, operation = OPERATIONS[name]
        if "404" in operation["responses"] and name != "create_key":
            assert observe_response(name, populated_project) == observe_response(name, NOTHING), (
                name
            )
            expected = 422 if name in ("create_dataset", "preview_file", "import_version") else 404
            assert observe_response(name, populated_project)[0] == expected, name
        else:
            text = send_operation(outsider, name, populated_project).text
            secrets = [
                *theirs,
                populated_project.client.key_details["project"],
                '"ward"',
                "queue_depth",
            ]
            assert not [secret for secret in secrets if secret in text], path
    assert impute_record(populated_project.client, "ward")["model"] == "ward@1"


def test_two_projects_can_use_one_name(client, populated_project):
    for _ in range(2):
        import_model(client, "ward", populated_project.file, promote=True)
    assert impute_record(client, "ward")["model"] == "ward@2"
    assert impute_record(populated_project.client, "ward")["model"] == "ward@1"


@pytest.mark.parametrize(
    "fields", [{"scope": "operator"}, {"scope": "monitor"}, {"project": "default"}]
)
def test_an_admin_cannot_make_a_key_that_reaches_further(client, fields):
    parse_problem(client.post("/keys", json={"name": "x", **fields}), 403)


def test_an_admin_cannot_revoke_an_operator(server):
    admin = new_key(server, scope="admin")
    parse_problem(admin.delete(f"/keys/{parse_response(server.client.get('/me'))['id']}"), 403)


def test_a_key_is_shown_once_stored_hashed_and_revocable(server, client):
    user = new_key(server, client)
    secret = user.key_details.pop("key")
    assert (
        parse_response(user.get("/me"))
        == user.key_details
        == parse_response(client.get("/keys"))["data"][0]
    )
    stored = b"".join(path.read_bytes() for path in server.data_dir.iterdir() if path.is_file())
    assert user.key_details["id"].encode() in stored
    assert secret.encode() not in stored

    assert client.delete(f"/keys/{user.key_details['id']}").status_code == 204
    parse_problem(user.get("/me"), 401)
    assert parse_response(client.get("/keys"))["data"][0]["revoked_at"]


def test_a_key_expires(server, client):
    past = {"name": "x", "expires_at": "2001-01-01T00:00:00Z"}
    assert list_pointers(client.post("/keys", json=past)) == ["/expires_at"]
    soon = datetime.now(UTC) + timedelta(seconds=2)
    user = new_key(server, client, expires_at=soon.isoformat())
    wait_until(lambda: user.get("/me").status_code == 401, "the expiry")
    assert datetime.now(UTC) >= soon


def test_a_rate_limit_rejects_with_the_time_to_wait(server, populated_project):
    user = new_key(server, populated_project.client, rate_limit=2)
    impute_record(user, "ward")
    parse_response(user.get("/me"))
    refused = user.post("/impute", json={"model": "ward", "records": [RECORD]})
    parse_problem(refused, 429, "rate_limited")
    assert 1 <= int(refused.headers["retry-after"]) <= 30
    impute_record(populated_project.client, "ward")


def test_donors_and_levels_are_shown_only_to_a_key_that_may_read_the_dataset(
    server, populated_project
):
    user = new_key(server, populated_project.client)
    request = {"model": "ward", "records": [RECORD], "reveal_donors": True}
    parse_problem(user.post("/impute", json=request), 403)
    assert "donor_row" not in str(impute_record(user, "ward", explain=True))
    assert "donor_row" in populated_project.client.post("/impute", json=request).text
    assert "east" not in user.get("/models/ward/versions/1").text
    assert "east" in populated_project.client.get("/models/ward/versions/1").text


def test_a_model_of_whole_rows_returns_none_to_an_impute_only_key(server, client):
    train_and_wait(client, "whole", upload_dataset(client), method="tree", max_donor_share=1)
    user = new_key(server, client)
    response = user.post("/impute", json={"model": "whole", "records": [RECORD, {}]})
    assert list_pointers(response, 403) == ["/records/1"]
    assert impute_record(user, "whole")["results"][0]["imputed"]
    assert len(impute_record(client, "whole", {})["results"][0]["imputed"]) == 6


def test_cors_is_off_by_default(server):
    response = server.client.get("/me", headers={"Origin": "https://forms.example"})
    assert "access-control-allow-origin" not in response.headers
