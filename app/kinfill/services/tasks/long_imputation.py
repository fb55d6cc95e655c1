"""Fill a dataset that has a row per measurement. It is stored in its own shape, like any other."""

from functools import partial

from sqlalchemy.orm import Session

from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import ImputationRow
from kinfill.engine.core.options import FillOptions
from kinfill.engine.model.model import Model
from kinfill.formats.fhir.estimates import Origin
from kinfill.formats.storage import serialise_frame
from kinfill.long_table import LongColumns
from kinfill.services.jobs.kind import Commit, FanOut, JobContext
from kinfill.services.long.filling import FilledLongTable
from kinfill.services.long.inputs import build_model_frame, find_long_columns
from kinfill.services.storage.dataset_store import read_dataset, read_profile
from kinfill.services.storage.imputation_store import (
    list_row_ranges,
    write_chunk,
    write_outcome,
    write_output_plan,
)
from kinfill.services.storage.outcomes import merge_outcomes
from kinfill.services.tasks.drift_check import fill_after_check
from kinfill.table import Table


def impute_long_dataset(
    context: JobContext, imputation: ImputationRow, dataset: DatasetRow, model: Model
) -> Commit | FanOut | None:
    """None if `model` does not take `dataset` as a long table."""
    with context.database.begin_read() as session:
        profile = read_profile(session, dataset.id)
    if (columns := find_long_columns(model, profile.columns, profile.dialect)) is None:
        return None
    table = read_dataset(context.database, dataset.id, profile.source_columns)
    fill = partial(_fill_table, context, imputation, dataset, model, table, columns)
    return fill_after_check(context, model, build_model_frame(model, table), fill)


def _fill_table(
    context: JobContext,
    imputation: ImputationRow,
    dataset: DatasetRow,
    model: Model,
    table: Table,
    columns: LongColumns,
) -> Commit:
    with context.database.begin_read() as session:
        label = session.get_one(ImputationRow, imputation.id).version.label
    options = FillOptions(
        imputation.seed, imputation.mode, imputation.draws, threads=context.threads
    )
    origin = Origin(
        label,
        imputation.mode,
        imputation.seed,
        imputation.created_at,
        model.spec.direction == "past",
    )
    filled = FilledLongTable(model, table, columns, options, origin, context.progress)
    chunks = [
        [serialise_frame(draw) for draw in packed.partition_by("draw")]
        for packed in filled.iter_chunks(list_row_ranges(dataset, imputation.draws))
    ]
    # The first chunk has the whole table's outcome.
    outcomes = [filled.summarise(), *[merge_outcomes([])] * (len(chunks) - 1)]
    plan = filled.plan_output()

    def commit_chunks(session: Session) -> None:
        session.get_one(ImputationRow, imputation.id).chunks = len(chunks)
        write_output_plan(session, imputation.id, plan)
        for number, (draws, outcome) in enumerate(zip(chunks, outcomes, strict=True)):
            write_chunk(session, imputation.id, number, draws, outcome)
        write_outcome(session, imputation.id)

    return commit_chunks
