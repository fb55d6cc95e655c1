"""The tables of erasures. The identifiers to erase are a blob, deleted once they have been used."""

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from kinfill.db.base import Base
from kinfill.db.tables.jobs import Job
from kinfill.db.tables.owned import Owned


class ErasureRow(Owned):
    __tablename__ = "erasures"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)
    column_name: Mapped[str]
    report: Mapped[dict[str, Any]]
    # It holds its project's erasure lock while its job is running with this token.
    lock_token: Mapped[int | None]
    purge_id: Mapped[str | None]  # its last pending purge

    job: Mapped[Job] = relationship(lazy="joined")


class SuspendedJobRow(Base):
    """A job whose result an erasure has deleted, and that must run again on the rewritten data."""

    __tablename__ = "suspended_jobs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    erasure_id: Mapped[str] = mapped_column(ForeignKey("erasures.id"), index=True)
    had_succeeded: Mapped[bool]

    job: Mapped[Job] = relationship(lazy="joined")
