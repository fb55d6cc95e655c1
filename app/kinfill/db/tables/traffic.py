"""The table of `/impute`'s drift counts."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from kinfill.db.base import Base


class TrafficRow(Base):
    """One hour of one version. It has no foreign key, so storing counts never waits for one."""

    __tablename__ = "traffic_counts"

    version_id: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str] = mapped_column(primary_key=True)  # of the bins that were counted
    hour: Mapped[datetime] = mapped_column(primary_key=True)
    counts: Mapped[bytes]  # little-endian int64, compressed by zlib
