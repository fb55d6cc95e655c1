"""A dataset's blobs. Its rows are read in partitions, so that a chunk job reads only its own."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl
from pydantic import BaseModel
from sqlalchemy.orm import Session

from kinfill.db.blobs import delete_blobs, read_blob, write_blob
from kinfill.db.connection import Database
from kinfill.db.tables.datasets import DatasetRow, SegmentRow
from kinfill.errors import UnavailableError
from kinfill.formats.profiling.profile import Dataset
from kinfill.formats.storage import deserialise_frame, serialise_frame
from kinfill.schemas.datasets import GapMap
from kinfill.services.request.context import RequestContext
from kinfill.services.storage import segments
from kinfill.services.storage.dtype_widening import widen_block
from kinfill.services.storage.segments import Block, BlockKey
from kinfill.settings import Settings
from kinfill.table import Column, Dialect, Table

_PARTITION_CELLS = 2_000_000
# A dataset of several segments stores its dtypes as frames without rows.
_TEMPLATE_BLOBS = ("rows-template", "source-template")

BlockReader = Callable[[Sequence[BlockKey]], Sequence[Block]]


class Profile(BaseModel):
    columns: list[Column]
    warnings: list[str]
    dialect: Dialect = Dialect()
    source_columns: list[str] = []
    """The columns whose cells are also stored as they were sent."""
    file_options: dict[str, str | int] = {}
    """The read options that located the cells of its last file, given or detected."""


class PreparedDataset(NamedTuple):
    """A table that has been encoded, so that its transaction only has to write."""

    rows: int
    column_count: int
    partition_size: int
    block_sizes: list[int]
    blobs: dict[str, bytes]
    shared_rows: int
    """The number of its first rows that another dataset's segments hold already."""


class Layout(NamedTuple):
    """Where a dataset's rows are stored."""

    dataset: DatasetRow
    profile: Profile
    blocks: dict[BlockKey, int]
    template: Block | None


def prepare_table(
    dataset: Dataset,
    settings: Settings,
    shared_rows: int = 0,
    file_options: dict[str, str | int] | None = None,
) -> PreparedDataset:
    frame, source = dataset.table.frame, pl.DataFrame(dataset.table.source)
    partition_size = min(settings.imputation_chunk_rows, max(_PARTITION_CELLS // frame.width, 1))
    blobs, block_sizes = serialise_profile(dataset, file_options or {}), []
    for number, start in enumerate(range(shared_rows, frame.height, partition_size)):
        block = Block(frame.slice(start, partition_size), source.slice(start, partition_size))
        blobs |= segments.serialise_block(number, block)
        block_sizes.append(block.frame.height)
    if shared_rows:
        for name, part in zip(_TEMPLATE_BLOBS, (frame, source), strict=True):
            blobs[name] = serialise_frame(part.clear())
    return PreparedDataset(*frame.shape, partition_size, block_sizes, blobs, shared_rows)


def serialise_profile(dataset: Dataset, file_options: dict[str, str | int]) -> dict[str, bytes]:
    """By the name of its blob."""
    table = dataset.table
    profile = Profile(
        columns=list(table.columns),
        warnings=dataset.warnings,
        dialect=table.dialect,
        source_columns=list(table.source),
        file_options=file_options,
    )
    gaps = GapMap(columns=table.frame.columns, shares=dataset.gap_map)
    return {"profile": profile.model_dump_json().encode(), "gaps": gaps.model_dump_json().encode()}


def add_dataset(
    context: RequestContext,
    session: Session,
    dataset_id: str,
    name: str | None,
    prepared: PreparedDataset,
    source: DatasetRow | None = None,
) -> str:
    """`source` is the dataset that it is made from, as loaded before its rows were read."""
    segment = SegmentRow(id=dataset_id, origin_id=dataset_id, block_sizes=prepared.block_sizes)
    if source is not None:
        current = context.find_row(session, DatasetRow, source.id, "dataset")
        if current.generation != source.generation:
            detail = f"An erasure rewrote `{source.id}` while it was being read. Try again."
            raise UnavailableError(detail, code="dataset_rewritten")
        segment.origin_id = session.get_one(SegmentRow, source.id).origin_id
        segment.previous_id = source.id if prepared.shared_rows else None
    row = DatasetRow(
        id=dataset_id,
        project_id=context.project,
        name=name,
        rows=prepared.rows,
        column_count=prepared.column_count,
        partition_size=prepared.partition_size,
    )
    session.add_all([row, segment])
    for blob_name, data in prepared.blobs.items():
        write_blob(session, dataset_id, blob_name, data)
    context.record_audit_event(session, "dataset.create", dataset_id)
    return dataset_id


def delete_dataset_blobs(session: Session, dataset_id: str) -> None:
    """Call it once the dataset's row is deleted. Rows that another dataset shares stay."""
    for name in ("profile", "gaps", *_TEMPLATE_BLOBS):
        delete_blobs(session, dataset_id, name)
    segments.release_segments(session, dataset_id)


def read_profile(session: Session, dataset_id: str) -> Profile:
    return Profile.model_validate_json(read_blob(session, dataset_id, "profile"))


def read_gap_map(session: Session, dataset_id: str) -> bytes:
    return read_blob(session, dataset_id, "gaps")


def read_layout(session: Session, dataset_id: str) -> Layout:
    profile = read_profile(session, dataset_id)
    dataset = session.get_one(DatasetRow, dataset_id)
    chain = segments.list_chain(segments.load_family(session, dataset_id), dataset_id)
    template = None
    if len(chain) > 1:
        parts = (read_blob(session, dataset_id, name) for name in _TEMPLATE_BLOBS)
        template = Block(*map(deserialise_frame, parts))
    return Layout(dataset, profile, segments.list_blocks(chain), template)


def read_rows(layout: Layout, read_blocks: BlockReader, offset: int, length: int) -> Table:
    """A range of rows, of which there is at least one."""
    ranges = {}
    for key, size in layout.blocks.items():
        if -length < offset < size:
            ranges[key] = slice(max(offset, 0), offset + length)
        offset -= size
    parts = []
    for block, rows in zip(read_blocks([*ranges]), ranges.values(), strict=True):
        if rows.start or rows.stop < block.frame.height:
            block = Block(*(part.slice(rows.start, rows.stop - rows.start) for part in block))
        parts.append(widen_block(block, layout.template) if layout.template else block)
    profile = layout.profile
    source = {
        name: pl.concat([part.source.get_column(name) for part in parts]).rechunk()
        for name in profile.source_columns
    }
    frame = pl.concat((part.frame for part in parts), rechunk=True)
    return Table(frame, tuple(profile.columns), source, profile.dialect)


def read_partition(database: Database, dataset_id: str, profile: Profile, partition: int) -> Table:
    with database.begin_read() as session:
        layout = read_layout(session, dataset_id)._replace(profile=profile)
    return next(_iter_partitions(database, layout, [partition]))


def read_partitions(
    database: Database, dataset_id: str, source_columns: Collection[str] | None = None
) -> Iterator[Table]:
    """With the source cells of `source_columns` only, if it is given."""
    with database.begin_read() as session:
        layout = read_layout(session, dataset_id)
    profile, dataset = layout.profile, layout.dataset
    if source_columns is not None:
        profile.source_columns = [n for n in profile.source_columns if n in source_columns]
    yield from _iter_partitions(database, layout, range(-(-dataset.rows // dataset.partition_size)))


def read_dataset(
    database: Database, dataset_id: str, source_columns: Collection[str] | None = None
) -> Table:
    """With the source cells of `source_columns` and of codes such as `250.10`, or of all."""
    if source_columns is not None:
        with database.begin_read() as session:
            notations = read_profile(session, dataset_id).dialect.notations
        codes = [name for name, notation in notations.items() if notation.has_significant_zeros]
        source_columns = {*source_columns, *codes}
    partitions = list(read_partitions(database, dataset_id, source_columns))
    frame = pl.concat((partition.frame for partition in partitions), rechunk=True)
    source = {
        name: pl.concat([p.source[name] for p in partitions]) for name in partitions[0].source
    }
    return Table(frame, partitions[0].columns, source, partitions[0].dialect)


def _iter_partitions(database: Database, layout: Layout, numbers: Iterable[int]) -> Iterator[Table]:
    with_source, size = bool(layout.profile.source_columns), layout.dataset.partition_size
    previous: dict[BlockKey, Block] = {}

    def read_blocks(keys: Sequence[BlockKey]) -> list[Block]:
        """After an append or an erasure, a partition's first block may be the last one's too."""
        blocks = [previous[keys[0]]] if keys[0] in previous else []
        blocks += segments.read_blocks(database, keys[len(blocks) :], with_source=with_source)
        previous.clear()
        previous[keys[-1]] = blocks[-1]
        return blocks

    for number in numbers:
        yield read_rows(layout, read_blocks, number * size, size)
