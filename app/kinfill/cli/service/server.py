"""The processes of `kinfill serve`: the API's and, without a broker, the job runner."""

import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing.process import BaseProcess
from types import FrameType

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from kinfill.cli.service.startup import try_migrating
from kinfill.errors import InvalidInputError, KinfillError
from kinfill.logs import configure_logging, silence_native_errors
from kinfill.services.system.kernels import freeze_allocations, warm_serving
from kinfill.settings import Settings

_CLOSING_SECONDS = 8  # to store the last audit events

log = logging.getLogger(__name__)


def run_server(settings: Settings, host: str, port: int, workers: int, demo: bool) -> None:
    configure_logging(settings.log_level)
    # uvicorn drains on these signals and then raises them again.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: sys.exit())
    listener = _bind_socket(host, port)
    try_migrating(settings)  # failing that, the API keeps trying, and is not ready meanwhile
    config = uvicorn.Config(
        f"{__name__}:create_process_app",
        factory=True,
        workers=workers,
        loop="uvloop",
        http="kinfill.api.protocol:BoundedHttpProtocol",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        # Set here, so that they also reach CORS preflights and uvicorn's own error responses.
        headers=[("cache-control", "no-store"), ("x-content-type-options", "nosniff")],
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
        timeout_graceful_shutdown=settings.drain_seconds,
        timeout_worker_healthcheck=60,
    )
    url = _get_local_url(listener)
    log.info("Serving.", extra={"url": url, "workers": workers})
    if demo:
        threading.Thread(target=_run_demo, args=(url, settings), daemon=True).start()
    with nullcontext() if settings.broker_url else _run_embedded_runner():
        if workers > 1:
            processes = Multiprocess(config, sockets=[listener])
            processes.run()
            started = all(
                process.exitcode in (0, -signal.SIGTERM, -signal.SIGINT)
                for process in processes.processes
            )
        else:
            server = uvicorn.Server(config)
            server.run(sockets=[listener])
            started = server.started
    if not started:
        raise KinfillError("The API could not start. The log above says why.")


def create_process_app() -> ASGIApp:
    """Called by uvicorn, once in each API process."""
    settings = Settings()
    silence_native_errors()
    configure_logging(settings.log_level)
    _limit_shutdown_time(settings.drain_seconds + _CLOSING_SECONDS)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=(parent,), daemon=True).start()

    with freeze_allocations():
        from kinfill.api.app import create_app

        app = create_app(settings)
    if parent:
        warm_serving()  # its siblings may have reported ready, so it must be warm before serving
    return app


def _limit_shutdown_time(seconds: int) -> None:
    """Raise SIGALRM `seconds` after a stop signal, in case shutdown blocks on the database."""
    drain = signal.getsignal(signal.SIGTERM)

    def handle_signal(number: int, frame: FrameType | None) -> None:
        signal.alarm(seconds)
        if callable(drain):
            drain(number, frame)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle_signal)


def _stop_after(parent: BaseProcess) -> None:
    """An orphan would keep the port from a restarted server."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def _run_embedded_runner() -> Iterator[None]:
    """Restart the runner if it exits. When its input closes, it requeues its jobs and exits."""
    reader, writer = os.pipe()
    closed = threading.Event()
    errors = os.dup(2)

    def supervise_runner() -> None:
        # The runner inherits this, so Ctrl+C reaches it only as the end of its input.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        command = [sys.executable, "-P", "-m", "kinfill_workers.embedded"]
        while not closed.is_set():
            code = subprocess.call(command, stdin=reader, stderr=errors)
            if not closed.wait(1):
                log.warning("The job runner ended; restarting it.", extra={"exit_code": code})

    thread = threading.Thread(target=supervise_runner, daemon=True)
    thread.start()
    try:
        yield
    finally:
        closed.set()
        os.close(writer)
        thread.join(10)


def _bind_socket(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InvalidInputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    return listener


def _get_local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _run_demo(url: str, settings: Settings) -> None:
    import httpx

    from kinfill.api.demo import run_demo

    print("Starting. The very first start compiles the engine, which takes a while.", flush=True)
    with httpx.Client(trust_env=False) as client:
        while True:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health/ready").is_success:
                    break
            time.sleep(0.2)
    run_demo(url, settings)
