"""The order in which real runners, Celery's and the embedded one, start jobs and parts."""

import subprocess
import sys

import pytest

from tests.support.waiting import wait_until
from tests.workers.programs import build_runner_environment, build_runner_program


@pytest.mark.parametrize("runner", ["celery_worker", "embedded"])
def test_a_small_job_waits_only_for_the_running_part(runner, open_jobs, request, tmp_path):
    url = request.getfixturevalue("redis_server").url if runner == "celery_worker" else None
    jobs = open_jobs(f"sqlite:///{tmp_path}/kinfill.db", broker_url=url)
    finish = tmp_path / "finish"
    large = jobs.submit_job("split_job", "busy", kind="wait_for_file", parts=3, file=str(finish))
    command = [sys.executable, "-c", build_runner_program(runner)]
    env = build_runner_environment(broker_url=url)
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as process:
        try:
            wait_until(lambda: any(part.started_at for part in jobs.list_parts(large)), "a part")
            whole = [jobs.submit_job("store_result", "busy") for _ in range(8)]
            small = jobs.submit_job("store_result", "other")
            finish.touch()
            wait_until(lambda: jobs.get_job(large).status == "succeeded", "the last part")
        finally:
            process.terminate()
    started = [*jobs.list_parts(large), *map(jobs.get_job, [*whole, small])]
    order = [job.parent_id or job.id for job in sorted(started, key=lambda job: job.started_at)]
    assert order == [large, small, *whole, large, large]
