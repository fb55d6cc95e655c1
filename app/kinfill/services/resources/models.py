"""Train, import, export and describe models, and move their aliases."""

import hashlib
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from kinfill.db.base import new_id
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.models import AliasRow, ModelRow, VersionRow
from kinfill.engine.model.artifact import dump_model, load_model
from kinfill.engine.schema.planning import check_spec
from kinfill.errors import InvalidInputError, NotFoundError
from kinfill.schemas.base import Page
from kinfill.schemas.models import (
    Alias,
    NamedModel,
    Training,
    TrainRequest,
    Version,
    VersionSummary,
)
from kinfill.services.events.revision import increment_revision
from kinfill.services.long.training import plan_training
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import Paging, fetch_page
from kinfill.services.resources.job_status import describe_job
from kinfill.services.storage import model_store
from kinfill.services.storage.dataset_store import read_profile
from kinfill.services.storage.versions import find_model, find_version, get_ready_version
from kinfill.spec import ModelSpec


def submit_training(context: RequestContext, request: TrainRequest) -> Training:
    def insert_row(session: Session) -> str:
        dataset = context.find_row(session, DatasetRow, request.dataset, "dataset")
        spec = _resolve_spec(context, session, request)
        profile = read_profile(session, dataset.id)
        check_spec(*plan_training(spec, profile.columns, profile.dialect))
        version = _add_version(context, session, request.name, spec)
        payload = {"version": version.id, "promote": request.promote}
        version.job = context.queue.enqueue_job(session, context.project, "train", payload)
        version.dataset_id = dataset.id
        context.record_audit_event(session, "model.train", dataset.id, version.label, spec.seed)
        return version.id

    version_id = context.create_once(f"train {request.model_dump_json()}", insert_row)
    with context.database.begin_read() as session:
        version = context.find_row(session, VersionRow, version_id, "version")
        assert version.job is not None
        return Training(name=request.name, version=version.number, job=describe_job(version.job))


def import_version(context: RequestContext, name: str, path: Path, *, promote: bool) -> Version:
    artifact = path.read_bytes()
    model = load_model(artifact)
    upgraded = dump_model(model)

    def insert_row(session: Session) -> str:
        version = _add_version(context, session, name, model.spec)
        context.record_audit_event(session, "model.import", name, version.label)
        model_store.publish_version(session, version, model, upgraded, promote=promote)
        return version.id

    canonical_request = f"import {name} {promote} {hashlib.sha256(artifact).hexdigest()}"
    version_id = context.create_once(canonical_request, insert_row)
    with context.database.begin_read() as session:
        return _describe_version(
            context, session, context.find_row(session, VersionRow, version_id, "version")
        )


def export_version(context: RequestContext, reference: str, path: Path) -> str:
    """Write the version's file to `path`, and return the version's label."""
    with context.database.begin_read() as session:
        version = get_ready_version(session, context.project, reference)
        path.write_bytes(model_store.read_artifact(session, version.id))
    with context.database.begin_write() as session:
        context.record_audit_event(session, "model.export", version.model.name, version.label)
    return version.label


def get_model(context: RequestContext, name: str) -> NamedModel:
    with context.database.begin_read() as session:
        return _describe_model(session, find_model(session, context.project, name))


def list_models(context: RequestContext, paging: Paging) -> Page[NamedModel]:
    with context.database.begin_read() as session:
        project_filter = ModelRow.project_id == context.project
        return fetch_page(
            session, ModelRow, project_filter, paging, lambda row: _describe_model(session, row)
        )


def get_version(context: RequestContext, reference: str) -> Version:
    with context.database.begin_read() as session:
        return _describe_version(
            context, session, find_version(session, context.project, reference)
        )


def list_versions(context: RequestContext, name: str, paging: Paging) -> Page[VersionSummary]:
    with context.database.begin_read() as session:
        model_filter = VersionRow.model_id == find_model(session, context.project, name).id
        return fetch_page(session, VersionRow, model_filter, paging, _summarise_version)


def get_report(context: RequestContext, reference: str) -> bytes:
    with context.database.begin_read() as session:
        return model_store.read_report(
            session, get_ready_version(session, context.project, reference).id
        )


def set_alias(context: RequestContext, name: str, alias: str, number: int) -> Alias:
    with context.begin_project_write() as session:
        version = get_ready_version(session, context.project, f"{name}@{number}")
        context.record_audit_event(session, "alias.set", f"{name}@{alias}", version.label)
        model_store.assign_alias(session, version, alias, move=True)
    return Alias(name=name, alias=alias, version=number)


def delete_alias(context: RequestContext, name: str, alias: str) -> None:
    with context.begin_project_write() as session:
        row = session.get(AliasRow, (find_model(session, context.project, name).id, alias))
        if row is None:
            raise NotFoundError(
                f"The model `{name}` has no alias `{alias}`.", code="version_not_found"
            )
        session.delete(row)
        context.record_audit_event(session, "alias.delete", f"{name}@{alias}")
        increment_revision(session)


def _resolve_spec(context: RequestContext, session: Session, request: TrainRequest) -> ModelSpec:
    if request.spec_from is None:
        return request
    version = find_version(session, context.project, request.spec_from)
    base = model_store.read_spec(session, version.id)
    given = request.model_dump(include=request.model_fields_set & ModelSpec.model_fields.keys())
    try:
        return ModelSpec.model_validate(
            dict(base) | given | {"columns": base.columns | request.columns}
        )
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        detail = f"With the rules of `{version.label}`, {cause}."
        raise InvalidInputError.at(["columns"], detail, code="invalid_spec") from None


def _add_version(
    context: RequestContext, session: Session, name: str, spec: ModelSpec
) -> VersionRow:
    model = session.scalar(select(ModelRow).filter_by(project_id=context.project, name=name))
    if model is None:
        model = ModelRow(id=new_id("mod"), project_id=context.project, name=name, last_version=0)
    model.last_version += 1
    version = VersionRow(
        id=new_id("ver"),
        project_id=context.project,
        model=model,
        number=model.last_version,
        method=spec.method,
    )
    session.add(version)
    session.flush()
    model_store.write_spec(session, version.id, spec)
    return version


def _describe_model(session: Session, model: ModelRow) -> NamedModel:
    rows = select(VersionRow).filter_by(model_id=model.id).order_by(VersionRow.number)
    versions = [
        *map(_summarise_version, session.scalars(rows.options(selectinload(VersionRow.aliases))))
    ]
    return NamedModel(
        name=model.name,
        aliases={alias: version.version for version in versions for alias in version.aliases},
        versions=versions,
        created_at=model.created_at,
    )


def _summarise_version(version: VersionRow) -> VersionSummary:
    return VersionSummary(
        name=version.model.name,
        version=version.number,
        status=version.job.status if version.job else "succeeded",
        method=version.method,
        aliases=[alias.name for alias in version.aliases],
        dataset=version.dataset_id,
        job=describe_job(version.job) if version.job else None,
        created_at=version.created_at,
    )


def _describe_version(context: RequestContext, session: Session, version: VersionRow) -> Version:
    fields = model_store.read_fields(session, version.id) if version.ready else None
    rules = model_store.read_discovered_rules(session, version.id) if version.ready else []
    if fields and not context.principal.has_scope("train"):  # these hold the dataset's values
        fields = [field.model_copy(update={"levels": None}) for field in fields]
        rules = [rule.model_copy(update={"rules": None, "description": None}) for rule in rules]
    spec = model_store.read_spec(session, version.id)
    return Version(
        **dict(_summarise_version(version)),
        spec=spec.model_copy(update={"discovered_rules": rules}),
        fields=fields,
    )
