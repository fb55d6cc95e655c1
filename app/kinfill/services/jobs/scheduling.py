"""Choose the next job, fairly between projects."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kinfill.db.connection import Database
from kinfill.db.tables.jobs import Job, ProjectTurn
from kinfill.db.upsert import build_upsert

_NEXT_JOB = """
SELECT jobs.id FROM jobs
LEFT JOIN project_turns AS turn USING (project_id)
LEFT JOIN (
    SELECT project_id, count(*) AS worker_count FROM jobs
    WHERE status = 'running' AND lease_ends IS NOT NULL GROUP BY project_id
) AS running USING (project_id)
WHERE jobs.status = 'queued'
ORDER BY
    -- The project that occupies the fewest workers.
    coalesce(running.worker_count, 0),
    -- After a part, any whole job. If whole jobs always came first, they could starve the parts.
    jobs.parent_id IS NOT NULL
        AND coalesce((SELECT was_part FROM project_turns ORDER BY number DESC LIMIT 1), false),
    -- The project whose last turn is the oldest.
    coalesce(turn.number, 0),
    -- Its whole jobs before its parts, and the oldest first.
    jobs.parent_id IS NOT NULL,
    jobs.created_at
LIMIT 1
"""


def find_next_job(database: Database) -> str | None:
    """The id of the queued job that should run next. Another worker may claim it first."""
    job_id: str | None = database.query_scalar(_NEXT_JOB)
    return job_id


def record_turn(session: Session, job: Job) -> None:
    """Move the project of a job that is being claimed behind all others."""
    number = select(func.coalesce(func.max(ProjectTurn.number), 0) + 1).scalar_subquery()
    turn = {"number": number, "was_part": job.parent_id is not None}
    insert = build_upsert(session, ProjectTurn).values(project_id=job.project_id, **turn)
    session.execute(insert.on_conflict_do_update(index_elements=["project_id"], set_=turn))
