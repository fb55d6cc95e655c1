"""PostgreSQL as institutions run it: pooled, failing over, restricted or in a legacy encoding."""

import subprocess
from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import event, func, make_url, select

from kinfill.db.backup import write_backup
from kinfill.db.blobs import delete_blobs, write_blob
from kinfill.db.connection import DatabasePermissionError, DatabaseReadOnlyError
from kinfill.db.purges import PendingPurge, purge_pending
from kinfill.errors import InvalidInputError
from kinfill.services.jobs.scheduling import find_next_job
from tests.support.job_kinds import KINDS
from tests.support.jobs import run_queued_jobs
from tests.support.processes import KINFILL, build_environment
from tests.support.servers import PgBouncer, Postgres
from tests.support.waiting import wait_until

SESSION_COUNT = 4


@pytest.fixture(scope="module")
def pgbouncer(postgres):
    with closing(PgBouncer(postgres)) as pooler:
        yield pooler


@pytest.fixture
def pooled(postgres, pgbouncer, open_jobs):
    jobs = open_jobs(pgbouncer.reroute_url(postgres.new_database()))
    query_every_session(jobs.database, "SELECT 1")  # opens them
    return jobs


def connect_to(database):
    return psycopg.connect(str(database.engine.url.set(drivername="postgresql")))


def query_every_session(database, statement):
    """Each open transaction holds one of the pooler's sessions."""
    with ExitStack() as stack:
        connections = [stack.enter_context(connect_to(database)) for _ in range(SESSION_COUNT)]
        return {connection.execute(statement).fetchone()[0] for connection in connections}


def count_pending_after_purge(database):
    purge_pending(database)
    with database.begin_read() as session:
        return session.scalar(select(func.count()).select_from(PendingPurge))


def test_repeated_statements_and_a_backup_work_through_a_transaction_pooler(pooled, tmp_path):
    job_ids = [pooled.submit_job("store_result") for _ in range(12)]
    assert {find_next_job(pooled.database) for _ in range(12)} == {job_ids[0]}
    run_queued_jobs(pooled.settings, KINDS)
    assert {pooled.get_job(job_id).status for job_id in job_ids} == {"succeeded"}
    assert write_backup(pooled.settings, tmp_path / "backup") > len(job_ids)


@pytest.mark.parametrize(
    "blocker",
    ["DECLARE held CURSOR FOR SELECT * FROM blobs; FETCH 1 FROM held", "LOCK blobs IN SHARE MODE"],
    ids=["cursor", "lock"],
)
def test_a_purge_through_a_pooler_times_out_and_leaves_no_setting(pooled, blocker, monkeypatch):
    monkeypatch.setattr("kinfill.db.purges._VACUUM_SECONDS", 0.5)
    database, changed_counts = pooled.database, set()
    with database.begin_write() as session:
        write_blob(session, "deleted", "name", b"data")

    @event.listens_for(database.engine, "after_cursor_execute")
    def inspect_other_sessions(*arguments):
        changed = (
            "SELECT count(*) FROM pg_settings WHERE name LIKE '%timeout' AND source = 'session'"
        )
        changed_counts.update(query_every_session(database, changed))

    with connect_to(database) as holder:
        if "CURSOR" in blocker:
            holder.execute(blocker)
        with database.begin_write() as session:
            delete_blobs(session, "deleted")
        if "LOCK" in blocker:
            holder.execute(blocker)
        assert count_pending_after_purge(database) == 1
    wait_until(lambda: count_pending_after_purge(database) == 0, "the purge")
    assert changed_counts == {0}


def test_writes_are_refused_on_a_standby_and_resume_once_it_is_promoted(
    postgres, open_jobs, auto_close
):
    url = postgres.new_database()
    job_id = open_jobs(url).submit_job("store_result")
    standby = auto_close(Postgres(primary=postgres))
    jobs = open_jobs(str(make_url(url).set(port=standby.port)))
    assert jobs.get_job(job_id).status == "queued"
    for write in (jobs.claim_next_job, lambda: jobs.submit_job("store_result")):
        with pytest.raises(DatabaseReadOnlyError):
            write()
    hosts = f"host=127.0.0.1:{standby.port}&host=127.0.0.1:{postgres.port}"
    both = f"postgresql://kinfill@/{make_url(url).database}?{hosts}&target_session_attrs=read-write"
    open_jobs(both).submit_job("store_result")
    with standby.connect() as connection:
        connection.execute("SELECT pg_promote()")
    assert jobs.claim_next_job().job_id == job_id


def test_a_refused_write_replaces_every_pooled_connection(postgres, open_jobs):
    url = postgres.new_database()
    alter = f"ALTER DATABASE {make_url(url).database} SET default_transaction_read_only = "
    jobs = open_jobs(url)  # the migration's connection is not kept
    with postgres.connect() as connection:
        connection.execute(alter + "on")  # a session keeps the value that it starts with
        with jobs.database.engine.connect(), jobs.database.engine.connect():
            connection.execute(alter + "off")
    with pytest.raises(DatabaseReadOnlyError):
        jobs.submit_job("store_result")
    for _ in range(2):
        jobs.submit_job("store_result")


@pytest.mark.parametrize("revoked", ["CREATE", "ALL"])
def test_a_role_that_cannot_create_tables_is_told_the_grant(postgres, revoked, open_jobs):
    url = make_url(postgres.new_database())
    with postgres.connect(url.database) as connection:
        connection.execute(f"CREATE ROLE {url.database} LOGIN")
        connection.execute(f"REVOKE {revoked} ON SCHEMA public FROM PUBLIC")
    with pytest.raises(DatabasePermissionError, match="GRANT USAGE, CREATE"):
        open_jobs(str(url.set(username=url.database)))


def test_a_role_that_does_not_own_the_tables_is_refused_at_startup(postgres, open_jobs, tmp_path):
    url = open_jobs(postgres.new_database()).database.engine.url
    role, role_url = url.database, str(url.set(username=url.database))
    with postgres.connect(url.database) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
        env = build_environment(database_url=role_url)
        done = subprocess.run(
            [KINFILL, "serve", "--port=0"], env=env, cwd=tmp_path, capture_output=True, timeout=60
        )
        assert done.returncode == 1
        assert done.stderr.decode().startswith(f"Error: The role {role} does not own the table")
        connection.execute(f"GRANT kinfill TO {role}")
    open_jobs(role_url).submit_job("store_result")


def test_a_sql_ascii_database_stores_any_text(postgres, open_jobs):
    jobs = open_jobs(postgres.new_database(options="TEMPLATE template0 ENCODING SQL_ASCII"))
    job = jobs.get_job(jobs.submit_job("store_result", "größe 体重", column="größe 体重"))
    assert (job.project_id, job.payload) == ("größe 体重", {"column": "größe 体重"})


def test_a_latin1_database_names_the_cause_of_refused_text(postgres, open_jobs):
    jobs = open_jobs(postgres.new_database(options="TEMPLATE template0 ENCODING LATIN1"))
    assert jobs.get_job(jobs.submit_job("store_result", "größe")).project_id == "größe"
    with pytest.raises(InvalidInputError, match="encoding"):
        jobs.submit_job("store_result", "体重")
