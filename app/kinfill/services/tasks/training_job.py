from sqlalchemy.orm import Session

from kinfill.db.tables.models import VersionRow
from kinfill.engine.model.artifact import dump_model
from kinfill.services.jobs.kind import Commit, JobContext
from kinfill.services.long.training import list_source_columns, train_table
from kinfill.services.storage.dataset_store import read_dataset, read_profile
from kinfill.services.storage.model_store import publish_version, read_spec


def train_version(context: JobContext) -> Commit:
    version_id, promote = context.job.payload["version"], context.job.payload["promote"]
    with context.database.begin_read() as session:
        spec = read_spec(session, version_id)
        dataset_id = session.get_one(VersionRow, version_id).dataset_id
        assert dataset_id is not None
        dialect = read_profile(session, dataset_id).dialect
    table = read_dataset(context.database, dataset_id, list_source_columns(spec, dialect))
    model = train_table(table, spec, context.progress, context.threads)
    artifact = dump_model(model)

    def commit_version(session: Session) -> None:
        publish_version(
            session, session.get_one(VersionRow, version_id), model, artifact, promote=promote
        )

    return commit_version
