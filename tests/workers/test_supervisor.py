import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from kinfill.db.blobs import read_blob
from kinfill.settings import MIB
from kinfill_workers.supervisor import Supervisor
from tests.support.job_kinds import SECRET
from tests.support.waiting import wait_until


@pytest.fixture
def supervise(open_jobs, auto_close, tmp_path, monkeypatch):
    def supervise(stopping=None, **settings):
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        jobs = open_jobs(f"sqlite:///{tmp_path}/kinfill.db", **settings)
        return jobs, auto_close(
            Supervisor(jobs, stopping or threading.Event(), "tests.support.job_kinds")
        )

    return supervise


def get_next_job_pid(jobs, supervisor):
    job = jobs.submit_job("store_result")
    supervisor.run_next_job()
    with jobs.database.begin_read() as session:
        return int(read_blob(session, job, "result"))


def test_the_warm_process_outlives_failures_cancels_and_stray_messages(
    supervise, tmp_path, capfd, monkeypatch
):
    monkeypatch.setattr("kinfill_workers.supervisor.STOP_SECONDS", 60)  # however busy the machine
    jobs, supervisor = supervise()
    first = get_next_job_pid(jobs, supervisor)
    assert not supervisor.run_next_job()
    jobs.submit_job("print_secret")
    assert supervisor.run_next_job()
    waiting = jobs.submit_job("wait_for_file", file=str(tmp_path / "never"))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(supervisor.run_next_job)
        wait_until(lambda: jobs.get_job(waiting).progress == 0.5, "progress")
        jobs.cancel_job(waiting)
        running.result()
    assert get_next_job_pid(jobs, supervisor) == first
    output = "".join(capfd.readouterr())
    assert "ValueError" in output
    assert SECRET not in output


def test_a_job_lowers_its_priority_but_keeps_a_fraction_of_a_busy_machine(supervise):
    pid = get_next_job_pid(*supervise())
    threads = psutil.Process(pid).threads()
    assert {os.getpriority(os.PRIO_PROCESS, t.id) for t in threads} == {max(os.nice(0), 10)}
    assert os.sched_getscheduler(pid) != os.SCHED_IDLE


def test_a_canceled_job_that_does_not_listen_is_killed(supervise):
    jobs, supervisor = supervise()
    first = get_next_job_pid(jobs, supervisor)
    job = jobs.submit_job("block_process")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(supervisor.run_next_job)
        wait_until(lambda: jobs.get_job(job).status == "running", "the start")
        jobs.cancel_job(job)
        running.result()
    assert get_next_job_pid(jobs, supervisor) != first


def test_a_job_that_always_kills_its_process_fails_with_a_reason(supervise):
    jobs, supervisor = supervise()
    job = jobs.submit_job("kill_process")
    for _ in range(3):
        supervisor.run_next_job()
    assert jobs.get_job(job).status == "failed"
    assert "died 3 times" in jobs.get_job(job).error["detail"]


@pytest.mark.parametrize(
    ("kind", "limit", "code", "named"),
    [
        ("block_process", {"job_seconds": 0.3}, "out_of_time", "KINFILL_JOB_SECONDS"),
        (
            "allocate_memory",
            {"job_memory_bytes": 200 * MIB},
            "out_of_memory",
            "KINFILL_JOB_MEMORY_BYTES",
        ),
    ],
)
def test_a_job_past_a_limit_fails_and_names_it(supervise, kind, limit, code, named):
    jobs, supervisor = supervise(**limit)
    job = jobs.submit_job(kind)
    supervisor.run_next_job()
    assert jobs.get_job(job).error["code"] == code
    assert named in jobs.get_job(job).error["detail"]
    assert jobs.list_blobs(job) == {"abandoned"}


def test_stopping_hands_the_job_back_without_using_an_attempt(supervise):
    stopping = threading.Event()
    jobs, supervisor = supervise(stopping)
    job = jobs.submit_job("block_process")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(supervisor.run_next_job)
        wait_until(lambda: jobs.get_job(job).status == "running", "the start")
        stopping.set()
        running.result()
    assert (jobs.get_job(job).status, jobs.get_job(job).attempts) == ("queued", 0)
