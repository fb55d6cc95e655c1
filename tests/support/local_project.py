"""A project that is used through the service layer, in the test's own process."""

from dataclasses import replace
from math import inf

import polars as pl

from kinfill.db.connection import Database
from kinfill.db.migrate import migrate_database
from kinfill.formats.options import ReadOptions
from kinfill.schemas.erasures import ErasureRequest
from kinfill.schemas.imputations import ImputationRequest
from kinfill.schemas.models import TrainRequest
from kinfill.services.erasure import deletion
from kinfill.services.jobs.queue import JobQueue
from kinfill.services.request.access import Principal
from kinfill.services.request.context import RequestContext
from kinfill.services.resources import datasets, erasures, imputations, models
from kinfill.services.storage.dataset_store import read_dataset
from kinfill.services.tasks.job_kinds import KINDS
from kinfill.settings import Settings
from tests.support.jobs import run_queued_jobs
from tests.support.planted import read_blobs


class InlineFilePool:
    """Skips the start of a child process, which the API's tests cover."""

    def limit_memory(self, check_memory):
        return self

    def run_task(self, task, *arguments):
        return task(*arguments)


class LocalProject:
    def __init__(self, database_url, directory, **settings):
        self.settings = Settings(database_url=database_url, job_threads=1, **settings)
        self.database, self.directory = Database(self.settings), directory
        migrate_database(self.database)
        principal = Principal("key_0", "test", "project", "admin", None, inf)
        queue = JobQueue(self.settings, KINDS)
        self.context = RequestContext(self.settings, self.database, queue, principal, "request")

    def close(self):
        self.database.close()

    def upload_file(self, content, appended_to=None, **options):
        """`content` is text, bytes, or a frame to send as Parquet."""
        path = self.directory / "upload"
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        request = datasets.UploadRequest(ReadOptions(**options), None, appended_to)
        return datasets.create_dataset(self.context, InlineFilePool(), path, request)

    def read_table(self, dataset_id):
        return read_dataset(self.database, dataset_id)

    def delete_dataset(self, dataset_id):
        deletion.delete_dataset(self.context, dataset_id, cascade=False)

    def read_blobs(self):
        return read_blobs(self.database)

    def run_jobs(self):
        run_queued_jobs(self.settings)

    def submit_training(self, name, dataset_id, method="regression", **spec):
        request = TrainRequest(name=name, dataset=dataset_id, method=method, **spec)
        return models.submit_training(self.context, request)

    def submit_imputation(self, model, dataset_id, **fields):
        request = ImputationRequest(model=model, dataset=dataset_id, seed=1, **fields)
        return imputations.submit_imputation(self.context, request)

    def submit_erasure(self, *values, column="mrn", idempotency_key=None):
        context = replace(self.context, idempotency_key=idempotency_key)
        return erasures.submit_erasure(context, ErasureRequest(column=column, values=[*values]))

    def erase_people(self, *values, **fields):
        """The report of the finished erasure."""
        erasure_id = self.submit_erasure(*values, **fields).id
        self.run_jobs()
        erasure = erasures.get_erasure(self.context, erasure_id)
        assert erasure.job.status == "succeeded", erasure.job
        return erasure

    def export_version(self, reference):
        models.export_version(self.context, reference, self.directory / "export")
        return (self.directory / "export").read_bytes()

    def import_version(self, name, artifact):
        (self.directory / "import").write_bytes(artifact)
        models.import_version(self.context, name, self.directory / "import", promote=False)

    def download_imputation(self, imputation_id, format="csv"):
        path, options = self.directory / "download", {"flags": True, "escape_formulas": True}
        imputations.download_imputation(
            self.context, InlineFilePool(), path, imputation_id, format, **options
        )
        return path.read_bytes()
