"""Check a spec against a dataset, without training."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kinfill.db.tables.datasets import DatasetRow
from kinfill.engine.schema.planning import check_spec, plan_field
from kinfill.errors import Fault, InvalidInputError
from kinfill.schemas.base import ProblemFault
from kinfill.schemas.specs import SpecCheck
from kinfill.services.long.training import check_training_rules, list_source_columns, plan_training
from kinfill.services.request.context import Reopener, RequestContext
from kinfill.services.storage.dataset_store import read_dataset, read_profile
from kinfill.services.system.file_process_pool import FileProcessPool
from kinfill.services.system.temp_directory import TempDirectory
from kinfill.spec import ModelSpec
from kinfill.table import Column

_LARGE_CELLS = 200_000  # a smaller dataset is checked in the request's thread


def check_rules(
    context: RequestContext,
    file_pool: FileProcessPool,
    dataset_id: str,
    spec: ModelSpec,
    *,
    read_rows: bool,
) -> SpecCheck:
    with context.database.begin_read() as session:
        dataset = context.find_row(session, DatasetRow, dataset_id, "dataset")
        profile = read_profile(session, dataset_id)
    try:
        errors = _check_against_profile(*plan_training(spec, profile.columns, profile.dialect))
    except InvalidInputError as error:
        errors = [error]
    if errors:
        return _describe_errors(errors)
    if not read_rows:
        return SpecCheck()
    if dataset.rows * dataset.column_count < _LARGE_CELLS:
        return _check_against_rows(context, dataset_id, spec)
    temporary = TempDirectory()
    try:
        reopen = context.build_reopener()
        return file_pool.run_task(_check_in_worker, temporary.file, reopen, dataset_id, spec)
    finally:
        temporary.remove()


def _check_against_profile(spec: ModelSpec, columns: Sequence[Column]) -> list[InvalidInputError]:
    """An error for each column whose own rule is invalid, or else the first between columns."""
    errors = []
    for column in columns:
        if rule := spec.columns.get(column.name):
            try:
                plan_field(column, rule)
            except InvalidInputError as error:
                errors.append(error)
    if not errors:
        try:
            check_spec(spec, columns)
        except InvalidInputError as error:
            errors.append(error)
    return errors


def _check_in_worker(_: Path, reopen: Reopener, dataset_id: str, spec: ModelSpec) -> SpecCheck:
    with reopen() as context:
        return _check_against_rows(context, dataset_id, spec)


def _check_against_rows(context: RequestContext, dataset_id: str, spec: ModelSpec) -> SpecCheck:
    with context.database.begin_read() as session:
        dialect = read_profile(session, dataset_id).dialect
    table = read_dataset(context.database, dataset_id, list_source_columns(spec, dialect))
    try:
        return SpecCheck(warnings=check_training_rules(table, spec))
    except InvalidInputError as error:
        return _describe_errors([error])


def _describe_errors(errors: Iterable[InvalidInputError]) -> SpecCheck:
    faults = (fault for error in errors for fault in error.faults or [Fault("", error.detail)])
    return SpecCheck(errors=[ProblemFault(**fault._asdict()) for fault in faults])
