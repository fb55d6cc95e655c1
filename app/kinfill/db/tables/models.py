"""The tables of models, versions and aliases. Specs, reports and arrays are blobs."""

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from kinfill.db.base import Base
from kinfill.db.tables.jobs import Job
from kinfill.db.tables.owned import Owned
from kinfill.spec import MethodName


class ModelRow(Owned):
    __tablename__ = "models"

    name: Mapped[str]
    last_version: Mapped[int]  # so that a deleted version's number is not reused


class VersionRow(Owned):
    __tablename__ = "model_versions"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    number: Mapped[int]
    method: Mapped[MethodName] = mapped_column(Text)
    ready: Mapped[bool] = mapped_column(default=False)
    dataset_id: Mapped[str | None] = mapped_column(index=True)  # a version outlives its dataset
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    # Incremented whenever an erasure replaces its model, so that a cached copy is not used.
    generation: Mapped[int] = mapped_column(default=0, server_default="0")

    model: Mapped[ModelRow] = relationship(lazy="joined")
    job: Mapped[Job | None] = relationship(lazy="joined")
    aliases: Mapped[list[AliasRow]] = relationship(viewonly=True, order_by="AliasRow.name")

    @property
    def label(self) -> str:
        return f"{self.model.name}@{self.number}"


class AliasRow(Base):
    __tablename__ = "model_aliases"

    model_id: Mapped[str] = mapped_column(
        ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(
        ForeignKey("model_versions.id", ondelete="CASCADE"), index=True
    )


Index(None, ModelRow.project_id, ModelRow.name, unique=True)
Index(None, VersionRow.model_id, VersionRow.number, unique=True)
