"""Erase people from a project: datasets, then models, then outputs, then the database's files."""

import time
from contextlib import closing
from functools import partial

from kinfill.db.base import new_id
from kinfill.db.purges import PendingPurge, purge_pending
from kinfill.db.tables.erasures import ErasureRow
from kinfill.services.erasure.erasure_run import ErasureRun
from kinfill.services.erasure.searching import remove_people
from kinfill.services.jobs.kind import Commit, JobContext, JobKinds
from kinfill.services.jobs.queue import JobQueue
from kinfill.services.tasks.erasure_recomputing import resume_suspended_jobs
from kinfill.services.tasks.erasure_retraining import replace_stale_versions

# API processes poll for replaced models four times a second.
_CACHE_SECONDS = 0.6
# A purge that stays blocked is left to the sweeper.
_PURGE_ATTEMPTS, _PURGE_RETRY_SECONDS = 10, 0.3


def erase_people(context: JobContext, kinds: JobKinds) -> Commit:
    with closing(JobQueue(context.settings, kinds)) as queue:
        run = ErasureRun(context, queue)
        run.acquire_lock()
        remove_people(run)
        has_replaced = replace_stale_versions(run, partial(run.report_progress, 0.1, 0.7))
        caches_expire_at = time.monotonic() + _CACHE_SECONDS * has_replaced
        resume_suspended_jobs(run, partial(run.report_progress, 0.7, 1.0))
        _wipe_deleted_bytes(run)
        time.sleep(max(caches_expire_at - time.monotonic(), 0))
    return lambda session: run.request.record_audit_event(session, "erasure.complete", run.id)


def _wipe_deleted_bytes(run: ErasureRun) -> None:
    purge_id = new_id("purge")
    with run.begin_step() as (session, _):
        session.add(PendingPurge(id=purge_id))
        session.get_one(ErasureRow, run.id).purge_id = purge_id
    for _ in range(_PURGE_ATTEMPTS):
        purge_pending(run.database)
        with run.database.begin_read() as session:
            if session.get(PendingPurge, purge_id) is None:
                return
        time.sleep(_PURGE_RETRY_SECONDS)
