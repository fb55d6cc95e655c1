"""The tables of datasets. Rows and profiles are blobs, so that deleting them leaves no bytes."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from kinfill.db.base import Base
from kinfill.db.tables.owned import Owned


class DatasetRow(Owned):
    __tablename__ = "datasets"

    name: Mapped[str | None]
    rows: Mapped[int]
    column_count: Mapped[int]
    partition_size: Mapped[int] = mapped_column("piece_rows")  # rows, except in the last one
    generation: Mapped[int] = mapped_column(default=0, server_default="0")  # counts its erasures


class SegmentRow(Base):
    """The rows that one file added. A dataset is the segment with its id, after those before it."""

    __tablename__ = "dataset_segments"

    id: Mapped[str] = mapped_column(primary_key=True)  # of the dataset that added it
    previous_id: Mapped[str | None]
    # Equal for an upload and for everything that was appended to it or derived from it.
    origin_id: Mapped[str] = mapped_column(index=True)
    block_sizes: Mapped[list[Any]]  # the row count of each of its blobs
    # The columns in which it has held two identifiers that differ only in padding.
    exact_columns: Mapped[list[Any]] = mapped_column(default=list)
