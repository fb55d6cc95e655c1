import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from kinfill.schemas.impute import ImputeResponse
from tests.api.projects import import_model, list_pointers, parse_problem, read_metric
from tests.engine.tables import omit_keys
from tests.support.flows import RECORD, impute_record, parse_response


def post_impute(populated_project, **body):
    text = json.dumps({"model": "ward", "records": [RECORD], **body})  # httpx would refuse NaN
    return populated_project.client.post("/impute", content=text)


def test_a_record_is_filled_and_what_was_sent_is_kept(populated_project):
    body = impute_record(populated_project.client, "ward", draws=3, explain=True)
    ImputeResponse.model_validate(body)
    (result,) = body["results"]
    assert (body["model"], body["seed"]) == ("ward@1", 7)
    assert set(result["imputed"]) == set(result["explain"]) == {"pressure", "ward", "glucose"}
    assert result["record"] == RECORD | result["draws"][0]
    assert None not in result["record"].values()


def test_the_seed_that_was_chosen_repeats_the_response(populated_project):
    first = parse_response(post_impute(populated_project))
    assert parse_response(post_impute(populated_project, seed=first["seed"])) == first


@pytest.mark.parametrize(
    "ages", [[58, 58, 31, 77, None], [58, "old", 31]], ids=["valid", "invalid"]
)
@pytest.mark.parametrize("options", [{}, {"draws": 2}, {"mode": "best"}])
def test_concurrent_records_get_the_responses_that_they_get_alone(populated_project, ages, options):
    client = populated_project.client
    bodies = [
        {"model": "ward", "records": [RECORD | {"age": age}], "seed": 2**31 + index % 3, **options}
        for index, age in enumerate(ages * 6)
    ]
    headers = {"Authorization": client.headers["Authorization"], "X-Request-ID": "same"}
    # `fingerprints` keeps a request from being filled with others.
    expected = [
        client.post("/impute", json=body | {"fingerprints": True}, headers=headers).json()
        for body in bodies
    ]
    with ExitStack() as stack:
        address = client.base_url.host, client.base_url.port
        connections = [stack.enter_context(closing(HTTPConnection(*address))) for _ in bodies]
        for connection in connections:
            connection.connect()
        for connection, body in zip(connections, bodies, strict=True):
            connection.request("POST", "/impute", json.dumps(body).encode(), headers)
        responses = [json.load(connection.getresponse()) for connection in connections]
    assert responses == [omit_keys(response, "fingerprints") for response in expected]


def test_a_large_request_returns_the_responses_of_its_batches(populated_project):
    records = [RECORD | {"note": "x" * 100}] * 1000
    expected = parse_response(post_impute(populated_project, records=records, seed=3))["results"]
    batch = post_impute(populated_project, records=records[:2], seed=3, occurrences=[0, 999])
    assert parse_response(batch)["results"] == [expected[0], expected[999]]
    assert len({result["record"]["pressure"] for result in expected}) > 1


def test_fingerprints_show_which_records_are_identical(populated_project):
    records = [{"age": 58, "sex": "f"}, {"sex": " F", "age": "58", "ward": None}, {"age": 59}]
    first, same, other = parse_response(
        post_impute(populated_project, records=records, fingerprints=True)
    )["fingerprints"]
    assert first == same != other


def test_no_records_return_no_results(populated_project):
    assert parse_response(post_impute(populated_project, records=[]))["results"] == []


def test_too_many_records_are_pointed_to_imputations(populated_project):
    raised = parse_problem(
        post_impute(populated_project, records=[{}] * 1001), 422, "too_many_records"
    )
    assert "/imputations" in raised["detail"]


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"draws": 101}, "/draws"),
        ({"mode": "SECRET"}, "/mode"),
        ({"seed": -1}, "/seed"),
        ({"sead": 1}, "/sead"),
        ({"model": "a\x00b"}, "/model"),
        ({"occurrences": [0, 1]}, "/occurrences"),
        ({"records": [RECORD, "SECRET"]}, "/records/1"),
        ({"records": [RECORD, {"age": "SECRET"}]}, "/records/1/age"),
        ({"records": [{"age": ["SECRET"]}]}, "/records/0/age"),
        ({"records": [{"weight": float("nan")}]}, "/records/0/weight"),
        ({"records": [{"weight": float("inf")}]}, "/records/0/weight"),
    ],
)
def test_a_bad_request_is_located_and_not_repeated(populated_project, body, pointer):
    response = post_impute(populated_project, **body)
    assert list_pointers(response) == [pointer]
    assert "SECRET" not in response.text


@pytest.mark.parametrize("path", ["/impute", "/models", "/pool", "/keys"])
@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"null", b"\xff\xfe", b'{"name": "\\ud800"}', b"[" * 100_000]
)
def test_a_body_that_is_no_json_object_is_a_422(populated_project, path, content):
    parse_problem(populated_project.client.post(path, content=content), 422)


def test_a_body_of_unknown_length_is_read(populated_project):
    text = json.dumps({"model": "ward", "records": [RECORD], "seed": 7}).encode()
    response = populated_project.client.post("/impute", content=iter([text[:9], text[9:]]))
    assert parse_response(response) == impute_record(populated_project.client, "ward")


@pytest.mark.parametrize(
    ("model", "code"),
    [
        ("liver", "model_not_found"),
        ("ward@2", "version_not_found"),
        ("ward@staging", "version_not_found"),
        ("ward@" + "9" * 30, "version_not_found"),
    ],
)
def test_an_unknown_model_is_a_404(populated_project, model, code):
    parse_problem(post_impute(populated_project, model=model), 404, code)


def test_unknown_routes_and_methods_are_problems(populated_project):
    parse_problem(populated_project.client.get("/nothing"), 404, "not_found")
    parse_problem(populated_project.client.get("/impute"), 405, "method_not_allowed")


def test_a_callers_request_id_is_kept_unless_it_is_odd(populated_project):
    def echo_request_id(request_id):
        return populated_project.client.get("/me", headers={"X-Request-ID": request_id}).headers[
            "x-request-id"
        ]

    assert echo_request_id("trace-1") == "trace-1"
    assert "a b" not in echo_request_id("a b")


def test_requests_for_a_cold_model_all_get_its_response(client, populated_project):
    import_model(client, "ward", populated_project.file)
    with ThreadPoolExecutor(8) as threads:
        responses = list(threads.map(lambda _: impute_record(client, "ward"), range(16)))
    assert responses == [impute_record(populated_project.client, "ward")] * 16
    misses = read_metric(client, "kinfill_model_cache_misses_total")
    assert 1 <= misses <= 8
    assert read_metric(client, "kinfill_model_cache_hits_total") == 16 - misses
