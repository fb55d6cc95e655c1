"""What a deletion takes with it. A dry run describes the plan that a deletion carries out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, false, or_, select
from sqlalchemy.orm import Session

from kinfill.db.tables.datasets import DatasetRow, SegmentRow
from kinfill.db.tables.imputations import AnalysisRow, ImputationRow
from kinfill.db.tables.jobs import UNFINISHED, Job
from kinfill.db.tables.models import VersionRow
from kinfill.errors import ConflictError
from kinfill.schemas.deletions import (
    CanceledJob,
    DeletedImputation,
    DeletedVersion,
    DeletionEffects,
    RemainingDataset,
)
from kinfill.schemas.jobs import JobError
from kinfill.schemas.models import DEFAULT_ALIAS
from kinfill.services.jobs.queue import lock_job


@dataclass(frozen=True)
class DeletionPlan:
    dataset: DatasetRow | None = None
    versions: Sequence[VersionRow] = ()
    imputations: Sequence[ImputationRow] = ()
    analyses: Sequence[AnalysisRow] = ()
    trainings: Sequence[VersionRow] = ()
    """The versions whose training is canceled if it has not ended. They may stay."""
    conflict: ConflictError | None = None

    def iter_unfinished_jobs(self) -> Iterator[tuple[Job, str]]:
        """Each job to cancel, with the name of what it makes."""
        jobs = [
            *((version.job, version.label) for version in self.trainings),
            *((row.job, row.id) for row in self.imputations),
            *((row.job, row.id) for row in self.analyses),
        ]
        return ((job, target) for job, target in jobs if job and job.status in UNFINISHED)


def plan_dataset_deletion(session: Session, dataset: DatasetRow, *, cascade: bool) -> DeletionPlan:
    trainings = lock_versions(session, VersionRow.dataset_id == dataset.id)
    return _add_outputs(session, dataset, trainings if cascade else [], trainings)


def plan_versions_deletion(session: Session, where: ColumnElement[bool]) -> DeletionPlan:
    versions = lock_versions(session, where)
    return _add_outputs(session, None, versions, versions)


def plan_version_deletion(session: Session, version: VersionRow) -> DeletionPlan:
    """Refused while an alias points at `version`, unless it is its model's only one."""
    versions = lock_versions(session, VersionRow.id == version.id)
    conflict = None
    if version.aliases and _list_siblings(session, versions):
        conflict = ConflictError(
            f"The alias `{version.aliases[0].name}` points at `{version.label}`. "
            "Move or delete the alias first.",
            code="version_in_use",
        )
    return _add_outputs(session, None, versions, versions, conflict)


def plan_imputation_deletion(session: Session, imputation: ImputationRow) -> DeletionPlan:
    return DeletionPlan(imputations=[imputation], analyses=list_analyses(session, [imputation]))


def describe_plan(session: Session, plan: DeletionPlan) -> DeletionEffects:
    kept_names = {version.model.name for version in _list_siblings(session, plan.versions)}
    aliases = {version: [alias.name for alias in version.aliases] for version in plan.versions}
    defaults = {version.model.name for version, names in aliases.items() if DEFAULT_ALIAS in names}
    remaining_datasets, remaining_versions = _find_remaining_rows(session, plan)
    return DeletionEffects(
        deleted_versions=[
            DeletedVersion(model=v.label, status=v.job.status if v.job else "succeeded", aliases=a)
            for v, a in aliases.items()
        ],
        deleted_model_names=sorted({version.model.name for version in plan.versions} - kept_names),
        models_losing_default=sorted(defaults & kept_names),
        deleted_imputations=[
            DeletedImputation(
                id=row.id,
                model=row.version.label,
                dataset=row.dataset_id,
                dataset_name=session.get_one(DatasetRow, row.dataset_id).name,
                analyses=[a.id for a in plan.analyses if a.imputation_id == row.id],
            )
            for row in plan.imputations
        ],
        canceled_jobs=[
            CanceledJob(id=job.id, kind=job.kind, target=target)
            for job, target in plan.iter_unfinished_jobs()
        ],
        remaining_models=[version.label for version in remaining_versions],
        remaining_datasets=[RemainingDataset(id=d.id, name=d.name) for d in remaining_datasets],
        conflict=plan.conflict and JobError(code=plan.conflict.code, detail=plan.conflict.detail),
    )


def lock_versions(session: Session, where: ColumnElement[bool]) -> Sequence[VersionRow]:
    """The versions that match `where`, none of which can finish training until the commit."""
    unfinished = select(Job.id).join(VersionRow).where(where, Job.status.in_(UNFINISHED))
    for job_id in session.scalars(unfinished).all():
        lock_job(session, job_id)
    rows = select(VersionRow).where(where).order_by(VersionRow.created_at)
    return session.scalars(rows.execution_options(populate_existing=True)).all()


def list_analyses(session: Session, imputations: Sequence[ImputationRow]) -> Sequence[AnalysisRow]:
    where = AnalysisRow.imputation_id.in_([row.id for row in imputations])
    return session.scalars(select(AnalysisRow).where(where).order_by(AnalysisRow.created_at)).all()


def _add_outputs(
    session: Session,
    dataset: DatasetRow | None,
    versions: Sequence[VersionRow],
    trainings: Sequence[VersionRow],
    conflict: ConflictError | None = None,
) -> DeletionPlan:
    where = or_(
        ImputationRow.dataset_id == dataset.id if dataset else false(),
        ImputationRow.version_id.in_([version.id for version in versions]),
    )
    rows = select(ImputationRow).where(where).order_by(ImputationRow.created_at)
    imputations = session.scalars(rows).all()
    analyses = list_analyses(session, imputations)
    return DeletionPlan(dataset, versions, imputations, analyses, trainings, conflict)


def _list_siblings(session: Session, versions: Sequence[VersionRow]) -> Sequence[VersionRow]:
    """The other versions of the same models."""
    return session.scalars(
        select(VersionRow).where(
            VersionRow.model_id.in_({version.model_id for version in versions}),
            VersionRow.id.not_in([version.id for version in versions]),
        )
    ).all()


def _find_remaining_rows(
    session: Session, plan: DeletionPlan
) -> tuple[Sequence[DatasetRow], list[VersionRow]]:
    """The datasets and versions that stay, and have the same origin as the deleted rows."""
    deleted_ids = [plan.dataset.id] if plan.dataset else []
    source_ids = {*deleted_ids, *(v.dataset_id for v in plan.versions if v.dataset_id)}
    origin_ids = select(SegmentRow.origin_id).where(SegmentRow.id.in_(source_ids))
    related_ids = select(SegmentRow.id).where(SegmentRow.origin_id.in_(origin_ids))
    datasets = select(DatasetRow).where(
        DatasetRow.id.in_(related_ids), DatasetRow.id.not_in(deleted_ids)
    )
    versions = select(VersionRow).where(
        or_(VersionRow.dataset_id.in_(related_ids), VersionRow.dataset_id.in_(source_ids))
    )
    canceled_ids = {version.id for version in plan.trainings if not version.ready}
    return session.scalars(datasets.order_by(DatasetRow.created_at)).all(), [
        version
        for version in session.scalars(versions.order_by(VersionRow.created_at))
        if version not in plan.versions
        and version.id not in canceled_ids
        and (version.ready or (version.job and version.job.status in UNFINISHED))
    ]
