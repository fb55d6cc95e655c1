"""Fixtures for tests of the job queue, its database and its workers."""

import pytest
import trustme
from sqlalchemy import select

from kinfill.db.blobs import Blob
from kinfill.db.migrate import migrate_database
from kinfill.db.tables.jobs import Job
from kinfill.services.jobs.state_machine import JobStateMachine
from kinfill.settings import Settings
from tests.support.job_kinds import KINDS
from tests.support.servers import Redis


class Jobs(JobStateMachine):
    """The state machine, with methods to submit and inspect jobs."""

    def submit_job(self, kind, /, project="project", **payload):
        with self.database.begin_write() as session:
            return self.queue.enqueue_job(session, project, kind, payload).id

    def cancel_job(self, job_id):
        with self.database.begin_write() as session:
            return self.queue.cancel_job(session, job_id)

    def get_job(self, job_id):
        with self.database.begin_read() as session:
            return session.get(Job, job_id)

    def list_parts(self, job_id):
        with self.database.begin_read() as session:
            return session.scalars(select(Job).filter_by(parent_id=job_id)).all()

    def list_blobs(self, job_id):
        with self.database.begin_read() as session:
            return set(session.scalars(select(Blob.name).filter_by(owner=job_id)))


@pytest.fixture
def open_jobs(auto_close, monkeypatch):
    def open_jobs(database_url, **settings):
        monkeypatch.setenv("KINFILL_DATABASE_URL", database_url)
        jobs = auto_close(Jobs(Settings(**settings), KINDS))
        migrate_database(jobs.database)
        return jobs

    return open_jobs


@pytest.fixture
def jobs(open_jobs, database_url):
    return open_jobs(database_url)


@pytest.fixture
def database(jobs):
    return jobs.database


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def ca_file(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


@pytest.fixture
def start_tls_redis(authority, tmp_path, auto_close):
    def start_tls_redis(certificate_host):
        path = tmp_path / "redis.pem"
        authority.issue_cert(certificate_host).private_key_and_cert_chain_pem.write_to_path(path)
        return auto_close(Redis(tmp_path, tls_files=(path, path)))

    return start_tls_redis
