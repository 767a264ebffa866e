"""An index in the queue's order, and another try for each photograph whose analysis failed.

The first release also marked a photograph as failed when the fault was the computer's.
"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.drop_index("ix_jobs_turn", "jobs")
    op.create_index("ix_jobs_order", "jobs", ["turn", sa.text("id DESC")])
    op.execute(
        "INSERT INTO jobs (photograph_id, turn) SELECT id, id FROM photographs "
        "WHERE failure IS NOT NULL AND id NOT IN (SELECT photograph_id FROM jobs)"
    )
