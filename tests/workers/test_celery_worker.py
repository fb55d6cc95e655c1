"""A real Celery worker on a real Redis, with test jobs in place of the engine's."""

import signal
import sys
import time
from contextlib import contextmanager

import pytest

from kinfill.services.jobs.broker import QUEUE
from kinfill_workers.consumer_probe import MAX_LOST_PROBES
from tests.support.processes import Process
from tests.support.servers import Redis
from tests.support.waiting import wait_until
from tests.workers.programs import build_runner_environment, build_runner_program

PROBE_SECONDS = 0.6  # three outlast the second for which kombu blocks on Redis
SHORT_INTERVALS = f"""
from kinfill_workers import consumer_probe
consumer_probe.PROBE_SECONDS = {PROBE_SECONDS}
runner.RESTART_SECONDS = 0.3
"""
# What a failed ack does to the prefetch slot, on a connection that stays open.
LOSE_FIRST_ACK = """
from kombu.transport.virtual import QoS
ack = QoS.ack
QoS.ack = lambda *arguments: setattr(QoS, "ack", ack)
"""
SWEEP_SECONDS = 0.2


@pytest.fixture
def jobs(open_jobs, redis_server, tmp_path):
    return open_jobs(f"sqlite:///{tmp_path}/kinfill.db", broker_url=redis_server.url)


@pytest.fixture
def health_file(tmp_path):
    return tmp_path / "health"


@pytest.fixture
def start_worker(jobs, redis_server, health_file, tmp_path, auto_close):
    def start_worker(prelude="", broker_url=redis_server.url, **variables):
        env = build_runner_environment(
            broker_url=broker_url, sweep_seconds=SWEEP_SECONDS, worker_health_file=health_file
        )
        command = [
            sys.executable,
            "-c",
            build_runner_program("celery_worker", SHORT_INTERVALS + prelude),
        ]
        return auto_close(Process(command, tmp_path, env | variables))

    return start_worker


def is_healthy(health_file):
    health_file.unlink(missing_ok=True)
    deadline = time.monotonic() + 5 * SWEEP_SECONDS
    wait_until(lambda: health_file.exists() or time.monotonic() > deadline, "five sweeps")
    return health_file.exists()


def wait_for_status(jobs, job_id, status):
    wait_until(lambda: jobs.get_job(job_id).status == status, f"status {status}")


@contextmanager
def stop_redis(server):
    server.stop()
    yield
    server.start()


@contextmanager
def freeze_redis(server):
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.process.send_signal(signal.SIGCONT)


@contextmanager
def demote_redis(server):
    primary = Redis(server.directory)
    try:
        server.client.replicaof("127.0.0.1", primary.port)
        yield
        server.client.replicaof("NO", "ONE")
    finally:
        primary.close()


@pytest.mark.parametrize("outage", [stop_redis, freeze_redis, demote_redis])
def test_a_worker_resumes_after_an_outage_at_the_end_of_a_job(
    outage, jobs, redis_server, start_worker, health_file, tmp_path
):
    worker = start_worker()
    running = jobs.submit_job("wait_for_file", file=str(tmp_path / "finish"))
    wait_for_status(jobs, running, "running")
    with outage(redis_server):
        (tmp_path / "finish").touch()
        wait_for_status(jobs, running, "succeeded")
        queued = jobs.submit_job("store_result")
        wait_until(lambda: not is_healthy(health_file), "the health check to fail")
    wait_for_status(jobs, queued, "succeeded")
    wait_until(lambda: is_healthy(health_file), "the health check to pass")
    assert worker.terminate() == 0


def test_an_idle_worker_outlasts_a_demotion_and_a_malformed_message(
    jobs, redis_server, start_worker, health_file
):
    worker = start_worker()
    worker.wait_until(health_file.exists, "the health check passes")

    def count_restarts():
        return len(worker.list_events("The consumer failed; restarting it."))

    with demote_redis(redis_server):
        worker.wait_until(lambda: count_restarts() >= 2, "two restarts")
    wait_for_status(jobs, jobs.submit_job("store_result"), "succeeded")
    redis_server.client.lpush(QUEUE, "not JSON")
    wait_for_status(jobs, jobs.submit_job("store_result"), "succeeded")
    with demote_redis(redis_server):
        restart_count = count_restarts()
        worker.wait_until(lambda: count_restarts() > restart_count, "a restart")
        assert worker.terminate() == 0


def test_a_consumer_that_stalls_without_an_error_reconnects(jobs, start_worker):
    worker = start_worker(LOSE_FIRST_ACK)
    for _ in range(2):
        wait_for_status(jobs, jobs.submit_job("store_result"), "succeeded")
    assert f"none of {MAX_LOST_PROBES} probes" in worker.log


def test_a_long_job_is_healthy_and_leaves_other_messages_in_the_queue(
    jobs, redis_server, start_worker, health_file, tmp_path
):
    worker = start_worker()
    running = jobs.submit_job("wait_for_file", file=str(tmp_path / "finish"))
    wait_for_status(jobs, running, "running")
    wait_until(lambda: redis_server.client.delete(QUEUE) == 0, "an empty queue")
    queued = jobs.submit_job("store_result")
    time.sleep(PROBE_SECONDS * MAX_LOST_PROBES)
    wait_until(lambda: is_healthy(health_file), "the health check to pass", 10)
    assert redis_server.client.llen(QUEUE) >= 1
    (tmp_path / "finish").touch()
    wait_for_status(jobs, queued, "succeeded")
    assert len(worker.list_events("Worker ready.")) == 1
    assert "probes" not in worker.log


def test_celery_variables_do_not_redirect_a_worker(jobs, start_worker, tmp_path, auto_close):
    other = auto_close(Redis(tmp_path))
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    variables = {f"CELERY_{name}": other.url for name in names}
    start_worker(**variables, CELERY_LOADER="absent:Loader", CELERY_CONFIG_MODULE="absent")
    wait_for_status(jobs, jobs.submit_job("store_result"), "succeeded")
    assert other.client.keys() == []


def test_a_worker_consumes_only_from_a_verified_redis(
    jobs, start_worker, start_tls_redis, ca_file, health_file
):
    url = f"rediss://127.0.0.1:{start_tls_redis('127.0.0.1').tls_port}/0"
    job_id = jobs.submit_job("store_result")
    worker = start_worker(broker_url=url)
    worker.wait_until(lambda: "certificate verify failed" in worker.log, "the refusal")
    assert jobs.get_job(job_id).status == "queued"
    assert not health_file.exists()
    assert worker.terminate() == 0
    start_worker(broker_url=f"{url}?ssl_ca_certs={ca_file}")
    wait_for_status(jobs, job_id, "succeeded")
