"""docker-compose.yml's own commands, on the wheel that the Dockerfile builds and installs."""

import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
import yaml

from tests.deployment.image import REPOSITORY, Image
from tests.support.flows import (
    impute_record,
    parse_response,
    train_and_wait,
    upload_dataset,
    wait_for_success,
)
from tests.support.processes import Process, Server, create_api_client
from tests.support.servers import Postgres, find_free_port, require_program

COMPOSE = (REPOSITORY / "docker-compose.yml").read_text()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def secrets(tmp_path):
    """What `make up` writes before it calls Docker."""
    subprocess.run(["make", "-s", "-f", REPOSITORY / "Makefile", ".env"], cwd=tmp_path, check=True)
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    return dict(line.split("=") for line in (tmp_path / ".env").read_text().split())


def interpolate_variables(variables):
    def resolve_variable(found):
        name, operator, fallback = found.groups()
        return variables[name] if operator == "?" else variables.get(name, fallback)

    return re.sub(r"\$\{(\w+):([-?])([^}]*)\}", resolve_variable, COMPOSE)


def test_only_the_api_is_published_and_no_secret_is_built_in(secrets):
    services = yaml.safe_load(interpolate_variables(secrets))["services"]
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:8000:8000"]}
    assert all({"healthcheck", "restart"} <= service.keys() for service in services.values())
    assert len(set(secrets.values())) == 3
    for name, secret in secrets.items():
        assert len(secret) >= 32
        assert set(re.findall(rf"\$\{{{name}(..)", COMPOSE)) == {":?"}


def test_one_container_fills_the_kernels_volume_before_the_others_start(secrets):
    services = yaml.safe_load(interpolate_variables(secrets))["services"]
    mounts = {
        name: volume
        for name, service in services.items()
        for volume in service.get("volumes", ())
        if volume.startswith("kernels:")
    }
    assert [name for name, volume in mounts.items() if not volume.endswith(":nocopy")] == ["api"]
    assert all("api" in services[name]["depends_on"] for name in mounts.keys() - {"api"})


def test_the_services_run_as_the_file_specifies(image, secrets, tmp_path, auto_close):
    ports = {"8000": find_free_port(), "5432": find_free_port(), "6379": find_free_port()}
    text = re.sub(
        r"\b(8000|5432|6379)\b", lambda port: str(ports[port[0]]), interpolate_variables(secrets)
    )
    text = re.sub(r"@(postgres|redis):|0\.0\.0\.0", _on_loopback, image.relocate(text))
    services = yaml.safe_load(text)["services"]
    api, worker, postgres, redis = (
        services[name] for name in ("api", "worker", "postgres", "redis")
    )

    # What the PostgreSQL image's entry point does with its environment.
    created = postgres["environment"]
    database = auto_close(
        Postgres(ports["5432"], postgres["command"][1:], created["POSTGRES_PASSWORD"])
    )
    assert created["POSTGRES_USER"] == "kinfill"
    database.new_database(created["POSTGRES_DB"])
    programs = f"{image.env['PATH']}:{database.bin}:{require_program('redis-server').parent}"

    def build_service_environment(service):
        return image.env | service["environment"] | {"PATH": programs}

    def is_healthy(service):
        kind, *test = service["healthcheck"]["test"]
        check = ["sh", "-c", *test] if kind == "CMD-SHELL" else test
        return (
            subprocess.run(
                check, env=build_service_environment(service), capture_output=True
            ).returncode
            == 0
        )

    def start_service(service, *extra):
        return auto_close(
            Process(
                [*service["command"], *extra], image.workdir, build_service_environment(service)
            )
        )

    assert not any(map(is_healthy, (api, worker, redis)))
    start_service(redis, "--bind", "127.0.0.1").wait_until(
        lambda: is_healthy(redis), "Redis is healthy"
    )
    assert is_healthy(postgres)
    processes = (
        start_service(api),
        start_service(worker),
    )  # together, on a database that both will migrate
    processes[0].wait_until(lambda: is_healthy(api), "the API is healthy")
    processes[1].wait_until(lambda: is_healthy(worker), "the worker is healthy")

    with create_api_client(
        f"http://127.0.0.1:{ports['8000']}", secrets["KINFILL_ADMIN_KEY"]
    ) as client:
        assert_fills(client)
    assert processes[1].list_events("Job started.")
    assert not processes[0].list_events("Job started.")
    for process in processes:
        assert process.terminate() == 0
        assert not any(secret in process.log for secret in secrets.values())


def test_the_wheel_serves_alone_and_the_image_is_not_root(image, tmp_path):
    assert image.user not in ("root", "0")
    program = [image.relocate("/opt/kinfill/bin/kinfill")]
    cache = image.env["KINFILL_CACHE_DIR"]
    with closing(Server(tmp_path, "--demo", program=program, cache_dir=cache)) as server:
        client = server.wait_until_ready().client
        assert_fills(client)
        for page in ("/", "/docs", "/openapi.json"):
            assert client.get(page, follow_redirects=True).status_code == 200
        server.wait_until(lambda: "curl" in server.log, "the demo prints its request")


def test_it_installs_from_a_git_url(tmp_path):
    if not (REPOSITORY / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    install = ["install", "-q", "--no-deps", "--target", tmp_path, f"git+{REPOSITORY.as_uri()}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    for file in ("kinfill_workers/embedded.py", "kinfill_migrations/env.py", "kinfill/py.typed"):
        assert (tmp_path / file).exists()
    run = [tmp_path / "bin/kinfill", "--help"]
    assert b"serve" in subprocess.check_output(run, env={"PYTHONPATH": str(tmp_path)})


def assert_fills(client):
    dataset = upload_dataset(client)
    train_and_wait(client, "model", dataset)
    assert 60 < impute_record(client, "model")["results"][0]["record"]["pressure"] < 200
    body = {"model": "model", "dataset": dataset}
    imputation = parse_response(client.post("/imputations", json=body), 202)
    wait_for_success(client, imputation["job"]["id"])
    for format in ("csv", "parquet", "xlsx"):
        client.get(f"/imputations/{imputation['id']}/content?format={format}").raise_for_status()


def _on_loopback(found):
    return "@127.0.0.1:" if found[1] else "127.0.0.1"
