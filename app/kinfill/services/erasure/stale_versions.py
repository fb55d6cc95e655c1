"""Versions that hold erased people. Each has a marker, and keeps answering until it is replaced."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.blobs import Blob, delete_blobs, read_blob, write_blob
from kinfill.db.tables.imputations import ImputationRow
from kinfill.db.tables.models import VersionRow
from kinfill.schemas.erasures import ResourceKind, RewrittenResource
from kinfill.services.erasure.deletion import apply_plan
from kinfill.services.erasure.deletion_plan import DeletionPlan
from kinfill.services.erasure.erasure_run import ErasureReport, ErasureRun
from kinfill.services.erasure.suspension import suspend_outputs

DonorRows = list[int] | None
"""The values of `Donors.row` to leave out, or None if its dataset has been rewritten."""

_MARKER_BLOB = "erased-donors"
_DONOR_ROWS: TypeAdapter[DonorRows] = TypeAdapter(DonorRows)


def mark_stale(run: ErasureRun, session: Session, version: VersionRow, rows: DonorRows) -> None:
    if session.scalar(select(Blob.name).filter_by(owner=version.id, name=_MARKER_BLOB)):
        earlier = read_marker(session, version.id)
        rows = None if rows is None or earlier is None else sorted({*earlier, *rows})
        delete_blobs(session, version.id, _MARKER_BLOB)
    write_blob(session, version.id, _MARKER_BLOB, _DONOR_ROWS.dump_json(rows))
    # Other people's filled cells may hold the values of an erased donor.
    suspend_outputs(session, run.id, ImputationRow.version_id == version.id)


def read_marker(session: Session, version_id: str) -> DonorRows:
    return _DONOR_ROWS.validate_json(read_blob(session, version_id, _MARKER_BLOB))


def list_stale_versions(session: Session, project: str) -> Sequence[VersionRow]:
    """Those that an alias serves come first."""
    marked = select(VersionRow).join(Blob, Blob.owner == VersionRow.id)
    marked = marked.where(VersionRow.project_id == project, Blob.name == _MARKER_BLOB)
    order = VersionRow.aliases.any().desc(), VersionRow.created_at.desc()
    return session.scalars(marked.order_by(*order)).all()


def delete_resources(
    run: ErasureRun, session: Session, report: ErasureReport, plan: DeletionPlan, detail: str
) -> None:
    """Carry out `plan`, for what cannot exist without the erased rows."""
    deleted: dict[ResourceKind, list[str]] = {
        "dataset": [plan.dataset.id] if plan.dataset else [],
        "model": [version.label for version in plan.versions],
        "imputation": [row.id for row in plan.imputations],
        "analysis": [row.id for row in plan.analyses],
    }
    for kind, ids in deleted.items():
        for id in ids:
            report.add_rewritten(
                RewrittenResource(kind=kind, id=id, action="deleted", detail=detail)
            )
    apply_plan(run.request, session, plan)
