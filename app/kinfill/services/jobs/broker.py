"""Wake a Celery worker for each queued job. A lost message only delays a job.

The worker runs whichever job is next in turn. The id in a message serves only to trace it.
"""

import logging
import os
import ssl
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from celery import Celery

QUEUE = "kinfill"
TASK = "kinfill.run_job"
_TIMEOUT_SECONDS = 1

log = logging.getLogger(__name__)


def create_celery_app(broker_url: str) -> Celery:
    from celery import Celery  # slow to import, and unused without a broker

    # Celery prefers these variables to any configuration, and reads them again at each use.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        os.environ.pop(name, None)
    app = Celery("kinfill", broker=broker_url, set_as_current=False, fixups=())
    if broker_url.startswith("rediss://"):
        # kombu's default is CERT_NONE. Any ssl_ parameter in the URL replaces these options,
        # and then redis-py's defaults apply, which verify the same.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        accept_content=["json"],
    )
    return app


class Broker:
    def __init__(self, url: str):
        self._app = create_celery_app(url)
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="broker")
        self._connection = self._app.connection_for_write(
            transport_options={
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
                "max_retries": 0,
            }
        )
        self._failed_at = float("-inf")
        self._reachable = True

    def publish_jobs(self, job_ids: Sequence[str]) -> None:
        """Send the ids in the background, so that no request waits for the broker."""
        self._sender.submit(self._send_messages, job_ids, time.monotonic(), None)

    def republish_jobs(self, job_ids: Sequence[str], expected_count: int) -> None:
        """Send the ids again if the broker holds fewer messages than `expected_count`."""
        self._sender.submit(self._send_messages, job_ids, time.monotonic(), expected_count)

    def close(self) -> None:
        self._sender.shutdown()
        self._connection.collect()

    def _send_messages(
        self, job_ids: Sequence[str], requested_at: float, expected_count: int | None
    ) -> None:
        if requested_at < self._failed_at:
            return  # skip the sends that were queued behind a timeout
        try:
            if expected_count is not None:
                declared = self._connection.default_channel.queue_declare(QUEUE)
                if declared.message_count >= expected_count:
                    return
            for job_id in job_ids:
                self._app.send_task(TASK, (job_id,), connection=self._connection)
        except Exception:
            if self._reachable:
                log.warning(
                    "Broker connection failed; jobs stay queued in the database.", exc_info=True
                )
            self._reachable = False
            self._failed_at = time.monotonic()
            failed_connection, self._connection = self._connection, self._connection.clone()
            failed_connection.collect()
        else:
            self._reachable = True
