"""How `/impute` shares its threads and its capacity between projects."""

import asyncio
import threading
from contextlib import ExitStack, suppress

import pytest

from kinfill.errors import UnavailableError
from kinfill.services.serving.admission import Admission
from kinfill.services.serving.fair_executor import MAX_THREADS, SHARED_THREADS, FairExecutor


class BlockedCalls:
    """Calls that record their start, and then block until they are released one at a time."""

    def __init__(self):
        self.executor = FairExecutor()
        self.started, self.tasks = [], []
        self._permits = threading.Semaphore(0)

    def submit_calls(self, project, count):
        for _ in range(count):
            call = self.executor.run_call(project, self._block_thread, project)
            self.tasks.append(asyncio.create_task(call))

    async def wait_for_starts(self, count, release_count=0):
        for _ in range(release_count):
            self._permits.release()
        async with asyncio.timeout(30):
            while len(self.started) < count:
                await asyncio.sleep(0.001)

    async def finish_calls(self):
        self._permits.release(len(self.tasks))
        await asyncio.wait_for(asyncio.gather(*self.tasks, return_exceptions=True), 30)
        self.executor.close()

    def _block_thread(self, project):
        self.started.append(project)
        self._permits.acquire(timeout=60)


def test_a_project_with_no_thread_starts_before_any_batch_has_ended():
    async def run_scenario():
        calls = BlockedCalls()
        calls.submit_calls("busy", 30)
        await calls.wait_for_starts(SHARED_THREADS)
        calls.submit_calls("other", 1)
        await calls.wait_for_starts(SHARED_THREADS + 1)
        assert calls.started == ["busy"] * SHARED_THREADS + ["other"]
        await calls.finish_calls()
        assert len(calls.started) == 31

    asyncio.run(run_scenario())


def test_when_every_thread_is_taken_a_new_project_waits_for_one_call():
    async def run_scenario():
        calls = BlockedCalls()
        for index in range(MAX_THREADS):
            calls.submit_calls(f"busy-{index}", 1)
        for index in range(MAX_THREADS):
            calls.submit_calls(f"busy-{index}", 3)
        await calls.wait_for_starts(MAX_THREADS)
        calls.submit_calls("other", 1)
        await asyncio.sleep(0)
        await calls.wait_for_starts(MAX_THREADS + 1, release_count=1)
        assert calls.started[MAX_THREADS:] == ["other"]
        await calls.finish_calls()

    asyncio.run(run_scenario())


def test_canceled_and_failing_calls_return_their_threads():
    async def run_scenario():
        calls = BlockedCalls()
        for _ in range(MAX_THREADS):
            with pytest.raises(ZeroDivisionError):
                await calls.executor.run_call("project", divmod, 1, 0)
        calls.submit_calls("project", 2 * SHARED_THREADS)
        await calls.wait_for_starts(SHARED_THREADS)
        for task in calls.tasks:
            task.cancel()
        calls.submit_calls("project", SHARED_THREADS)
        await calls.wait_for_starts(2 * SHARED_THREADS)
        await calls.finish_calls()
        assert len(calls.started) == 2 * SHARED_THREADS

    asyncio.run(run_scenario())


def test_a_project_that_fills_the_capacity_leaves_others_their_share():
    admission = Admission(12)

    def count_admitted(stack, project):
        with suppress(UnavailableError):
            for count in range(100):  # noqa: B007
                stack.enter_context(admission.reserve_capacity(project=project))
        return count

    for _ in range(2):  # the second round finds every unit returned
        with ExitStack() as stack:
            assert [count_admitted(stack, project) for project in "abca"] == [12, 6, 4, 0]
