"""The tables of jobs and of their scheduling."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from kinfill.db.base import Base, get_utc_now
from kinfill.schemas.jobs import JobStatus

UNFINISHED: tuple[JobStatus, ...] = ("queued", "running")


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "project_id", "created_at"), Index(None, "status", "created_at"))

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str]
    kind: Mapped[str]
    payload: Mapped[dict[str, Any]]
    # Set on the parts of a job that was split. Users see only the parent.
    parent_id: Mapped[str | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="CASCADE"), index=True
    )

    status: Mapped[JobStatus] = mapped_column(Text, default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    # {"code", "detail", "errors": [{"pointer", "detail"}]}
    error: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=get_utc_now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    attempts: Mapped[int] = mapped_column(default=0)
    # Incremented by every claim, so that a worker which lost the job can no longer write to it.
    token: Mapped[int] = mapped_column(default=0)
    # By `DatabaseClock`. A running job without a lease is waiting for its parts.
    lease_ends: Mapped[float | None]


class ProjectTurn(Base):
    """The job or part that a project last started."""

    __tablename__ = "project_turns"

    project_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(BigInteger)  # increases across all projects
    was_part: Mapped[bool]
