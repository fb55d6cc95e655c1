"""Make a dataset with a column per variable from one with a row per measurement."""

from pathlib import Path

from kinfill.db.base import new_id
from kinfill.db.tables.datasets import DatasetRow
from kinfill.formats.long.pivot import pivot_table
from kinfill.formats.options import Limits
from kinfill.schemas.datasets import Dataset
from kinfill.schemas.pivots import PivotRequest
from kinfill.services.request.context import Reopener, RequestContext
from kinfill.services.resources.datasets import get_dataset
from kinfill.services.storage import dataset_store
from kinfill.services.system.file_process_pool import FileProcessPool
from kinfill.services.system.temp_directory import TempDirectory

_MAX_NAME_LENGTH = 255


def pivot_dataset(
    context: RequestContext, file_pool: FileProcessPool, dataset_id: str, request: PivotRequest
) -> Dataset:
    """It runs in the file pool, as a short period makes a large table from a small one."""
    with context.database.begin_read() as session:
        context.find_row(session, DatasetRow, dataset_id, "dataset")
    temporary, reopen = TempDirectory(), context.build_reopener()
    try:
        stored = file_pool.run_task(_store_pivot, temporary.file, reopen, dataset_id, request)
    finally:
        temporary.remove()
    return get_dataset(context, stored)


def _store_pivot(_: Path, reopen: Reopener, dataset_id: str, request: PivotRequest) -> str:
    with reopen() as context:
        with context.database.begin_read() as session:
            source = context.find_row(session, DatasetRow, dataset_id, "dataset")
            profile = dataset_store.read_profile(session, dataset_id)
        table = dataset_store.read_dataset(context.database, dataset_id, profile.source_columns)
        limits = Limits.from_settings(context.settings)
        dataset = pivot_table(table, request.period, request.aggregate, request.variables, limits)
        prepared = dataset_store.prepare_table(dataset, context.settings)
        name = request.name or f"{source.name or dataset_id} by {request.period or 'time'}"
        return context.create_once(
            f"pivot {dataset_id} {request.model_dump_json()}",
            lambda session: dataset_store.add_dataset(
                context, session, new_id("ds"), name[:_MAX_NAME_LENGTH], prepared, source
            ),
        )
