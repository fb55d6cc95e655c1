"""Delete resources with their jobs, their blobs and all derived resources."""

from collections.abc import Callable

from sqlalchemy import delete, exists
from sqlalchemy.orm import Session

from kinfill.db.blobs import delete_blobs
from kinfill.db.purges import purge_pending
from kinfill.db.tables.activity import CounterRow
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import AnalysisRow, ImputationRow
from kinfill.db.tables.models import ModelRow, VersionRow
from kinfill.schemas.deletions import DeletionEffects
from kinfill.services.erasure import deletion_plan
from kinfill.services.erasure.deletion_plan import DeletionPlan
from kinfill.services.events.revision import increment_revision
from kinfill.services.request.context import RequestContext
from kinfill.services.storage.dataset_store import delete_dataset_blobs
from kinfill.services.storage.versions import find_model, find_version


def delete_dataset(
    context: RequestContext, dataset_id: str, *, cascade: bool, dry_run: bool = False
) -> DeletionEffects:
    def build_plan(session: Session) -> DeletionPlan:
        dataset = context.find_row(session, DatasetRow, dataset_id, "dataset")
        return deletion_plan.plan_dataset_deletion(session, dataset, cascade=cascade)

    return _run_deletion(context, build_plan, dry_run=dry_run)


def delete_model(context: RequestContext, name: str, *, dry_run: bool = False) -> DeletionEffects:
    def build_plan(session: Session) -> DeletionPlan:
        model_filter = VersionRow.model_id == find_model(session, context.project, name).id
        return deletion_plan.plan_versions_deletion(session, model_filter)

    return _run_deletion(context, build_plan, dry_run=dry_run)


def delete_version(
    context: RequestContext, reference: str, *, dry_run: bool = False
) -> DeletionEffects:
    def build_plan(session: Session) -> DeletionPlan:
        version = find_version(session, context.project, reference)
        return deletion_plan.plan_version_deletion(session, version)

    return _run_deletion(context, build_plan, dry_run=dry_run)


def delete_imputation(context: RequestContext, imputation_id: str) -> None:
    def build_plan(session: Session) -> DeletionPlan:
        imputation = context.find_row(session, ImputationRow, imputation_id, "imputation")
        return deletion_plan.plan_imputation_deletion(session, imputation)

    _run_deletion(context, build_plan)


def delete_analysis(context: RequestContext, analysis_id: str) -> None:
    def build_plan(session: Session) -> DeletionPlan:
        analysis = context.find_row(session, AnalysisRow, analysis_id, "analysis")
        return DeletionPlan(analyses=[analysis])

    _run_deletion(context, build_plan)


def apply_plan(context: RequestContext, session: Session, plan: DeletionPlan) -> None:
    """The caller must hold the project's lock, and increment the revision."""

    def delete_row(
        row: DatasetRow | VersionRow | ImputationRow | AnalysisRow,
        action: str,
        model: str | None = None,
    ) -> None:
        session.delete(row)
        context.record_audit_event(session, action, row.id, model)
        session.flush()
        (delete_dataset_blobs if isinstance(row, DatasetRow) else delete_blobs)(session, row.id)

    if plan.conflict:
        raise plan.conflict
    for job, _ in list(plan.iter_unfinished_jobs()):
        context.queue.cancel_job(session, job.id)
    for analysis in plan.analyses:
        delete_row(analysis, "analysis.delete")
    for imputation in plan.imputations:
        delete_row(imputation, "imputation.delete")
    for version in plan.versions:
        session.execute(delete(CounterRow).filter_by(subject=version.id))
        delete_row(version, "model.delete", version.label)
    in_use = exists().where(VersionRow.model_id == ModelRow.id)
    session.execute(delete(ModelRow).where(ModelRow.project_id == context.project, ~in_use))
    if plan.dataset:
        delete_row(plan.dataset, "dataset.delete")


def _run_deletion(
    context: RequestContext, build_plan: Callable[[Session], DeletionPlan], *, dry_run: bool = False
) -> DeletionEffects:
    # A dry run takes the project's lock too, as planning locks the rows of jobs.
    with context.begin_project_write() as session:
        plan = build_plan(session)
        effects = deletion_plan.describe_plan(session, plan)
        if dry_run:
            return effects
        apply_plan(context, session, plan)
        increment_revision(session)
    purge_pending(context.database)
    return effects
