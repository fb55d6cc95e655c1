"""Segments: the stored rows that datasets share, in blocks of at most one partition's size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl
from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.blobs import MissingBlobError, delete_blobs, read_blobs
from kinfill.db.connection import Database
from kinfill.db.tables.datasets import DatasetRow, SegmentRow
from kinfill.formats.storage import deserialise_frame, serialise_frame

Family = Mapping[str, SegmentRow]
"""The segments of one origin, by id."""


class BlockKey(NamedTuple):
    segment_id: str
    number: int


class Block(NamedTuple):
    frame: pl.DataFrame
    source: pl.DataFrame
    """The cells as they were sent. It has no columns if `frame` reproduces them all."""


def load_family(session: Session, segment_id: str) -> Family:
    """Empty if the segment has been deleted."""
    segment = session.get(SegmentRow, segment_id)
    return load_origin(session, segment.origin_id) if segment else {}


def load_origin(session: Session, origin_id: str) -> Family:
    return {s.id: s for s in session.scalars(select(SegmentRow).filter_by(origin_id=origin_id))}


def list_family_datasets(session: Session, origin_id: str) -> list[DatasetRow]:
    """Oldest first."""
    members = select(DatasetRow).join(SegmentRow, SegmentRow.id == DatasetRow.id)
    members = members.where(SegmentRow.origin_id == origin_id)
    return list(session.scalars(members.order_by(DatasetRow.created_at)))


def list_chain(family: Family, dataset_id: str) -> list[SegmentRow]:
    """A dataset's segments, in the order of its rows."""
    if dataset_id not in family:
        raise MissingBlobError(f"The stored data of {dataset_id} has been deleted.")
    chain = [family[dataset_id]]
    while previous_id := chain[-1].previous_id:
        chain.append(family[previous_id])
    return chain[::-1]


def list_blocks(segments: Iterable[SegmentRow]) -> dict[BlockKey, int]:
    """The row count of each block that has rows, in order."""
    return {
        BlockKey(segment.id, number): size
        for segment in segments
        for number, size in enumerate(segment.block_sizes)
        if size
    }


def serialise_block(number: int, block: Block) -> dict[str, bytes]:
    """By the name of its blob."""
    parts = {f"rows-{number}": block.frame, f"source-{number}": block.source}
    return {name: serialise_frame(part) for name, part in parts.items() if part.width}


def read_blocks(
    database: Database, keys: Sequence[BlockKey], *, with_source: bool = True
) -> list[Block]:
    parts = ("rows", "source") if with_source else ("rows",)
    with database.begin_read() as session:
        blobs = read_blobs(session, [(id, f"{part}-{n}") for id, n in keys for part in parts])
    blocks = []
    for id, number in keys:
        rows, source = (blobs.pop((id, f"{part}-{number}"), None) for part in ("rows", "source"))
        if rows is None:
            raise MissingBlobError(f"The stored data of {id} has been deleted.")
        blocks.append(
            Block(deserialise_frame(rows), deserialise_frame(source) if source else pl.DataFrame())
        )
    return blocks


def delete_block(session: Session, key: BlockKey) -> None:
    for part in ("rows", "source"):
        delete_blobs(session, key.segment_id, f"{part}-{key.number}")


def release_segments(session: Session, dataset_id: str) -> None:
    """Delete the segments of a deleted dataset that no other dataset needs."""
    family = load_family(session, dataset_id)
    in_use = {dataset.id for dataset in list_family_datasets(session, family[dataset_id].origin_id)}
    chain = list_chain(family, dataset_id)
    in_use |= {family[other].previous_id or "" for other in family.keys() - {s.id for s in chain}}
    for segment in reversed(chain):
        if segment.id in in_use:
            return
        delete_blobs(session, segment.id)
        session.delete(segment)
