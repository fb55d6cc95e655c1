"""Record when each project last started a job."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "project_turns",
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("was_part", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", name="pk_project_turns"),
    )
