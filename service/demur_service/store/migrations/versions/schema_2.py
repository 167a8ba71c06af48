"""Labels that may be sent again and taken back."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, false

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("demur_labels", Column("token", Text))
    op.add_column("demur_labels", Column("about", BigInteger))
    op.add_column("demur_labels", Column("is_quiet", Boolean, nullable=False, server_default=false()))
