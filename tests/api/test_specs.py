"""Checking rules, the JSON Schema of a record, and warnings on draws."""

from contextlib import closing

import pytest
from jsonschema_rs import Draft202012Validator

from tests.api.projects import new_key, new_project, parse_problem
from tests.support.flows import (
    build_patients_csv,
    fill_dataset,
    impute_record,
    parse_response,
    submit_training,
    train_and_wait,
    upload_dataset,
    wait_for_job,
)


@pytest.fixture(scope="module")
def client(server):
    with closing(new_project(server)) as client:
        client.dataset = upload_dataset(client)
        yield client


def check_rules(client, columns, dataset=None, **query):
    path = f"/datasets/{dataset or client.dataset}/check"
    return parse_response(client.post(path, json={"columns": columns}, params=query))


def test_the_invalid_rule_of_every_column_is_listed(client):
    columns = {"age": {"min": 9, "max": 1}, "sex": {"type": "ordinal"}, "weight": {"min": 0}}
    pointers = [fault["pointer"] for fault in check_rules(client, columns)["errors"]]
    assert pointers == ["/columns/age/min", "/columns/sex/levels"]
    assert check_rules(client, {"weight": {"min": 0}}) == {"errors": [], "warnings": []}


@pytest.mark.parametrize(
    "columns",
    [
        {"weight": {"type": "date"}},
        {"weight": {"predictors": ["nothing"]}},
        {"weight": {"max": {"column": "glucose"}}},
    ],
)
def test_the_rows_give_the_error_that_training_would(client, columns):
    assert check_rules(client, columns, read_rows=False)["errors"] == []
    job = wait_for_job(client, submit_training(client, "bad", client.dataset, columns=columns))
    assert check_rules(client, columns)["errors"] == job["error"]["errors"] != []


def test_a_large_dataset_is_checked_in_a_child_process(client):
    dataset = upload_dataset(client, build_patients_csv(34_000))
    (fault,) = check_rules(client, {"weight": {"type": "date"}}, dataset)["errors"]
    assert fault["pointer"].startswith("/columns/weight")


def test_the_schema_describes_filled_records_and_conceals_levels(client, server):
    train_and_wait(client, "7-ward.b", client.dataset, method="regression")
    path = "/models/7-ward.b/versions/default/schema"
    schema = parse_response(client.get(path))
    assert schema["title"] == "Model7WardBRecord"
    validator = Draft202012Validator(schema)
    validator.validate(impute_record(client, "7-ward.b", {})["results"][0]["record"])
    validator.validate({"age": None})
    invalid_records = [{"age": "old"}, {"age": 1.5}, {"sex": "x"}, {"wieght": 70}]
    assert not any(map(validator.is_valid, invalid_records))

    with closing(new_key(server, client, scope="impute")) as restricted:
        response = restricted.get(path)
        assert response.json()["properties"]["ward"]["type"] == ["string", "null"]
        assert "east" not in response.text
    parse_problem(client.get("/models/7-ward.b/versions/2/schema"), 404, "version_not_found")


def test_several_best_guesses_are_identical_and_say_so(client):
    train_and_wait(client, "guesses", client.dataset, method="regression")
    for mode, warning_count in [("best", 1), ("draw", 0)]:
        path = f"/imputations/{fill_dataset(client, 'guesses', client.dataset, mode=mode, draws=2)}"
        warnings = parse_response(client.get(path))["outcome"]["warnings"]
        assert sum("the same table 2 times" in text for text in warnings) == warning_count
        lines = client.get(f"{path}/content").text.splitlines()
        first, second = ([line[2:] for line in lines if line.startswith(n)] for n in ("1,", "2,"))
        assert (first == second) == (mode == "best")
