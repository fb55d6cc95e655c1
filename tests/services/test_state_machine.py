from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from kinfill.db.blobs import write_blob
from kinfill.db.tables.jobs import Job
from kinfill.errors import KinfillError
from kinfill.services.jobs.execution import execute_job
from kinfill.services.jobs.queue import QueueFullError, measure_backlog
from kinfill.services.jobs.scheduling import find_next_job
from tests.support.job_kinds import KINDS, SECRET
from tests.support.jobs import run_queued_jobs


def build_commit(claim):
    return lambda session: write_blob(session, claim.job_id, f"by {claim.token}", b"")


def expire_leases(jobs):
    with jobs.database.begin_write() as session:
        session.execute(update(Job).where(Job.lease_ends.is_not(None)).values(lease_ends=0))


def split_job(jobs, parts, kind="store_result"):
    parent = jobs.submit_job("split_job", kind=kind, parts=parts)
    execute_job(jobs, jobs.claim_job(parent), lambda fraction: None, {})
    return parent, [part.id for part in jobs.list_parts(parent)]


def test_only_one_of_many_workers_claims_a_job(jobs):
    job = jobs.submit_job("store_result")
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(jobs.claim_job, [job] * 8))
    assert sum(claim is not None for claim in claims) == 1


def test_a_rolled_back_request_leaves_no_job(jobs):
    def submit_request():
        with jobs.database.begin_write() as session:
            jobs.queue.enqueue_job(session, "project", "store_result", {})
            raise KeyError

    with pytest.raises(KeyError):
        submit_request()
    assert jobs.claim_next_job() is None


def test_a_worker_that_lost_its_lease_can_change_nothing(jobs):
    job = jobs.submit_job("store_result")
    late = jobs.claim_job(job)
    assert jobs.retry_expired() == []
    expire_leases(jobs)
    assert jobs.retry_expired() == [late]
    current = jobs.claim_job(job)

    assert not jobs.renew_lease(late, 0.9)
    assert not jobs.complete_job(late, build_commit(late))
    jobs.fail_job(late, KinfillError("Late."))
    jobs.release_claim(late)
    assert (jobs.get_job(job).status, jobs.get_job(job).progress) == ("running", 0)

    assert jobs.complete_job(current, build_commit(current))
    assert not jobs.complete_job(current, build_commit(current))
    assert jobs.list_blobs(job) == {"by 2"}


def test_a_heartbeat_renews_a_lease_that_nobody_took(jobs):
    claim = jobs.claim_job(jobs.submit_job("store_result"))
    expire_leases(jobs)
    assert jobs.renew_lease(claim, 0.25)
    assert jobs.retry_expired() == []


def test_a_job_fails_after_three_lost_workers_and_handing_back_does_not_count(jobs):
    job = jobs.submit_job("store_result")
    for _ in range(5):
        jobs.release_claim(jobs.claim_job(job))
    for expected in ("queued", "queued", "failed"):
        jobs.claim_job(job)
        expire_leases(jobs)
        jobs.retry_expired()
        assert jobs.get_job(job).status == expected
    assert jobs.get_job(job).error["code"] == "worker_lost"
    assert jobs.list_blobs(job) == {"abandoned"}


def test_cancel_beats_a_result_but_not_a_finished_job(jobs):
    canceled, finished = jobs.submit_job("store_result"), jobs.submit_job("store_result")
    claim = jobs.claim_job(canceled)
    assert jobs.cancel_job(canceled).status == jobs.cancel_job(canceled).status == "canceled"
    assert not jobs.complete_job(claim, build_commit(claim))
    assert jobs.list_blobs(canceled) == {"abandoned"}
    run_queued_jobs(jobs.settings, KINDS)
    assert jobs.cancel_job(finished).status == "succeeded"


def test_failures_keep_a_safe_reason_and_no_half_result(jobs):
    refused, failed_commit = jobs.submit_job("raise_input_error"), jobs.submit_job("fail_in_commit")
    run_queued_jobs(jobs.settings, KINDS)
    assert jobs.get_job(refused).error == {
        "code": "invalid_input",
        "detail": "No such column.",
        "errors": [{"pointer": "/columns/x", "detail": "Unknown."}],
    }
    assert jobs.get_job(failed_commit).error["code"] == "internal_error"
    assert SECRET not in str(jobs.get_job(failed_commit).error)
    assert jobs.list_blobs(failed_commit) == {"abandoned"}


def test_parts_that_finish_together_complete_their_parent_once(jobs):
    parent, parts = split_job(jobs, 12)
    claims = [jobs.claim_job(part) for part in parts]
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda claim: jobs.complete_job(claim, build_commit(claim)), claims))
    assert (jobs.get_job(parent).status, jobs.get_job(parent).progress) == ("succeeded", 1)
    assert jobs.list_blobs(parent) == {"gathered"}


def test_a_parent_sums_its_parts_progress_and_needs_no_lease(jobs):
    parent, parts = split_job(jobs, 4)
    first, second = jobs.claim_job(parts[0]), jobs.claim_job(parts[1])
    jobs.complete_job(first, build_commit(first))
    jobs.renew_lease(second, 0.5)
    expire_leases(jobs)
    assert jobs.retry_expired() == [second]
    assert (jobs.get_job(parent).status, jobs.get_job(parent).progress) == ("running", 0.375)


def test_a_job_split_into_nothing_is_complete(jobs):
    parent, _ = split_job(jobs, 0)
    assert jobs.get_job(parent).status == "succeeded"


def test_canceling_a_parent_stops_its_parts(jobs):
    parent, parts = split_job(jobs, 3)
    claim = jobs.claim_job(parts[0])
    jobs.cancel_job(parent)
    assert not jobs.renew_lease(claim, 0.5)
    assert jobs.claim_job(parts[1]) is None


def test_a_failed_part_fails_its_parent(jobs):
    parent, _ = split_job(jobs, 3, kind="raise_input_error")
    run_queued_jobs(jobs.settings, KINDS)
    assert jobs.get_job(parent).error["detail"] == "No such column."
    assert jobs.list_blobs(parent) == {"abandoned"}


def test_a_full_queue_rejects_and_parts_neither_count_nor_go_first(open_jobs, database_url):
    jobs = open_jobs(database_url, max_queued_jobs=2)
    split_job(jobs, 5)
    first, _ = jobs.submit_job("store_result"), jobs.submit_job("store_result")
    with pytest.raises(QueueFullError):
        jobs.submit_job("store_result")
    assert find_next_job(jobs.database) == first
    with jobs.database.begin_read() as session:
        assert measure_backlog(session)[:2] == (7, 0)
