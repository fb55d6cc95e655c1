"""Threads and scheduling priority of background work."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

BACKGROUND_NICENESS = 10
_MAX_THREADS = 8  # more threads only contend for the GIL

ParallelMap = Callable[..., Iterator[Any]]


def get_thread_count() -> int:
    """The thread count for work that may use every core."""
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


@contextmanager
def open_parallel_map(threads: int) -> Iterator[ParallelMap]:
    """A `map`. Each task needs its own random generator, or results would depend on `threads`."""
    if threads == 1:
        yield map
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def lower_priority() -> None:
    """Lower the priority of every thread, and so of the threads and processes that they start.

    Not to SCHED_IDLE: beside any busy process that would leave a job a 300th of a core.
    """
    import psutil

    process = psutil.Process()
    niceness = max(process.nice(), BACKGROUND_NICENESS)
    # Linux keeps a priority for each thread. Elsewhere a thread's id is not a process id.
    for task_id in [thread.id for thread in process.threads()] if psutil.LINUX else [process.pid]:
        with suppress(OSError):  # it has ended
            os.setpriority(os.PRIO_PROCESS, task_id, niceness)
