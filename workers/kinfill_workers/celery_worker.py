"""`kinfill worker`: run one job for each message from the broker."""

import logging
import signal
import sys
import threading
from contextlib import closing
from typing import Any

from celery import signals

from kinfill.cores import lower_priority
from kinfill.db.connection import DatabaseUnavailableError
from kinfill.logs import configure_logging, discard_output
from kinfill.services.jobs.broker import TASK, create_celery_app
from kinfill.services.jobs.state_machine import JobStateMachine
from kinfill.services.tasks.job_kinds import KINDS
from kinfill.settings import Settings
from kinfill_workers.consumer_probe import ConsumerProbe
from kinfill_workers.supervisor import Supervisor
from kinfill_workers.sweeper import start_sweeper

STOP_SECONDS = 20
RESTART_SECONDS = 3

log = logging.getLogger("kinfill_workers.celery_worker")


def consume_jobs(
    broker_url: str, supervisor: Supervisor, probe: ConsumerProbe, stopping: threading.Event
) -> None:
    """Consume job ids until a stop signal, across broker failures."""
    app = create_celery_app(broker_url)
    app.steps["consumer"].add(probe.create_bootstep())
    app.conf.update(
        # Together these leave every message that is not being worked on to the other workers.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_timeout": 5,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
            # Emulated acks write to Redis, and one that fails never frees its prefetch slot.
            # They are not needed, as the sweeper republishes the id of any job that is queued.
            "ack_emulation": False,
        },
    )

    def run_job(job_id: str) -> None:
        try:
            supervisor.run_next_job()  # not necessarily `job_id`: Redis knows nothing of fairness
        except DatabaseUnavailableError as error:
            log.warning("The job is left to the sweeper.", extra={"code": error.code})
        finally:
            probe.record_message()

    def on_setup_logging(**details: Any) -> None:
        """Celery leaves logging alone when its signal has a receiver."""

    def on_ready(**details: Any) -> None:
        logging.captureWarnings(False)  # Celery took them over while starting
        log.info("Worker ready.")

    def on_shutdown(**details: Any) -> None:
        stopping.set()
        signal.alarm(STOP_SECONDS)  # terminates this process even if a server is unresponsive

    app.task(name=TASK)(run_job)
    signals.setup_logging.connect(on_setup_logging)
    signals.worker_shutting_down.connect(on_shutdown)
    signals.worker_ready.connect(on_ready)
    # Celery reconnects after a connection error. Any other error, such as the READONLY of a
    # demoted Redis or a message that is not JSON, ends its worker.
    while not stopping.is_set() and _run_celery_worker(app):
        log.warning("The consumer failed; restarting it.")
        stopping.wait(RESTART_SECONDS)


def _run_celery_worker(app: Any) -> bool:
    """True means that it ended with an error."""
    # The work happens in the supervisor's process, so Celery needs no pool of its own.
    worker = app.Worker(
        pool_cls="solo",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    except Exception:  # closing the failed connection can raise too
        log.warning("The consumer did not shut down cleanly.", exc_info=True)
        return True
    return bool(worker.exitcode)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: sys.exit())
    settings = Settings()
    assert settings.broker_url, "checked by the command"
    configure_logging(settings.log_level)
    discard_output(1)  # Celery prints plain text there, among the JSON lines
    stopping, probe = threading.Event(), ConsumerProbe()
    with (
        closing(JobStateMachine(settings, KINDS)) as state_machine,
        closing(Supervisor(state_machine, stopping)) as supervisor,
    ):
        start_sweeper(state_machine, stopping, lambda: supervisor.has_job or probe.is_consuming())
        supervisor.wait_until_warm()  # until then, messages are better left to other workers
        lower_priority()
        consume_jobs(settings.broker_url.get_secret_value(), supervisor, probe, stopping)


if __name__ == "__main__":
    main()
