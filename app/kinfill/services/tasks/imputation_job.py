"""Fill a dataset in chunks. No chunk splits a subject or a cluster, so none changes a result."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import update
from sqlalchemy.orm import Session

from kinfill.db.blobs import read_blob, write_blob
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import ImputationRow
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.frames import count_occurrences, fill_frame, partition_frame_groups
from kinfill.engine.model.model import Model
from kinfill.formats.storage import deserialise_frame, serialise_frame
from kinfill.formats.values.reparsing import reparse_table
from kinfill.formats.writers.restoring import ColumnOutput, plan_output
from kinfill.services.jobs.kind import Commit, FanOut, JobContext
from kinfill.services.storage.dataset_store import read_partition, read_partitions, read_profile
from kinfill.services.storage.imputation_store import (
    list_row_ranges,
    pack_draws,
    write_chunk,
    write_outcome,
    write_output_plan,
)
from kinfill.services.storage.model_store import read_model
from kinfill.services.storage.outcomes import summarise_chunk
from kinfill.services.tasks.compatible_imputation import impute_compatibly
from kinfill.services.tasks.drift_check import fill_after_check
from kinfill.services.tasks.long_imputation import impute_long_dataset


class Chunk(NamedTuple):
    number: int
    start: int
    rows: int


def fill_dataset(context: JobContext) -> Commit | FanOut:
    imputation, dataset = _load_rows(context)
    model = _get_model(context, imputation)
    if commit_long := impute_long_dataset(context, imputation, dataset, model):
        return commit_long
    frames = []
    for partition in read_partitions(context.database, dataset.id):
        frames.append(reparse_table(partition, model.schema))
    frame, plan = pl.concat(frames), plan_output(partition, model.schema)
    fill = partial(_fill_frame, context, imputation, dataset, frame, plan)
    return fill_after_check(context, model, frame, fill)


def _fill_frame(
    context: JobContext,
    imputation: ImputationRow,
    dataset: DatasetRow,
    frame: pl.DataFrame,
    plan: dict[str, ColumnOutput],
) -> Commit | FanOut:
    model = _get_model(context, imputation)
    ranges = list_row_ranges(dataset, imputation.draws)
    chunks = [Chunk(n, rows.start, rows.stop - rows.start) for n, rows in enumerate(ranges)]
    set_chunk_count = update(ImputationRow).filter_by(id=imputation.id).values(chunks=len(chunks))

    is_compatible = context.job.payload.get("compatible")
    if is_compatible or len(chunks) == 1:
        store_chunk = (
            impute_compatibly(context, imputation, model, frame, ranges)
            if is_compatible
            else _impute_chunk(context, imputation, chunks[0], frame, None)
        )

        def commit_result(session: Session) -> None:
            session.execute(set_chunk_count)
            write_output_plan(session, imputation.id, plan)
            store_chunk(session)
            write_outcome(session, imputation.id)

        return commit_result

    occurrences = count_occurrences(model, frame).astype("<i8")
    if groups := partition_frame_groups(model, frame, ranges):
        return _fan_out_groups(imputation, frame, occurrences, groups, plan)

    def commit_fan_out(session: Session) -> None:
        session.execute(set_chunk_count)
        write_output_plan(session, imputation.id, plan)
        for number, start, rows in chunks:
            chunk_occurrences = occurrences[start : start + rows].tobytes()
            write_blob(session, imputation.id, f"occurrences-{number}", chunk_occurrences)

    payloads = [{"imputation": imputation.id, "chunk": list(chunk)} for chunk in chunks]
    return FanOut("imputation_chunk", payloads, commit_fan_out)


def fill_chunk(context: JobContext) -> Commit:
    imputation, dataset = _load_rows(context)
    chunk = Chunk(*context.job.payload["chunk"])
    blob = f"occurrences-{chunk.number}"
    with context.database.begin_read() as session:
        occurrences = np.frombuffer(read_blob(session, imputation.id, blob), "<i8").copy()
        profile = read_profile(session, dataset.id)
    partition, offset = divmod(chunk.start, dataset.partition_size)
    table = read_partition(context.database, dataset.id, profile, partition).slice_rows(
        offset, chunk.rows
    )
    frame = reparse_table(table, _get_model(context, imputation).schema)
    return _impute_chunk(context, imputation, chunk, frame, occurrences)


def fill_group_chunk(context: JobContext) -> Commit:
    imputation, _ = _load_rows(context)
    number = context.job.payload["chunk"]
    with context.database.begin_read() as session:
        stored = deserialise_frame(read_blob(session, imputation.id, f"input-{number}"))
    frame, rows = stored["cells"].struct.unnest(), stored["row"].to_numpy()
    chunk, occurrences = Chunk(number, 0, len(rows)), stored["occurrence"].to_numpy()
    return _impute_chunk(context, imputation, chunk, frame, occurrences, rows)


def _fan_out_groups(
    imputation: ImputationRow,
    frame: pl.DataFrame,
    occurrences: NDArray[np.int64],
    groups: list[NDArray[np.int64]],
    plan: dict[str, ColumnOutput],
) -> FanOut:
    """A group's rows may lie in every partition of the dataset, so each part gets its own copy."""
    table = pl.DataFrame(
        {"cells": frame.to_struct(), "row": np.arange(frame.height), "occurrence": occurrences}
    )
    inputs = [serialise_frame(table[rows]) for rows in groups]

    def commit_inputs(session: Session) -> None:
        session.get_one(ImputationRow, imputation.id).chunks = len(inputs)
        write_output_plan(session, imputation.id, plan)
        for number, data in enumerate(inputs):
            write_blob(session, imputation.id, f"input-{number}", data)

    payloads = [{"imputation": imputation.id, "chunk": number} for number in range(len(inputs))]
    return FanOut("imputation_groups", payloads, commit_inputs)


def _get_model(context: JobContext, imputation: ImputationRow) -> Model:
    """A job process usually gets several chunks of one imputation in a row."""
    key = f"{imputation.version_id} {imputation.version.generation}"
    if key not in context.cache:
        context.cache[key] = read_model(context.database, imputation.version_id)
    model: Model = context.cache[key]
    return model


def _load_rows(context: JobContext) -> tuple[ImputationRow, DatasetRow]:
    with context.database.begin_read() as session:
        imputation = session.get_one(ImputationRow, context.job.payload["imputation"])
        return imputation, session.get_one(DatasetRow, imputation.dataset_id)


def _impute_chunk(
    context: JobContext,
    imputation: ImputationRow,
    chunk: Chunk,
    frame: pl.DataFrame,
    occurrences: NDArray[np.int64] | None,
    rows: NDArray[np.int64] | None = None,
) -> Commit:
    model = _get_model(context, imputation)
    options = FillOptions(
        imputation.seed, imputation.mode, imputation.draws, threads=context.threads
    )
    filled = fill_frame(model, frame, options, occurrences)
    outcome = summarise_chunk(filled, chunk.start if rows is None else rows)
    draws = pack_draws(filled.draws, filled.flags, rows)
    return lambda session: write_chunk(session, imputation.id, chunk.number, draws, outcome)
