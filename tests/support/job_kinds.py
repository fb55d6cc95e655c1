"""Kinds of job that fail in controlled ways. As a program, this is a job process that runs them."""

import os
import signal
import time
from pathlib import Path

from kinfill.db.blobs import write_blob
from kinfill.errors import Fault, InvalidInputError
from kinfill.services.jobs.kind import FanOut, JobKind
from kinfill_workers.job_process import serve_jobs

SECRET = "zq" + "SECRETqz"


def store_result(context):
    """Each run that commits leaves a blob, and a second would break the blobs' primary key."""
    return lambda session: write_blob(session, context.job.id, "result", str(os.getpid()).encode())


def wait_for_file(context):
    while not Path(context.job.payload["file"]).exists():
        context.progress(0.5)
        time.sleep(0.01)
    return store_result(context)


def block_process(context):
    time.sleep(600)


def kill_process(context):
    os.kill(os.getpid(), signal.SIGKILL)


def allocate_memory(context):
    buffers = []
    for _ in range(40):
        buffers.append(b"x" * 20 * 2**20)
        time.sleep(0.05)
    return store_result(context)


def raise_input_error(context):
    raise InvalidInputError("No such column.", faults=[Fault("/columns/x", "Unknown.")])


def print_secret(context):
    print(SECRET, flush=True)
    os.write(2, SECRET.encode())
    raise ValueError(SECRET)


def fail_in_commit(context):
    def write_and_raise(session):
        store_result(context)(session)
        raise ValueError(SECRET)

    return write_and_raise


def split_job(context):
    payload = context.job.payload
    return FanOut(payload["kind"], [payload] * payload["parts"])


def build_marker_writer(name):
    return lambda session, job: write_blob(session, job.id, name, b"")


KINDS = {
    compute.__name__: JobKind(
        compute, gather=build_marker_writer("gathered"), abandon=build_marker_writer("abandoned")
    )
    for compute in (
        store_result,
        wait_for_file,
        block_process,
        kill_process,
        allocate_memory,
        raise_input_error,
        print_secret,
        fail_in_commit,
        split_job,
    )
}

if __name__ == "__main__":
    serve_jobs(KINDS, warm_up=lambda: None)
