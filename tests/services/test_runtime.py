"""Parts of an API process, on a real database and without HTTP."""

import asyncio
import errno
import math
import os
import runpy
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import select, update
from starlette.exceptions import HTTPException

from kinfill.api.bodies.streaming import read_limited_body
from kinfill.api.problems import build_problem_response
from kinfill.db.base import get_utc_now
from kinfill.db.connection import Database, DatabaseUnavailableError
from kinfill.db.migrate import migrate_database
from kinfill.db.tables.access import KeyRow
from kinfill.db.tables.activity import AuditBatchRow
from kinfill.errors import InvalidInputError, RateLimitedError
from kinfill.services.request.access import Principal, hash_key
from kinfill.services.request.audit import encode_event, list_events
from kinfill.services.request.paging import Paging
from kinfill.services.request.telemetry import TelemetryBuffer
from kinfill.services.runtime.bootstrap_key import install_bootstrap_key
from kinfill.services.runtime.retention import delete_expired_rows
from kinfill.services.serving import model_cache
from kinfill.services.serving.rate_limits import RateLimits
from kinfill.services.system.file_process_pool import FileProcessPool
from kinfill.services.system.temp_directory import TempDirectory, remove_orphans
from kinfill.settings import Settings


@pytest.fixture
def database(database_url):
    with closing(Database(Settings(database_url=database_url))) as database:
        migrate_database(database)
        yield database


def test_a_rate_limit_counts_what_other_processes_admitted(database):
    principal = Principal("key_1", "form", "default", "impute", 3, math.inf)

    async def run_scenario():
        buffers = TelemetryBuffer(database), TelemetryBuffer(database)
        here, there = map(RateLimits, buffers)
        for _ in range(2):
            await there.sync_usage([principal])
            here.admit_request(principal, 3)
            await buffers[0].flush()
            await there.sync_usage([principal])
        there.admit_request(principal, 3)
        with pytest.raises(RateLimitedError):
            there.admit_request(principal, 3)

    asyncio.run(run_scenario())


def test_a_new_admin_key_replaces_the_old_and_a_revoked_one_stays_revoked(database):
    def list_keys_after_start(secret):
        install_bootstrap_key(Settings(admin_key=secret), database)
        with database.begin_read() as session:
            return session.scalars(select(KeyRow.digest).filter_by(revoked_at=None)).all()

    assert list_keys_after_start("old") == list_keys_after_start("old") == [hash_key(b"old")]
    assert list_keys_after_start("new") == [hash_key(b"new")]
    with database.begin_write() as session:
        session.execute(update(KeyRow).values(revoked_at=get_utc_now()))
    assert list_keys_after_start("new") == []


@pytest.mark.parametrize(("days", "kept"), [(None, 2), (30, 1)])
def test_audit_events_are_deleted_only_past_their_days(database, days, kept):
    with database.begin_write() as session:
        for age in (29, 31):
            created = {"project_id": "default", "created_at": get_utc_now() - timedelta(days=age)}
            session.add(AuditBatchRow(id=f"aud_{age}", action="impute", events=b"", **created))
    delete_expired_rows(Settings(audit_days=days), database)
    with database.begin_read() as session:
        assert sorted(session.scalars(select(AuditBatchRow.id))) == ["aud_29", "aud_31"][:kept]


def test_events_wait_out_an_outage_and_only_the_oldest_are_dropped(database, monkeypatch):
    monkeypatch.setattr("kinfill.services.request.telemetry.MAX_WAITING_EVENTS", 2000)
    principal, telemetry = (
        Principal("key_1", "form", "default", "impute", None, math.inf),
        TelemetryBuffer(database),
    )

    def record_events(seeds):
        for seed in seeds:
            telemetry.record_event(
                "default", encode_event(principal, "id", "impute", None, seed=seed)
            )

    @contextmanager
    def fail_commit():
        with Database.begin_write(database) as session:
            yield session
            raise DatabaseUnavailableError

    record_events(range(2500))
    with monkeypatch.context() as outage:
        outage.setattr(database, "begin_write", fail_commit)
        with pytest.raises(DatabaseUnavailableError):
            asyncio.run(telemetry.flush())
    assert telemetry.counts["audit_lost", "default", "", ""] == 1000
    record_events(range(2500, 2600))
    asyncio.run(telemetry.flush())
    stored = list_events(database, "default", None, Paging(5000, None)).data
    assert [event.seed for event in stored] == list(range(2599, 999, -1))


def test_a_body_that_stalls_is_rejected(monkeypatch):
    monkeypatch.setattr("kinfill.api.bodies.streaming._STALL_SECONDS", 0.01)
    with pytest.raises(HTTPException) as stalled:
        asyncio.run(read_limited_body({"headers": []}, asyncio.Queue().get, 100))
    response, code = build_problem_response(stalled.value, "id")
    assert (response.status_code, code) == (408, "request_timeout")


def test_a_cold_model_is_read_once_however_many_request_it(monkeypatch, database):
    reads, model = [], SimpleNamespace(nbytes=0, disclosure=None)
    monkeypatch.setattr(model_cache, "read_model", lambda *_: reads.append(1) or model)
    cache = model_cache.ModelCache(database, 100)

    async def request_model():
        await asyncio.gather(*(cache.load_model("ver_1") for _ in range(5)))

    asyncio.run(request_model())
    assert len(reads) == 1
    assert cache.get("ver_1") is not None
    cache.retain_versions({"ver_2": 0})
    assert cache.get("ver_1") is None


def test_files_of_a_killed_process_are_removed_and_those_in_use_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    leave = (
        "from kinfill.services.system.temp_directory import TempDirectory\n"
        "TempDirectory().file.write_text('x')"
    )
    subprocess.run([sys.executable, "-c", leave], env=os.environ | {"TMPDIR": tmp_path}, check=True)
    in_use = TempDirectory()
    assert len([os.utime(directory, (0, 0)) for directory in tmp_path.iterdir()]) == 2
    remove_orphans()
    assert list(tmp_path.iterdir()) == [in_use.directory]
    in_use.remove()


def test_a_file_process_that_dies_is_replaced(tmp_path):
    crash = tmp_path / "crash.py"
    crash.write_text("import os; os._exit(9)")
    file_pool = FileProcessPool()
    with pytest.raises(InvalidInputError):
        file_pool.run_task(runpy.run_path, crash)
    assert file_pool.run_task(os.path.exists, crash)
    file_pool.stop_idle_workers(0)


def test_a_foreign_errors_text_is_not_shown():
    response, code = build_problem_response(ValueError("SECRET"), "id")
    assert (response.status_code, code) == (500, "internal_error")
    assert b"SECRET" not in response.body
    assert build_problem_response(OSError(errno.ENOSPC, ""), "id")[0].status_code == 507
