from contextlib import closing

from kinfill.services.jobs.execution import execute_job
from kinfill.services.jobs.state_machine import JobStateMachine


def run_queued_jobs(settings, kinds=None):
    """Run every queued job in this process, for tests that start no runner."""
    if kinds is None:
        from kinfill.services.tasks.job_kinds import KINDS as kinds

    with closing(JobStateMachine(settings, kinds)) as state_machine:
        while claim := state_machine.claim_next_job():
            execute_job(state_machine, claim, lambda fraction: None, {})
