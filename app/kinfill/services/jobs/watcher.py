"""Let requests wait for jobs. One query polls for all of a process's waiting requests.

LISTEN would avoid the poll, but neither SQLite nor a transaction pooler supports it.
"""

import asyncio
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import batched

from sqlalchemy import select

from kinfill.db.connection import Database, DatabaseUnavailableError
from kinfill.db.tables.jobs import UNFINISHED, Job
from kinfill.errors import UnavailableError

POLL_SECONDS = 0.05
MAX_PROJECT_WAITERS = 1000
_IDS_PER_QUERY = 10_000  # below either database's limit on parameters


class JobWatcher:
    """Only the event loop may call it."""

    def __init__(self, database: Database):
        self._database = database
        self._job_ids: dict[asyncio.Future[None], str] = {}  # by waiter
        self._waiter_counts: Counter[str] = Counter()  # by project
        self._poller: asyncio.Task[None] | None = None

    async def wait_for_end(
        self, project: str, job_id: str, seconds: float, interruption: asyncio.Future[None]
    ) -> None:
        """Return when the job has ended, `seconds` have passed or `interruption` is done."""
        if self._waiter_counts[project] >= MAX_PROJECT_WAITERS:
            raise UnavailableError(
                f"{MAX_PROJECT_WAITERS:,} requests of this project are waiting for jobs already.",
                code="overloaded",
            )
        waiter = asyncio.get_running_loop().create_future()
        self._job_ids[waiter] = job_id
        self._waiter_counts[project] += 1
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll_jobs())
        try:
            await asyncio.wait(
                [waiter, interruption], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            del self._job_ids[waiter]
            self._waiter_counts[project] -= 1

    async def _poll_jobs(self) -> None:
        while self._job_ids:
            polled = dict(self._job_ids)
            with suppress(DatabaseUnavailableError):  # the outage may end before the waits do
                unfinished = await asyncio.to_thread(self._find_unfinished, set(polled.values()))
                for waiter, job_id in polled.items():
                    if job_id not in unfinished and not waiter.done():
                        waiter.set_result(None)
            await asyncio.sleep(POLL_SECONDS)

    def _find_unfinished(self, job_ids: Collection[str]) -> set[str]:
        unfinished = select(Job.id).where(Job.status.in_(UNFINISHED))
        with self._database.begin_read() as session:
            return {
                job_id
                for batch in batched(job_ids, _IDS_PER_QUERY, strict=False)
                for job_id in session.scalars(unfinished.where(Job.id.in_(batch)))
            }
