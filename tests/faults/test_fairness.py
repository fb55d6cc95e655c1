"""The order in which a real worker, Celery's or the embedded one, starts two projects' jobs."""

from tests.api.projects import new_project
from tests.support.flows import submit_training, upload_dataset, wait_for_success


def list_starts(deployment):
    return [event["job"] for event in deployment.runner.list_events("Job started.")]


def test_a_job_waits_only_for_the_one_that_is_running(deployment, auto_close):
    other = auto_close(new_project(deployment.api))
    dataset = upload_dataset(other)
    running = deployment.submit("busy")
    process = deployment.suspend_job_process(running)
    backlog = [deployment.submit("busy") for _ in range(7)]
    small = submit_training(other, "small", dataset, method="regression")
    process.resume()
    wait_for_success(other, small)
    for job in reversed(backlog):
        deployment.client.post(f"/jobs/{job}/cancel")
    starts = list_starts(deployment)
    assert starts[starts.index(running) + 1] == small
