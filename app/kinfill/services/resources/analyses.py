"""Accept and describe pooled analyses."""

from sqlalchemy.orm import Session

from kinfill.analysis_results import AnalysisResult
from kinfill.db.base import new_id
from kinfill.db.blobs import read_blob
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import AnalysisRow, ImputationRow
from kinfill.db.tables.models import VersionRow
from kinfill.engine.analysis.plan import AnalysisPlan
from kinfill.errors import Fault, InvalidInputError
from kinfill.results import FieldSummary
from kinfill.schemas.analyses import Analysis, AnalysisRequest
from kinfill.schemas.base import Page
from kinfill.schemas.imputations import ImputationRequest
from kinfill.services.request.context import RequestContext
from kinfill.services.request.paging import Paging, fetch_page
from kinfill.services.resources.job_status import describe_job, require_success
from kinfill.services.storage.dataset_store import read_profile
from kinfill.services.storage.model_store import read_fields
from kinfill.spec import Mode

MAX_COMPATIBLE_CELLS = 100_000_000  # one job holds all of the draws in memory
_ECHOED_FIELDS = Analysis.model_fields.keys() - AnalysisResult.model_fields.keys()
_OTHER_DATASET = (
    "The model was trained on another dataset. Rubin's rules assume that it was trained on the "
    "one that it filled, so these intervals may be too narrow or too wide."
)


def submit_analysis(context: RequestContext, request: AnalysisRequest) -> Analysis:
    def insert_row(session: Session) -> str:
        imputation = context.find_row(session, ImputationRow, request.imputation, "imputation")
        version = imputation.version
        if detail := _find_unfit_reason(imputation.mode, version, imputation.draws):
            raise InvalidInputError.at(["imputation"], detail, code="unfit_for_inference")
        fields = read_fields(session, version.id)
        _reject_long_dataset(session, imputation.dataset_id, fields, "imputation")
        AnalysisPlan.from_summaries(fields, request)
        require_success(imputation.job)
        row_id = new_id("ana")
        row = AnalysisRow(
            id=row_id,
            project_id=context.project,
            imputation_id=imputation.id,
            job=context.queue.enqueue_job(
                session, context.project, "analysis", {"analysis": row_id}
            ),
            request=request.model_dump(),
            warnings=[] if version.dataset_id == imputation.dataset_id else [_OTHER_DATASET],
        )
        session.add(row)
        context.record_audit_event(
            session, "analysis.create", row_id, version.label, imputation.seed
        )
        return row_id

    return get_analysis(
        context, context.create_once(f"analyse {request.model_dump_json()}", insert_row)
    )


def get_analysis(context: RequestContext, analysis_id: str) -> Analysis:
    with context.database.begin_read() as session:
        return _describe_analysis(
            session, context.find_row(session, AnalysisRow, analysis_id, "analysis")
        )


def list_analyses(context: RequestContext, paging: Paging) -> Page[Analysis]:
    project_filter = AnalysisRow.project_id == context.project
    with context.database.begin_read() as session:
        return fetch_page(
            session,
            AnalysisRow,
            project_filter,
            paging,
            lambda row: _describe_analysis(session, row),
        )


def check_compatible_with(
    session: Session, request: ImputationRequest, version: VersionRow, dataset: DatasetRow
) -> None:
    if (spec := request.compatible_with) is None:
        return
    if detail := _find_unfit_reason(request.mode, version):
        raise InvalidInputError.at(["compatible_with"], detail, code="unfit_for_inference")
    if dataset.rows * dataset.column_count * request.draws > MAX_COMPATIBLE_CELLS:
        detail = (
            f"With `compatible_with`, cells times draws may be at most {MAX_COMPATIBLE_CELLS:,}."
        )
        raise InvalidInputError.at(["draws"], detail)
    fields = read_fields(session, version.id)
    _reject_long_dataset(session, dataset.id, fields, "compatible_with")
    try:
        AnalysisPlan.from_summaries(fields, spec)
    except InvalidInputError as error:
        error.faults = [Fault(f"/compatible_with{f.pointer}", f.detail) for f in error.faults]
        raise


def _reject_long_dataset(
    session: Session, dataset_id: str, fields: list[FieldSummary], member: str
) -> None:
    long = read_profile(session, dataset_id).dialect.long
    if long is not None and all(field.name != long.value for field in fields):
        detail = (
            "The dataset has a row per measurement. Pivot it with POST /datasets/{id}/pivot, and "
            "analyse an imputation of that."
        )
        raise InvalidInputError.at([member], detail, code="invalid_analysis")


def _find_unfit_reason(mode: Mode, version: VersionRow, draws: int | None = None) -> str | None:
    if mode == "best":
        return "The mode `best` hides the uncertainty of filled values. Impute with `draw`."
    if draws == 1:
        return "A single draw cannot be pooled. Impute with `draws` of 5 or more."
    if version.method == "lrehalf":
        return "The draws of `lrehalf` are too narrow for inference. Train with another method."
    return None


def _describe_analysis(session: Session, row: AnalysisRow) -> Analysis:
    result = AnalysisResult()
    if row.job.status == "succeeded":
        result = AnalysisResult.model_validate_json(read_blob(session, row.id, "pooled"))
    return Analysis(
        id=row.id,
        job=describe_job(row.job),
        requested_terms=row.request["terms"],
        created_at=row.created_at,
        **{name: value for name, value in row.request.items() if name in _ECHOED_FIELDS},
        **dict(result) | {"warnings": row.warnings + result.warnings},
    )
