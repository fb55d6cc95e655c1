"""An erasure's first stage: remove the people's rows, and mark the versions that hold them."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from kinfill.db.blobs import CorruptBlobError, MissingBlobError, delete_blobs, read_blob
from kinfill.db.tables.erasures import ErasureRow
from kinfill.db.tables.jobs import UNFINISHED
from kinfill.db.tables.models import VersionRow
from kinfill.engine.model.artifact import FORMAT, load_model, read_format
from kinfill.errors import CorruptModelError
from kinfill.schemas.erasures import Reason, ResourceKind, UncheckedResource
from kinfill.services.erasure.dataset_rewriting import rewrite_family
from kinfill.services.erasure.donor_search import find_donor_rows
from kinfill.services.erasure.erasure_run import IDENTIFIERS_BLOB, ErasureRun, read_identifiers
from kinfill.services.erasure.identifiers import IdentifierMatcher
from kinfill.services.erasure.row_search import FamilySnapshot, RowSearch
from kinfill.services.erasure.stale_versions import mark_stale
from kinfill.table import Table

_DONORS_ONLY = (
    "Its donors were compared with the erased rows, which cannot show that it holds no other row "
    "of these people. To be sure, delete it."
)
_DETAILS: dict[tuple[ResourceKind, Reason], str] = {
    ("dataset", "column_missing"): "It has no such column. If it holds these people, erase them "
    "by one of its own columns, or delete it.",
    ("dataset", "ambiguous_identifier"): "It has rows whose identifier differs from a requested "
    "one only in padding or case, and the project's data tells such identifiers apart. They were "
    "kept. To erase them, send the identifier as the dataset spells it.",
    ("dataset", "corrupt"): "Its stored rows cannot be read. Delete it.",
    ("model", "column_missing"): f"Its dataset has no such column. {_DONORS_ONLY}",
    ("model", "dataset_deleted"): f"Its dataset has been deleted. {_DONORS_ONLY}",
    ("model", "imported"): f"It was imported without a dataset. {_DONORS_ONLY}",
    ("model", "corrupt"): "It or its dataset cannot be read. Delete it.",
}


def remove_people(run: ErasureRun) -> None:
    """Repeats until a scan finds nothing, as appends and pivots may copy rows meanwhile."""
    with run.database.begin_read() as session:
        column = session.get_one(ErasureRow, run.id).column_name
        values = read_identifiers(session, run.id)
    if values is None:
        return
    search = RowSearch(run.database, run.project, IdentifierMatcher(column, values))
    erased_tables: list[Table] = []
    compared_counts: dict[str, int] = {}  # by version, how many of `erased_tables` it has seen
    previous_ids = None
    while True:
        families = search.scan_project()
        pending = [family for family in families if search.list_matched_segments(family)]
        dataset_ids = {dataset.id for family in pending for dataset in family.datasets}
        try:
            erased_tables += [
                table for family in pending for table in search.iter_matched_tables(family)
            ]
            # Before the rows go: after a crash, nothing else would say what to look for.
            unchecked = _check_versions(run, search, families, erased_tables, compared_counts)
            for family in pending:
                rewrite_family(run, search, family)
        except MissingBlobError:  # something was deleted meanwhile, unless it happens again
            if dataset_ids == previous_ids:
                raise
            previous_ids = dataset_ids
            continue
        if not pending:
            break
    with run.begin_step() as (session, report):
        unchecked += _list_unchecked_datasets(search, families)
        report.unchecked, report.is_searched = {entry.id: entry for entry in unchecked}, True
        delete_blobs(session, run.id, IDENTIFIERS_BLOB)


def _list_unchecked_datasets(
    search: RowSearch, families: Sequence[FamilySnapshot]
) -> list[UncheckedResource]:
    unchecked = []
    ambiguous_ids = {id for id in search.scans if search.count_ambiguous_rows(id)}
    for family in families:
        for dataset in family.datasets:
            chain = family.list_chain(dataset.id)
            if search.is_corrupt(chain):
                unchecked.append(_build_entry("dataset", dataset.id, "corrupt"))
            elif not search.scans[dataset.id].has_column:
                unchecked.append(_build_entry("dataset", dataset.id, "column_missing"))
            elif any(segment.id in ambiguous_ids for segment in chain):
                unchecked.append(_build_entry("dataset", dataset.id, "ambiguous_identifier"))
    return unchecked


def _check_versions(
    run: ErasureRun,
    search: RowSearch,
    families: Sequence[FamilySnapshot],
    erased_tables: Sequence[Table],
    compared_counts: dict[str, int],
) -> list[UncheckedResource]:
    """Search the donors of each version that its dataset cannot answer for."""
    chains = {id: family.list_chain(id) for family in families for id in family.segments}
    with run.database.begin_read() as session:
        rows = select(VersionRow).filter_by(project_id=run.project).order_by(VersionRow.created_at)
        versions = session.scalars(rows).all()
    unchecked = []
    for version in versions:
        reason: Reason
        if not version.ready and not (version.job and version.job.status in UNFINISHED):
            continue
        if version.dataset_id is None:
            reason = "imported"
        elif version.dataset_id not in chains or version.dataset_id not in search.scans:
            reason = "dataset_deleted"
        elif search.is_corrupt(chains[version.dataset_id]):
            reason = "corrupt"
        elif not search.scans[version.dataset_id].has_column:
            reason = "column_missing"
        else:
            continue
        try:
            if version.ready and compared_counts.get(version.id) != len(erased_tables):
                with suppress(MissingBlobError):  # it has been deleted
                    _search_donors(run, search.matcher, version, erased_tables)
                compared_counts[version.id] = len(erased_tables)
        except CorruptBlobError, CorruptModelError:
            reason = "corrupt"
        unchecked.append(_build_entry("model", version.label, reason))
    return unchecked


def _search_donors(
    run: ErasureRun, matcher: IdentifierMatcher, version: VersionRow, tables: Sequence[Table]
) -> None:
    with run.database.begin_read() as session:
        artifact = read_blob(session, version.id, "model")
    model = load_model(artifact)
    rows = find_donor_rows(model, matcher, tables)
    has_stored_names = read_format(artifact) != FORMAT and model.schema.concealed
    if rows or has_stored_names:
        with run.begin_step() as (session, _):
            if current := session.get(VersionRow, version.id):
                mark_stale(run, session, current, rows)


def _build_entry(kind: ResourceKind, id: str, reason: Reason) -> UncheckedResource:
    return UncheckedResource(kind=kind, id=id, reason=reason, detail=_DETAILS[kind, reason])
