"""Run one job at a time in a warm process, and enforce its lease and limits."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from kinfill.db.connection import DatabaseUnavailableError
from kinfill.errors import KinfillError
from kinfill.services.jobs.state_machine import Claim, JobStateMachine
from kinfill.settings import MIB
from kinfill_workers.process_handle import ProcessHandle

JOB_MODULE = "kinfill_workers.job_process"
TICK_SECONDS = 0.1
HEARTBEAT_SECONDS = 0.4
STOP_SECONDS = 1.5
# Long jobs are the ones that get killed or leave memory behind, so they start the spare.
SPARE_AFTER_SECONDS = 5
MAX_GROWTH_BYTES = 512 * MIB

log = logging.getLogger(__name__)


class Supervisor:
    """Warming a process takes seconds, so a healthy one is used again for the next job."""

    def __init__(
        self, state_machine: JobStateMachine, stopping: threading.Event, module: str = JOB_MODULE
    ):
        self._state_machine = state_machine
        self._settings = state_machine.settings
        self._stopping = stopping
        self._module = module
        self._process = ProcessHandle(module)
        self._spare: ProcessHandle | None = None
        self.has_job = False

    def run_next_job(self) -> bool:
        """Run the job whose turn it is to its end. False means that none was started."""
        if not self.wait_until_warm():
            return False
        claim = self._state_machine.claim_next_job()
        if claim is None:
            return False
        log.info("Job started.", extra={"job": claim.job_id, "job_pid": self._process.pid})
        self._process.start_job(claim)
        self.has_job = True
        try:
            record_ending = self._watch_job(claim)
        finally:
            self.has_job = False
            growth_bytes = self._process.measure_resident_bytes() - self._process.warm_bytes
            if not self._process.idle or growth_bytes > MAX_GROWTH_BYTES:
                self._replace_process()
        if record_ending:
            record_ending()
        return True

    def wait_until_warm(self) -> bool:
        """False means that the worker is stopping."""
        while not self._stopping.is_set():
            if (code := self._process.exit_code) is not None:
                log.warning("A job process ended while it had no job.", extra={"exit_code": code})
                time.sleep(1)
                self._replace_process()
            elif self._process.wait_idle(TICK_SECONDS):
                return True
        return False

    def close(self) -> None:
        self._process.kill()
        if self._spare:
            self._spare.kill()

    def _watch_job(self, claim: Claim) -> Callable[[], None] | None:
        """Wait for the job to end. If it was interrupted, return the transition to apply."""
        process, log_fields = self._process, {"job": claim.job_id}
        started = last_heartbeat = time.monotonic()
        while True:
            now = time.monotonic()
            if self._stopping.is_set():
                log.info("Handing the job back.", extra=log_fields)
                return partial(self._state_machine.release_claim, claim)
            if (code := process.exit_code) is not None:
                log.warning("The job's process died.", extra={**log_fields, "exit_code": code})
                return partial(self._state_machine.retry_job, claim)
            if error := self._check_limits(now - started):
                log.warning("Job failed.", extra={**log_fields, "code": error.code})
                return partial(self._state_machine.fail_job, claim, error)
            if now - last_heartbeat >= min(HEARTBEAT_SECONDS, self._settings.lease_seconds / 3):
                if not self._renew_lease(claim):
                    process.request_stop()
                    process.wait_idle(STOP_SECONDS)
                    return None
                last_heartbeat = time.monotonic()
            if now - started > SPARE_AFTER_SECONDS and self._spare is None:
                self._spare = ProcessHandle(self._module)
            if process.wait_idle(TICK_SECONDS):
                return None

    def _renew_lease(self, claim: Claim) -> bool:
        try:
            return self._state_machine.renew_lease(claim, self._process.progress)
        except DatabaseUnavailableError:
            return True  # continue: the token is checked again when the result is stored

    def _check_limits(self, seconds: float) -> KinfillError | None:
        if seconds > self._settings.job_seconds:
            return KinfillError(
                f"The job ran out of time: the limit is {self._settings.job_seconds:g} seconds"
                " (KINFILL_JOB_SECONDS).",
                code="out_of_time",
            )
        if self._process.measure_resident_bytes() > self._settings.job_memory_bytes:
            return KinfillError(
                f"The job ran out of memory: the limit is {self._settings.job_memory_bytes // MIB}"
                " MiB (KINFILL_JOB_MEMORY_BYTES).",
                code="out_of_memory",
            )
        return None

    def _replace_process(self) -> None:
        self._process.kill()
        if not self._stopping.is_set():
            self._process, self._spare = self._spare or ProcessHandle(self._module), None
