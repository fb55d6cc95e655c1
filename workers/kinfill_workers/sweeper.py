"""Crash recovery: expired leases, lost messages and pending purges."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import false, select, update

from kinfill.db.base import get_utc_now
from kinfill.db.connection import DatabaseUnavailableError
from kinfill.db.purges import purge_pending
from kinfill.db.tables.jobs import Job
from kinfill.services.jobs.state_machine import JobStateMachine

log = logging.getLogger(__name__)


def run_sweep(state_machine: JobStateMachine) -> None:
    """Any number of workers may do this at once."""
    for claim in state_machine.retry_expired():
        log.warning("A job's worker went silent.", extra={"job": claim.job_id})
    _republish_waiting(state_machine)
    purge_pending(state_machine.database)


def start_sweeper(
    state_machine: JobStateMachine,
    stopping: threading.Event,
    is_healthy: Callable[[], bool] = lambda: True,
) -> None:
    """Each successful sweep touches the health file, provided that `is_healthy()`."""
    arguments = (state_machine, stopping, is_healthy)
    threading.Thread(target=_run_sweep_loop, args=arguments, daemon=True).start()


def _run_sweep_loop(
    state_machine: JobStateMachine, stopping: threading.Event, is_healthy: Callable[[], bool]
) -> None:
    health_file = state_machine.settings.worker_health_file
    while not stopping.is_set():
        try:
            run_sweep(state_machine)
            if health_file and is_healthy():
                health_file.touch()
        except DatabaseUnavailableError as error:
            log.warning("Sweep skipped.", extra={"code": error.code})
            _wait_for_database(state_machine, stopping)
        except Exception:
            log.exception("Sweep failed.")
        stopping.wait(state_machine.settings.sweep_seconds)


def _wait_for_database(state_machine: JobStateMachine, stopping: threading.Event) -> None:
    """Leases expired during the outage, so the next sweep waits for their workers to renew them."""
    while not stopping.wait(1):
        try:
            with state_machine.database.begin_write() as session:  # a read-only one refuses this
                session.execute(update(Job).where(false()).values(progress=0))
        except DatabaseUnavailableError:
            continue
        return


def _republish_waiting(state_machine: JobStateMachine) -> None:
    if state_machine.queue.broker is None:
        return
    queued = select(Job.id, Job.created_at).where(Job.status == "queued").order_by(Job.created_at)
    with state_machine.database.begin_read() as session:
        jobs = session.execute(queued).all()
    recent = get_utc_now() - timedelta(seconds=state_machine.settings.sweep_seconds)
    if stale := [job.id for job in jobs if job.created_at < recent]:
        state_machine.queue.broker.republish_jobs(stale, expected_count=len(jobs))
