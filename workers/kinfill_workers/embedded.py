"""The job runner that `kinfill serve` starts when there is no broker: it polls the database."""

import logging
import signal
import sys
import threading
from contextlib import closing

from kinfill.cores import lower_priority
from kinfill.db.connection import DatabaseUnavailableError
from kinfill.logs import configure_logging
from kinfill.services.jobs.state_machine import JobStateMachine
from kinfill.services.tasks.job_kinds import KINDS
from kinfill.settings import Settings
from kinfill_workers.supervisor import Supervisor
from kinfill_workers.sweeper import start_sweeper

POLL_SECONDS = 0.05

log = logging.getLogger("kinfill_workers.embedded")


def poll_for_jobs(supervisor: Supervisor, stopping: threading.Event) -> None:
    with closing(supervisor):
        supervisor.wait_until_warm()
        lower_priority()  # from here on, spare processes warm up at low priority too
        while not stopping.is_set():
            try:
                if not supervisor.run_next_job():
                    stopping.wait(POLL_SECONDS)
            except DatabaseUnavailableError:
                stopping.wait(1)
            except Exception:
                log.exception("The job runner met an error.")
                stopping.wait(1)


def main() -> None:
    """Run until standard input closes, which it does however the server ends."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    settings = Settings()
    configure_logging(settings.log_level)
    stopping = threading.Event()
    state_machine = JobStateMachine(settings, KINDS)
    try:
        for _ in range(settings.embedded_jobs):
            arguments = (Supervisor(state_machine, stopping), stopping)
            threading.Thread(target=poll_for_jobs, args=arguments).start()
        start_sweeper(state_machine, stopping)
        sys.stdin.read()
    finally:
        stopping.set()


if __name__ == "__main__":
    main()
