"""Removes rows from the datasets of one origin, in one transaction, as they share their blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from sqlalchemy.orm import Session

from kinfill.db.blobs import delete_blobs, write_blob
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import ImputationRow
from kinfill.db.tables.jobs import UNFINISHED
from kinfill.db.tables.models import VersionRow
from kinfill.schemas.erasures import RewrittenResource
from kinfill.services.editing.reprofiling import filter_frame, reprofile_table, select_rows
from kinfill.services.erasure import deletion_plan
from kinfill.services.erasure.erasure_run import ErasureReport, ErasureRun
from kinfill.services.erasure.row_search import FamilySnapshot, RowSearch
from kinfill.services.erasure.stale_versions import delete_resources, mark_stale
from kinfill.services.erasure.suspension import restart_job, suspend_outputs
from kinfill.services.events.revision import increment_revision
from kinfill.services.storage import dataset_store, segments
from kinfill.services.storage.dataset_store import BlockReader
from kinfill.services.storage.segments import Block, BlockKey


class _RewrittenBlock(NamedTuple):
    size: int
    blobs: dict[str, bytes]


class _RewrittenDataset(NamedTuple):
    rows: int
    blobs: dict[str, bytes]


def rewrite_family(run: ErasureRun, search: RowSearch, family: FamilySnapshot) -> None:
    """Does nothing if a dataset has joined or left `family`: scan again, and repeat."""
    touched = search.list_matched_segments(family)
    cached: dict[BlockKey, Block] = {}

    def read_blocks(keys: Sequence[BlockKey]) -> list[Block]:
        unread = [key for key in keys if key not in cached]
        cached.update(zip(unread, segments.read_blocks(run.database, unread), strict=True))
        return [cached[key] for key in keys]

    blocks: dict[BlockKey, _RewrittenBlock] = {}
    for segment in (family.segments[id] for id in touched):
        is_kept, start = search.mark_kept_rows([segment]), 0
        for key, size in segments.list_blocks([segment]).items():
            if not (is_block_kept := is_kept.slice(start, size)).all():
                blocks[key] = _filter_block(key, read_blocks([key])[0], is_block_kept)
            start += size
    affected = [id for id in family.segments if any(s.id in touched for s in family.list_chain(id))]
    datasets = {
        dataset.id: _reprofile_dataset(run, search, family, dataset, read_blocks)
        for dataset in family.datasets
        if dataset.id in affected
    }
    matched = {key for id in touched for key in search.list_matches(id)["loose"]}

    with run.begin_step() as (session, report):
        current = segments.list_family_datasets(session, family.origin_id)
        if {dataset.id for dataset in current} != {dataset.id for dataset in family.datasets}:
            return
        _invalidate_versions(run, session, report, affected)
        suspend_outputs(session, run.id, ImputationRow.dataset_id.in_(datasets))
        stored = segments.load_origin(session, family.origin_id)
        for key, block in blocks.items():
            segment = stored[key.segment_id]
            segments.delete_block(session, key)
            for name, data in block.blobs.items():
                write_blob(session, segment.id, name, data)
            sizes = segment.block_sizes
            segment.block_sizes = [*sizes[: key.number], block.size, *sizes[key.number + 1 :]]
            # The rows that showed that a spelling matters may be the ones that go.
            segment.exact_columns = search.scans[segment.id].exact_columns
        for dataset in current:
            if dataset.id in datasets:
                _store_dataset(run, session, report, dataset, datasets[dataset.id])
        report.matched.update(search.matcher.list_value_indices(matched))
        increment_revision(session)
    search.mark_erased(touched)


def _filter_block(key: BlockKey, block: Block, is_kept: pl.Series) -> _RewrittenBlock:
    kept = Block(*(filter_frame(part, is_kept) for part in block))
    size = kept.frame.height
    return _RewrittenBlock(size, segments.serialise_block(key.number, kept) if size else {})


def _reprofile_dataset(
    run: ErasureRun,
    search: RowSearch,
    family: FamilySnapshot,
    dataset: DatasetRow,
    read_blocks: BlockReader,
) -> _RewrittenDataset:
    run.report_progress(0, 0, 0)  # it raises if the job was canceled
    chain = family.list_chain(dataset.id)
    is_kept = search.mark_kept_rows(chain)
    if not is_kept.any() or search.is_corrupt(chain):
        return _RewrittenDataset(int(is_kept.sum()), {})
    with run.database.begin_read() as session:
        layout = dataset_store.read_layout(session, dataset.id)
    table = select_rows(dataset_store.read_rows(layout, read_blocks, 0, dataset.rows), is_kept)
    profiled = reprofile_table(table, layout.profile.warnings)
    blobs = dataset_store.serialise_profile(profiled, layout.profile.file_options)
    return _RewrittenDataset(table.frame.height, blobs)


def _invalidate_versions(
    run: ErasureRun, session: Session, report: ErasureReport, dataset_ids: list[str]
) -> None:
    for version in deletion_plan.lock_versions(session, VersionRow.dataset_id.in_(dataset_ids)):
        if version.ready:
            mark_stale(run, session, version, None)
        elif version.job and version.job.status in UNFINISHED:
            restart_job(run.request.queue, session, version.job)
            report.add_rewritten(
                RewrittenResource(kind="model", id=version.label, action="restarted")
            )


def _store_dataset(
    run: ErasureRun,
    session: Session,
    report: ErasureReport,
    dataset: DatasetRow,
    rewritten: _RewrittenDataset,
) -> None:
    if not rewritten.rows:
        plan = deletion_plan.plan_dataset_deletion(session, dataset, cascade=False)
        delete_resources(run, session, report, plan, "No row of the dataset was left.")
        return
    removed_count = dataset.rows - rewritten.rows
    report.add_rewritten(
        RewrittenResource(kind="dataset", id=dataset.id, action="rows_removed", rows=removed_count)
    )
    dataset.rows, dataset.generation = rewritten.rows, dataset.generation + 1
    for name, data in rewritten.blobs.items():
        delete_blobs(session, dataset.id, name)
        write_blob(session, dataset.id, name, data)
