"""FHIR's speed and memory, on synthetic Observations of a Bulk Data export's size."""

import json
import statistics
import sys
import threading
import time
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import msgspec
import psutil
from fastapi import FastAPI, Request

from benchmarks.lab_data import TESTS, build_bundle, build_lab_table, iter_resources
from benchmarks.speed.bench import Bench, print_result
from kinfill.formats.reading import read_table
from tests.support import flows
from tests.support.processes import Process, Server, build_environment
from tests.support.servers import find_free_port, is_listening

READ_PATIENTS, VALIDATED_LINES = 3000, 5000
UPLOADED_OBSERVATIONS = 1_000_000
BUNDLE_OBSERVATIONS, REQUEST_COUNT = 200, 500


def to_ndjson(resources):
    return msgspec.json.Encoder().encode_lines(list(resources))


def measure_cpu_seconds(work, repeat_count=3):
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        work()
        durations.append(time.process_time() - start_time)
    return min(durations)


def _compare_readers(directory):
    from fhir.resources.R4B.observation import Observation  # the library has no plain R4

    path = directory / "Observation.ndjson"
    resources = list(iter_resources(build_lab_table(READ_PATIENTS)))[READ_PATIENTS:]
    path.write_bytes(to_ndjson(resources))
    count = len(resources)
    del resources

    def parse_lines(parse, limit):
        with path.open("rb") as file:
            for _, line in zip(range(limit), file, strict=False):
                parse(line)

    validation = lambda: parse_lines(Observation.model_validate_json, VALIDATED_LINES)  # noqa: E731
    rates = {
        "kinfill": count / measure_cpu_seconds(lambda: read_table(path)),
        "json.loads": count / measure_cpu_seconds(lambda: parse_lines(json.loads, count)),
        "msgspec": count / measure_cpu_seconds(lambda: parse_lines(msgspec.json.decode, count)),
        "fhir.resources": VALIDATED_LINES / measure_cpu_seconds(validation),
    }
    for name, rate in rates.items():
        ratio = rates["kinfill"] / rate
        print(f"{name:15} {rate:9,.0f} Observations a second; kinfill has {ratio:.2f} of that rate")


def write_export(path, as_bundle):
    """A block of patients, repeated under other ids."""
    resources = iter_resources(build_lab_table(1000, visit_count=10))
    head, tail = (b'{"resourceType":"Bundle","entry":[', b"{}]}") if as_bundle else (b"", b"")
    block = to_ndjson({"resource": r} if as_bundle else r for r in resources)
    block = block.replace(b"\n", b",") if as_bundle else block
    with path.open("wb") as file:
        file.write(head)
        for copy in range(UPLOADED_OBSERVATIONS // (1000 * 10 * len(TESTS))):
            file.write(block.replace(b"P00", b"P%02d" % copy).replace(b"-4000-", b"-4%03d-" % copy))
        file.write(tail)


def _sum_memory(server):
    """Of all its processes, with each page that they share counted once."""
    total = 0
    for process in [psutil.Process(server.process.pid), *server.list_descendants()]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def _measure_upload_memory(directory, as_bundle):
    path, label = directory / "export.json", "one Bundle" if as_bundle else "NDJSON"
    write_export(path, as_bundle)
    with closing(Server(directory / label).wait_until_ready()) as server:
        flows.train_and_wait(server.client, "warm", flows.upload_dataset(server.client))
        sizes, is_done = [_sum_memory(server)], threading.Event()

        def sample_memory():
            while not is_done.wait(0.02):
                sizes.append(_sum_memory(server))

        (sampler := threading.Thread(target=sample_memory)).start()
        start_time = time.perf_counter()
        try:
            with path.open("rb") as file:
                response = server.client.post("/datasets", content=file, timeout=600)
        finally:
            is_done.set()
            sampler.join()
    print_result(
        f"{flows.parse_response(response, 201)['rows']:,} Observations as {label}",
        f"{path.stat().st_size / 1e6:,.0f} MB in {time.perf_counter() - start_time:.1f} s; the "
        f"service's memory rose from {sizes[0] / 1e6:,.0f} to {max(sizes) / 1e6:,.0f} MB",
    )


def create_empty_app():
    app = FastAPI()

    @app.post("/empty")
    async def parse_bundle(request: Request):
        return {"entries": len((await request.json())["entry"])}

    return app


def _compare_with_empty_route(directory):
    visits = build_lab_table(1, BUNDLE_OBSERVATIONS // len(TESTS), seed=1)
    last_absent = visits.with_columns(visits["value"].scatter(visits.height - 1, None))
    port = find_free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", f"{__spec__.name}:create_empty_app"]
    command += ["--port", port, "--app-dir", Path.cwd(), "--no-access-log"]
    with (
        closing(Server(directory / "impute", log_level="warning").wait_until_ready()) as server,
        closing(Process(command, directory, build_environment())) as empty,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as empty_client,
    ):
        empty.wait_until(lambda: is_listening(("127.0.0.1", port)), "the empty route listens")
        export = to_ndjson(iter_resources(build_lab_table(300)))
        flows.train_and_wait(server.client, "labs", flows.upload_dataset(server.client, export))
        path = "/fhir/$impute?model=labs"
        latencies = _measure_latencies(
            {
                "empty route": (empty_client, "/empty", visits),
                "one code": (server.client, f"{path}&code=29463-7", visits),
                "one absent value": (server.client, path, last_absent),
            }
        )
    for name, seconds in latencies.items():
        print_result(name, f"{1000 * seconds:.2f} ms; {seconds / latencies['empty route']:.2f}x")


def _measure_latencies(cases):
    """Median seconds. The cases take turns, so that noise affects them equally."""
    bodies = {
        name: msgspec.json.encode(build_bundle(iter_resources(table)))
        for name, (_, _, table) in cases.items()
    }
    latencies = {name: [] for name in cases}
    for _ in range(REQUEST_COUNT):
        for name, (client, url, _) in cases.items():
            start_time = time.perf_counter()
            client.post(url, content=bodies[name]).raise_for_status()
            latencies[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(seconds) for name, seconds in latencies.items()}


def measure_fhir(bench: Bench) -> None:
    if find_spec("fhir"):
        _compare_readers(bench.directory)
    else:
        print_result("fhir.resources", "not installed")
    for as_bundle in (False, True):
        _measure_upload_memory(bench.directory, as_bundle)
    _compare_with_empty_route(bench.directory)
