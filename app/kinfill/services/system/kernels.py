"""Compile or load the engine's kernels. File locks divide the compiling among processes."""

import gc
import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from filelock import FileLock, Timeout


@contextmanager
def freeze_allocations() -> Iterator[None]:
    """Exclude objects allocated in the block, such as modules, from garbage collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@cache
def warm_serving() -> None:
    """Also waits for a job process that is still warming, so that a ready API's jobs start now."""
    _share_serving_steps()
    with _lock_compilation("training"):
        pass


def warm_training() -> None:
    from kinfill.engine.warmup import warm_up_training  # it must load outside the lock

    with _lock_compilation("training"):
        _share_serving_steps()
        warm_up_training()


def _share_serving_steps() -> None:
    """Run the steps that no other process is compiling, and then wait for the rest."""
    from kinfill.engine.warmup import SERVING_STEPS

    for blocking in (False, True):
        for warm_step in SERVING_STEPS:
            with suppress(Timeout), _lock_compilation(warm_step.__name__, blocking):
                warm_step()


@contextmanager
def _lock_compilation(name: str, blocking: bool = True) -> Iterator[None]:
    from kinfill.engine.core.jit import get_cache_directory

    install = hashlib.sha256(__file__.encode()).hexdigest()[:12]
    with ExitStack() as stack:
        try:
            get_cache_directory().mkdir(parents=True, exist_ok=True)
            path = get_cache_directory() / f"{install}-{name}.lock"
            stack.enter_context(FileLock(path, blocking=blocking))
        except Timeout:
            raise
        except OSError:  # a read-only cache needs no lock
            pass
        yield
