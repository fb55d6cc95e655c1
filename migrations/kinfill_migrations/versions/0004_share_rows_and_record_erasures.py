"""Store a dataset's rows as segments that datasets can share, and record erasures."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("datasets", "model_versions"):
        op.add_column(
            table, sa.Column("generation", sa.Integer(), server_default="0", nullable=False)
        )
    _create_segments()

    op.create_table(
        "erasures",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("column_name", sa.Text(), nullable=False),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("lock_token", sa.Integer(), nullable=True),
        sa.Column("purge_id", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_erasures_job_id"),
        sa.PrimaryKeyConstraint("id", name="pk_erasures"),
    )
    op.create_index("ix_erasures_job_id", "erasures", ["job_id"])
    op.create_index("ix_erasures_project_id_created_at", "erasures", ["project_id", "created_at"])

    op.create_table(
        "suspended_jobs",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("erasure_id", sa.Text(), nullable=False),
        sa.Column("had_succeeded", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["erasure_id"], ["erasures.id"], name="fk_suspended_jobs_erasure_id"
        ),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_suspended_jobs_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", name="pk_suspended_jobs"),
    )
    op.create_index("ix_suspended_jobs_erasure_id", "suspended_jobs", ["erasure_id"])


def _create_segments() -> None:
    """Each existing dataset becomes one segment, whose blobs stay where they are."""
    segments = op.create_table(
        "dataset_segments",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("previous_id", sa.Text(), nullable=True),
        sa.Column("origin_id", sa.Text(), nullable=False),
        sa.Column("block_sizes", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("exact_columns", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_dataset_segments"),
    )
    op.create_index("ix_dataset_segments_origin_id", "dataset_segments", ["origin_id"])
    datasets = op.get_bind().execute(sa.text('SELECT id, "rows", piece_rows FROM datasets')).all()
    op.bulk_insert(
        segments,
        [
            {
                "id": dataset_id,
                "origin_id": dataset_id,
                "block_sizes": [min(size, rows - start) for start in range(0, rows, size)],
                "exact_columns": [],
            }
            for dataset_id, rows, size in datasets
        ],
    )
