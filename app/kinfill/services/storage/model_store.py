"""A version's blobs, and its publication for imputing."""

import logging
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel, TypeAdapter
from sqlalchemy.orm import Session

from kinfill.db.blobs import CorruptBlobError, read_blob, read_first_chunk, write_blob
from kinfill.db.connection import Database
from kinfill.db.tables.models import AliasRow, VersionRow
from kinfill.db.upsert import build_upsert
from kinfill.engine.model.artifact import FORMAT, dump_model, load_model, read_format
from kinfill.engine.model.model import Model
from kinfill.errors import ConflictError, CorruptModelError
from kinfill.results import FieldSummary
from kinfill.schemas.models import DEFAULT_ALIAS
from kinfill.services.events.revision import increment_revision
from kinfill.spec import DiscoveredRule, ModelSpec

_FIELDS = TypeAdapter(list[FieldSummary])
_SERIALISERS: dict[str, Callable[[Model], bytes]] = {
    "model": dump_model,
    "report": lambda model: model.report.model_dump_json().encode(),
    "fields": lambda model: _FIELDS.dump_json(list(model.summary)),
}

log = logging.getLogger(__name__)


class _DiscoveredRules(BaseModel):
    """The one member of a report that a version's spec repeats."""

    discovered_rules: list[DiscoveredRule] = []


def write_spec(session: Session, version_id: str, spec: ModelSpec) -> None:
    stored = spec.model_dump_json(include=set(ModelSpec.model_fields) - {"discovered_rules"})
    write_blob(session, version_id, "spec", stored.encode())


def read_spec(session: Session, version_id: str) -> ModelSpec:
    return ModelSpec.model_validate_json(read_blob(session, version_id, "spec"))


def read_fields(session: Session, version_id: str) -> list[FieldSummary]:
    return _FIELDS.validate_json(_read_part(session, version_id, "fields"))


def read_report(session: Session, version_id: str) -> bytes:
    return _read_part(session, version_id, "report")


def read_discovered_rules(session: Session, version_id: str) -> list[DiscoveredRule]:
    return _DiscoveredRules.model_validate_json(read_report(session, version_id)).discovered_rules


def read_artifact(session: Session, version_id: str) -> bytes:
    return _read_part(session, version_id, "model")


def _read_part(session: Session, version_id: str, name: str) -> bytes:
    """A model of an earlier format is described as it is after its upgrade."""
    # A damaged model can still be described. Its error comes when it is used.
    with suppress(CorruptBlobError, CorruptModelError):
        if read_format(read_first_chunk(session, version_id, "model")) != FORMAT:
            return _SERIALISERS[name](load_model(read_blob(session, version_id, "model")))
    return read_blob(session, version_id, name)


def read_model(database: Database, version_id: str) -> Model:
    try:
        with database.begin_read() as session:
            artifact = read_blob(session, version_id, "model")
        return load_model(artifact)
    except (CorruptBlobError, CorruptModelError) as error:
        log.error("A stored model is damaged.", extra={"version_id": version_id})
        raise ConflictError(
            f"The stored model is corrupt. {error.detail} Train it again or import a copy.",
            code="corrupt_model",
        ) from None


def write_model(session: Session, version_id: str, model: Model, artifact: bytes) -> None:
    write_blob(session, version_id, "model", artifact)
    for name in ("report", "fields"):
        write_blob(session, version_id, name, _SERIALISERS[name](model))


def publish_version(
    session: Session, version: VersionRow, model: Model, artifact: bytes, *, promote: bool
) -> None:
    write_model(session, version.id, model, artifact)
    version.ready = True
    assign_alias(session, version, DEFAULT_ALIAS, move=promote)


def assign_alias(session: Session, version: VersionRow, alias: str, *, move: bool) -> None:
    """Without `move`, an alias that exists stays where it is."""
    insert = build_upsert(session, AliasRow).values(
        model_id=version.model_id, name=alias, version_id=version.id
    )
    moved = insert.on_conflict_do_update(
        index_elements=["model_id", "name"], set_={"version_id": version.id}
    )
    session.execute(moved if move else insert.on_conflict_do_nothing())
    increment_revision(session)
