"""The outbox and its dispatcher, on real databases and loopback receivers."""

import asyncio
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings, strategies
from sqlalchemy import delete, select, update

from kinfill.db.base import get_utc_now, new_id
from kinfill.db.tables.webhooks import DeliveryRow, WebhookRow
from kinfill.errors import InvalidInputError
from kinfill.services.events.outbox import record_event
from kinfill.services.runtime.retention import delete_expired_rows
from kinfill.services.webhooks import attempts, sending
from kinfill.services.webhooks.attempts import Attempt, AttemptResult
from kinfill.services.webhooks.destinations import parse_destination
from kinfill.services.webhooks.dispatcher import MAX_WEBHOOK_SENDERS, WebhookDispatcher
from kinfill.settings import Settings, read_settings
from tests.support.job_kinds import KINDS, SECRET
from tests.support.jobs import run_queued_jobs
from tests.support.receivers import Receiver
from tests.support.waiting import wait_until

JOB_EVENTS = ["job.succeeded", "job.failed", "job.canceled"]


@pytest.fixture
def receiver(auto_close):
    return auto_close(Receiver())


def add_webhook(database, receiver, events=JOB_EVENTS, project="project"):
    row = WebhookRow(
        id=new_id("hook"), project_id=project, url=receiver.url, events=events, signing_key=b"key"
    )
    with database.begin_write() as session:
        session.add(row)
    return row.id


def add_events(database, count=1):
    with database.begin_write() as session:
        for index in range(count):
            record_event(session, "project", "job.succeeded", {"job": f"job_{index}"})


def list_deliveries(database):
    with database.begin_read() as session:
        return session.scalars(select(DeliveryRow).order_by(DeliveryRow.created_at)).all()


def make_due(database):
    with database.begin_write() as session:
        session.execute(update(DeliveryRow).filter_by(status="pending").values(due_at=0))


def dispatch_until(database, condition, dispatcher_count=1):
    async def run_dispatchers():
        allowed = Settings(webhook_hosts="127.0.0.1")
        dispatchers = [WebhookDispatcher(allowed, database) for _ in range(dispatcher_count)]
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.gather(*(dispatcher.start_senders() for dispatcher in dispatchers))
                await asyncio.sleep(0.01)
        await asyncio.gather(*(dispatcher.close() for dispatcher in dispatchers))

    asyncio.run(run_dispatchers())


def send_to(url, allowed_hosts=("127.0.0.1",)):
    attempt = Attempt("msg_1", 1, "wh_1", url, b"key", b"{}")
    return asyncio.run(sending.send_message(attempt, allowed_hosts))


def test_each_job_has_one_event_for_its_end_and_its_parts_have_none(jobs, receiver):
    add_webhook(jobs.database, receiver)
    add_webhook(jobs.database, receiver, ["drift.detected"])
    add_webhook(jobs.database, receiver, project="other")
    canceled = jobs.submit_job("store_result", values=[SECRET])
    expected = {
        canceled: ("job.canceled", None),
        jobs.submit_job("store_result"): ("job.succeeded", None),
        jobs.submit_job("fail_in_commit"): ("job.failed", "internal_error"),
        jobs.submit_job("split_job", kind="store_result", parts=3): ("job.succeeded", None),
        jobs.submit_job("split_job", kind="raise_input_error", parts=3): (
            "job.failed",
            "invalid_input",
        ),
    }
    for _ in range(2):
        jobs.cancel_job(canceled)
    run_queued_jobs(jobs.settings, KINDS)
    assert len(list_deliveries(jobs.database)) == len(expected)

    dispatch_until(jobs.database, lambda: len(receiver.messages) == len(expected))
    bodies = [message.json for message in receiver.messages]
    assert {b["data"]["job"]: (b["type"], b["data"]["error_code"]) for b in bodies} == expected
    assert SECRET not in str(bodies)


def test_a_rolled_back_transaction_leaves_no_event(jobs, receiver):
    add_webhook(jobs.database, receiver)
    job_id = jobs.submit_job("store_result")
    with jobs.database.begin_write() as session:
        jobs.queue.cancel_job(session, job_id)
        assert session.scalar(select(DeliveryRow))
        session.rollback()
    assert list_deliveries(jobs.database) == []


def test_an_event_survives_the_concurrent_deletion_of_its_webhook(open_jobs, postgres, receiver):
    database = open_jobs(postgres.new_database()).database
    add_webhook(database, receiver)
    with ThreadPoolExecutor(1) as pool, postgres.connect() as observer:
        with database.begin_write() as session:
            session.execute(delete(WebhookRow))
            recording = pool.submit(add_events, database)
            blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"
            wait_until(lambda: observer.execute(blocked).fetchone(), "the lock wait")
        recording.result()
    assert list_deliveries(database) == []


def test_concurrent_dispatchers_send_each_message_once(database, receiver):
    add_webhook(database, receiver)
    add_events(database, 30)
    dispatch_until(
        database, lambda: all(row.status == "delivered" for row in list_deliveries(database)), 3
    )
    sent_ids = sorted(message.headers["webhook-id"] for message in receiver.messages)
    assert sent_ids == sorted(row.id for row in list_deliveries(database))


def test_a_stalled_receiver_delays_no_other(database, receiver, auto_close):
    stalled = auto_close(Receiver())
    stalled.may_respond.clear()
    add_webhook(database, stalled)
    add_webhook(database, receiver)
    add_events(database, 10)

    def release_when_others_arrived():
        if len(receiver.messages) < 10 or len(stalled.messages) < MAX_WEBHOOK_SENDERS:
            return False
        assert len(stalled.messages) == MAX_WEBHOOK_SENDERS
        stalled.may_respond.set()
        return True

    dispatch_until(database, release_when_others_arrived)


def test_failures_back_off_until_the_attempts_are_exhausted(database, receiver):
    webhook_id = add_webhook(database, receiver)
    add_events(database)
    for number in range(1, attempts.MAX_ATTEMPTS + 1):
        make_due(database)
        attempt = attempts.claim_attempt(database, webhook_id)
        start_time = time.time()
        attempts.record_result(database, attempt, AttemptResult("http_status", 500))
        (row,) = list_deliveries(database)
        if number < attempts.MAX_ATTEMPTS:
            delay = min(2**number, 6 * 3600)
            assert start_time + delay - 0.01 <= row.due_at <= time.time() + 1.1 * delay
    assert (row.status, row.due_at, row.response_status) == ("failed", None, 500)
    assert attempts.claim_attempt(database, webhook_id) is None


def test_an_expired_lease_is_claimed_again_and_its_late_result_is_dropped(database, receiver):
    webhook_id = add_webhook(database, receiver)
    add_events(database)
    late = attempts.claim_attempt(database, webhook_id)
    assert attempts.claim_attempt(database, webhook_id) is None
    make_due(database)
    current = attempts.claim_attempt(database, webhook_id)
    attempts.record_result(database, current, AttemptResult(None, 200))
    attempts.record_result(database, late, AttemptResult("timeout"))
    (row,) = list_deliveries(database)
    assert (row.status, row.attempts, row.due_at, row.error) == ("delivered", 2, None, None)


def test_a_410_disables_the_webhook_and_finished_deliveries_expire(jobs, database, receiver):
    webhook_id = add_webhook(database, receiver)
    add_events(database, 2)
    attempt = attempts.claim_attempt(database, webhook_id)
    attempts.record_result(database, attempt, AttemptResult("http_status", 410))
    add_events(database)
    with database.begin_write() as session:
        session.execute(update(DeliveryRow).values(created_at=get_utc_now() - timedelta(days=31)))
    delete_expired_rows(jobs.settings, database)
    assert attempts.claim_attempt(database, webhook_id) is None
    assert [(row.status, row.error) for row in list_deliveries(database)] == [
        ("failed", "disabled")
    ]


def test_a_host_that_is_no_longer_listed_gets_nothing(receiver, auto_close):
    unlisted = auto_close(Receiver())
    assert send_to(unlisted.url, [receiver.host]).error == "host_not_allowed"
    assert send_to(unlisted.url, []).error == "host_not_allowed"
    assert unlisted.messages == []
    assert send_to(receiver.url, [receiver.host]) == AttemptResult(None, 204)


@pytest.mark.parametrize("status", [302, 307])
def test_neither_a_redirect_nor_a_proxy_variable_is_followed(
    status, receiver, auto_close, monkeypatch
):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://{receiver.host}")
    monkeypatch.setenv("no_proxy", "")
    redirecting = auto_close(Receiver(status, {"Location": receiver.url}))
    assert send_to(redirecting.url) == AttemptResult("http_status", status)
    assert (len(redirecting.messages), receiver.messages) == (1, [])


def test_retry_after_lengthens_the_delay_up_to_its_maximum(auto_close):
    result = send_to(auto_close(Receiver(429, {"Retry-After": "120"})).url)
    assert 120 <= attempts.compute_delay(1, result.retry_after_seconds) <= 132
    assert attempts.compute_delay(1, 10**9) <= 1.1 * attempts.MAX_DELAY_SECONDS


def test_a_timeout_and_a_refused_connection_are_named(monkeypatch):
    stalled = Receiver()
    stalled.may_respond.clear()
    with monkeypatch.context() as patch:
        patch.setattr(sending, "TIMEOUT_SECONDS", 0.2)
        assert send_to(stalled.url).error == "timeout"
    stalled.close()
    assert send_to(stalled.url).error == "connection_failed"


@pytest.mark.parametrize(
    ("certificate_host", "is_system_ca", "expected_error"),
    [
        ("127.0.0.1", True, None),
        ("127.0.0.1", False, "tls_failed"),
        ("other.example", True, "tls_failed"),
    ],
)
def test_https_verifies_the_chain_and_the_host_name(
    certificate_host, is_system_ca, expected_error, authority, ca_file, auto_close, monkeypatch
):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(certificate_host).configure_cert(context)
    if is_system_ca:
        monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    monkeypatch.setattr(sending, "_load_tls_context", sending._load_tls_context.__wrapped__)
    assert send_to(auto_close(Receiver(tls_context=context)).url).error == expected_error


# The remaining tests only parse: they open no connection.
ALLOWED_HOSTS = Settings(webhook_hosts="A.example, b.example:443,[::1]:8080").webhook_hosts


@pytest.mark.parametrize(
    "url",
    ["http://a.example:81/x?y", "HTTPS://A.EXAMPLE", "https://b.example", "http://[::1]:8080"],
)
def test_listed_hosts_are_accepted(url):
    parsed = parse_destination(url, ALLOWED_HOSTS)
    assert parse_destination(str(parsed), ALLOWED_HOSTS) == parsed


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://b.example", "KINFILL_WEBHOOK_HOSTS"),
        ("http://sub.a.example", "KINFILL_WEBHOOK_HOSTS"),
        ("http://a.example.c.example", "KINFILL_WEBHOOK_HOSTS"),
        ("http://c.example/#a.example", "KINFILL_WEBHOOK_HOSTS"),
        ("http://a.example@c.example", "user name"),
        ("ftp://a.example", "http://"),
        ("a.example/path", "http://"),
        ("http://a.example:70000", "port"),
        ("http://a.example/\r\nx", "not a valid URL"),
    ],
)
def test_other_urls_are_refused_with_the_cause(url, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_destination(url, ALLOWED_HOSTS)


URL_PIECES = ["a.example", "c.example", "xn--", "80", "é", "\ud800", *"@:/\\#?[]%. "]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(strategies.lists(strategies.sampled_from(URL_PIECES), max_size=6))
def test_any_url_is_refused_or_has_the_listed_host(pieces):
    try:
        url = parse_destination("http://" + "".join(pieces), ["a.example"])
    except InvalidInputError:
        return
    assert url.raw_host == b"a.example"


@pytest.mark.parametrize("entry", ["https://a.example", "*.example", "::1"])
def test_a_malformed_allowlist_entry_is_refused_at_startup(entry, monkeypatch):
    monkeypatch.setenv("KINFILL_WEBHOOK_HOSTS", f"b.example,{entry}")
    with pytest.raises(InvalidInputError, match=r"KINFILL_WEBHOOK_HOSTS: .*entry 2"):
        read_settings()
