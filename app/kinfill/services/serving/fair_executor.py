"""A thread pool that is shared fairly between projects. Only the event loop may call it."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

SHARED_THREADS = 4
# The threads beyond the shared ones are for projects that have none, one each.
MAX_THREADS = 16


class FairExecutor:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="impute")
        self._running_counts: Counter[str] = Counter()
        self._waiters: dict[str, deque[asyncio.Future[None]]] = {}  # in round-robin order

    async def run_call[Result, *Arguments](
        self, project: str, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call `function` in a thread, once it is `project`'s turn."""
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters.setdefault(project, deque()).append(waiter)
        self._assign_threads()
        try:
            await waiter
            return await loop.run_in_executor(self._threads, function, *arguments)
        finally:
            if not waiter.cancelled():
                self._running_counts[project] -= 1
                if project in self._waiters:  # behind the projects that arrived during the call
                    self._waiters[project] = self._waiters.pop(project)
                self._assign_threads()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _assign_threads(self) -> None:
        while self._waiters:
            project = min(self._waiters, key=self._running_counts.__getitem__)
            limit = SHARED_THREADS if self._running_counts[project] else MAX_THREADS
            if self._running_counts.total() >= limit:
                return
            waiters = self._waiters.pop(project)
            waiter = waiters.popleft()
            if waiters:
                self._waiters[project] = waiters
            if not waiter.cancelled():
                self._running_counts[project] += 1
                waiter.set_result(None)
