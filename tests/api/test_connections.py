"""Timeouts, size limits and response headers, over real connections."""

import json
import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPResponse

import pytest
import uvicorn

from kinfill.api.app import create_app
from kinfill.api.protocol import BoundedHttpProtocol
from kinfill.settings import Settings
from tests.api.operations import OPERATIONS
from tests.api.projects import parse_problem
from tests.support.flows import RECORD, upload_dataset
from tests.support.processes import COMPILE_SECONDS, create_api_client
from tests.support.waiting import wait_until

KEY = "k" * 32
BODY_ROUTES = [
    (
        method,
        path.format(name="ward", alias="default", id="ds_0"),
        operation["requestBody"]["content"],
    )
    for method, path, operation in OPERATIONS.values()
    if "requestBody" in operation
]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """The address of an API in this process, so that its timeouts can be shortened."""
    app = create_app(Settings(data_dir=tmp_path_factory.mktemp("data"), admin_key=KEY))
    config = uvicorn.Config(app, http=BoundedHttpProtocol, log_config=None, timeout_keep_alive=75)
    server = uvicorn.Server(config)
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as listener:
        patch.setattr("kinfill.api.bodies.streaming._STALL_SECONDS", 0.3)
        patch.setattr("kinfill.api.protocol.HEADER_TIMEOUT_SECONDS", 0.2)
        patch.setattr("sys.setswitchinterval", lambda seconds: None)  # it would outlast the tests
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: app.runtime.is_warm, "the kernels", COMPILE_SECONDS)
        yield listener.getsockname()
        server.should_exit = True
        thread.join()


def open_connection(address, content):
    connection = socket.create_connection(address, timeout=30)
    connection.sendall(content)
    return connection


def build_head(method, path, length, key=KEY):
    headers = f"Host: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n".encode()


def read_response(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return response.status, response.headers, response.read()


@pytest.mark.parametrize(
    ("method", "path", "length"),
    [("POST", "/impute", 100_000), *((method, path, 99) for method, path, _ in BODY_ROUTES)],
)
def test_a_stalled_body_times_out_and_closes_the_connection(address, method, path, length):
    path += "?model=ward" * path.startswith("/fhir/")
    if "ds_0" in path:
        with create_api_client("http://{}:{}".format(*address), KEY) as client:
            path = path.replace("ds_0", upload_dataset(client, b"a,b\n1,2\n3,4\n"))
    with open_connection(address, build_head(method, path, length) + b"{") as connection:
        status, _, body = read_response(connection)
        assert status == 408
        assert b'"code":"request_timeout"' in body  # of a problem, or of an OperationOutcome
        assert connection.recv(1) == b""


@pytest.mark.parametrize("content", [b"", b"POST /imp", b"POST /impute HTTP/1.1\r\nHost: x\r\n"])
def test_incomplete_headers_time_out(address, content):
    with open_connection(address, content) as connection:
        assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "head", [build_head("GET", "/me", 0), build_head("POST", "/impute", 99, "unknown")]
)
def test_a_stall_after_a_response_times_out(address, head):
    with open_connection(address, head) as connection:
        read_response(connection)
        connection.sendall(b"GET /")
        assert connection.recv(1) == b""


def test_an_idle_connection_outlasts_the_header_timeout(address):
    with open_connection(address, build_head("GET", "/me", 0)) as connection:
        read_response(connection)
        with open_connection(address, b"") as silent_connection:
            assert silent_connection.recv(1) == b""
        connection.sendall(build_head("GET", "/me", 0))
        assert read_response(connection)[0] == 200


def test_oversized_headers_are_rejected(server):
    address = ("127.0.0.1", server.client.base_url.port)
    with open_connection(address, b"GET /me HTTP/1.1\r\nX: ") as connection:
        with suppress(ConnectionError):
            connection.sendall(b"x" * 2**21)
        assert connection.recv(1000).startswith(b"HTTP/1.1 400")


def test_every_response_forbids_caching_and_sniffing(server, populated_project, auto_close):
    client = populated_project.client
    responses = [
        client.post("/impute", json={"model": "ward", "records": [RECORD] * count})
        for count in (1, 1000, 1001)
    ]
    paths = (
        "/",
        "/me",
        "/health/live",
        "/absent",
        f"/imputations/{populated_project.imputation}/content",
    )
    responses += [
        *map(client.get, paths),
        auto_close(create_api_client(server.url, None)).get("/me"),
    ]
    assert {response.status_code for response in responses} == {200, 401, 404, 422}
    for response in responses:
        assert response.headers.get_list("cache-control") == ["no-store"]
        assert response.headers.get_list("x-content-type-options") == ["nosniff"]
    with open_connection(("127.0.0.1", client.base_url.port), b"not HTTP\r\n") as connection:
        status, headers, _ = read_response(connection)
        assert (status, headers["cache-control"]) == (400, "no-store")


@pytest.mark.parametrize(
    ("method", "path"), [route[:2] for route in BODY_ROUTES if "application/json" in route[2]]
)
def test_every_json_route_limits_the_structure_of_its_body(client, method, path):
    response = client.request(method, path, json={"records": [{}] * 130_000})
    assert "125,000 members" in parse_problem(response, 413, "limit_exceeded")["detail"]


def test_a_large_pool_request_is_answered(client):
    estimates = [{f"term{index}": index + draw for index in range(2000)} for draw in range(5)]
    variances = [dict.fromkeys(estimates[0], 1)] * 5
    response = client.post("/pool", json={"estimates": estimates, "variances": variances})
    terms = response.raise_for_status().json()["terms"]
    assert [term["estimate"] for term in terms.values()] == list(range(2, 2002))


def test_a_client_that_expects_100_continue_gets_it_and_then_a_whole_response(address):
    head = f"POST /impute HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(f"{head}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
        assert connection.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        response = HTTPResponse(connection)
        response.begin()
        assert (response.status, json.load(response)["status"]) == (422, 422)


def test_a_head_request_is_answered_although_it_has_no_body(server):
    assert server.client.head("/health/live", timeout=10).status_code == 200
