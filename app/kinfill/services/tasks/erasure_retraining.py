"""An erasure's second stage: replace each marked version's model, under the same name and id."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kinfill.db.blobs import CorruptBlobError, MissingBlobError, delete_blobs
from kinfill.db.tables.datasets import DatasetRow
from kinfill.db.tables.imputations import ImputationRow
from kinfill.db.tables.models import VersionRow
from kinfill.engine.model.artifact import dump_model
from kinfill.engine.model.model import Model
from kinfill.engine.training import train_model
from kinfill.errors import InvalidInputError
from kinfill.schemas.erasures import RewrittenResource
from kinfill.services.editing.reprofiling import reprofile_table
from kinfill.services.erasure.deletion_plan import plan_versions_deletion
from kinfill.services.erasure.donor_table import build_donor_table, restrict_long_plan
from kinfill.services.erasure.erasure_run import ErasureRun
from kinfill.services.erasure.stale_versions import (
    delete_resources,
    list_stale_versions,
    read_marker,
)
from kinfill.services.erasure.suspension import suspend_outputs
from kinfill.services.events.revision import increment_revision
from kinfill.services.long.training import list_source_columns, train_table
from kinfill.services.request.traffic import delete_traffic
from kinfill.services.storage import model_store, segments
from kinfill.services.storage.dataset_store import read_dataset, read_profile
from kinfill.spec import ModelSpec
from kinfill.table import Table


def replace_stale_versions(run: ErasureRun, progress: Callable[[float], None]) -> bool:
    """Returns whether there were any."""
    with run.database.begin_read() as session:
        versions = list_stale_versions(session, run.project)
    for index, version in enumerate(versions):
        scaled = partial(lambda done, part: progress((done + part) / len(versions)), index)
        try:
            model, entry = _train_replacement(run, version, scaled)
        except (InvalidInputError, MissingBlobError, CorruptBlobError) as error:
            _delete_version(run, version, f"It could not be trained again. {error.detail}")
        else:
            _store_replacement(run, version, model, entry)
    return bool(versions)


def _train_replacement(
    run: ErasureRun, version: VersionRow, progress: Callable[[float], None]
) -> tuple[Model, RewrittenResource]:
    threads = run.job_context.threads
    with run.database.begin_read() as session:
        erased_rows = read_marker(session, version.id)
        spec = model_store.read_spec(session, version.id)
    entry = RewrittenResource(kind="model", id=version.label, action="retrained")
    if erased_rows is None:
        table = _accept_missing_codes(_read_training_rows(run, version, spec), spec)
        # A rule may name a variable that only the erased people had.
        names = {*table.frame.columns, *(variable.name for variable in table.dialect.variables)}
        rules = {name: rule for name, rule in spec.columns.items() if name in names}
        spec = spec.model_copy(update={"columns": rules})
        return train_table(table, spec, progress, threads), entry
    old = model_store.read_model(run.database, version.id)
    if not erased_rows:
        return old, entry.model_copy(update={"action": "upgraded"})
    table, spec, rows = build_donor_table(old, erased_rows)
    model = train_model(table, spec, progress, threads)
    if old.long is not None:
        model.set_long_plan(restrict_long_plan(old.long, model))
    donor_rows = model.method.shared.donors.row
    donor_rows[:] = rows[donor_rows]
    return model, entry.model_copy(update={"action": "rebuilt", "rows": len(erased_rows)})


def _read_training_rows(run: ErasureRun, version: VersionRow, spec: ModelSpec) -> Table:
    """A deleted dataset's rows are the first rows of any dataset that was appended to it."""
    dataset_id = version.dataset_id or ""
    with run.database.begin_read() as session:
        family = segments.load_family(session, dataset_id)
        chain = segments.list_chain(family, dataset_id)
        datasets = segments.list_family_datasets(session, chain[0].origin_id)
    holders = (
        d for d in datasets if d.id in family and chain[-1] in segments.list_chain(family, d.id)
    )
    holder, row_count = next(holders, None), sum(segments.list_blocks(chain).values())
    if holder is None or not row_count:
        raise InvalidInputError("No row is left.", code="nothing_to_learn")
    try:
        with run.database.begin_read() as session:
            dialect = read_profile(session, holder.id).dialect
        table = read_dataset(run.database, holder.id, list_source_columns(spec, dialect))
    except MissingBlobError:
        with run.database.begin_read() as session:
            if session.get(DatasetRow, holder.id):
                raise
        return _read_training_rows(run, version, spec)
    if holder.id == dataset_id:
        return table
    return reprofile_table(table.slice_rows(0, row_count)).table


def _accept_missing_codes(table: Table, spec: ModelSpec) -> Table:
    """Training refuses a code that no cell has, and the erased rows may have had the only ones."""
    columns = [
        column.model_copy(update={"missing_codes": [*column.missing_codes, *rule.missing]})
        if (rule := spec.columns.get(column.name))
        else column
        for column in table.columns
    ]
    return replace(table, columns=tuple(columns))


def _store_replacement(
    run: ErasureRun, version: VersionRow, model: Model, entry: RewrittenResource
) -> None:
    artifact = dump_model(model)
    with run.begin_step() as (session, report):
        if (current := session.get(VersionRow, version.id)) is None:
            return
        # An imputation that was submitted meanwhile has used the old model.
        suspend_outputs(session, run.id, ImputationRow.version_id == version.id)
        spec = model_store.read_spec(session, version.id)
        delete_blobs(session, version.id)
        model_store.write_spec(session, version.id, spec)
        model_store.write_model(session, version.id, model, artifact)
        delete_traffic(session, version.id)  # its bins were the old model's
        current.generation += 1
        report.add_rewritten(entry)
        increment_revision(session)


def _delete_version(run: ErasureRun, version: VersionRow, detail: str) -> None:
    with run.begin_step() as (session, report):
        plan = plan_versions_deletion(session, VersionRow.id == version.id)
        delete_resources(run, session, report, plan, detail)
        increment_revision(session)
