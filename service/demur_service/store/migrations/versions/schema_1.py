"""The first schema."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text, column, true

revision = "1"
down_revision = None

_ID = Text().with_variant(Text(collation="C"), "postgresql")


def _required(kind: Any, *names: str, **options: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, **options) for name in names]


def upgrade() -> None:
    op.bulk_insert(op.create_table("demur_turns", *_required(BigInteger, "turn")), [{"turn": 0}])
    op.create_table(
        "demur_versions",
        *_required(Text, "model", "version", primary_key=True),
        *_required(LargeBinary, "manifest"),
        *_required(BigInteger, "time"),
        *_required(BigInteger, "waiting_audits", "waiting_abstentions", "revision", server_default="0"),
    )
    op.create_table(
        "demur_predictions",
        Column("prediction_id", _ID, primary_key=True),
        *_required(BigInteger, "time"),
        *_required(Text, "model", "version"),
        Column("given_id", Text),
        *_required(Boolean, "abstain", "audit", "labelled"),
        *_required(LargeBinary, "answer"),
        Column("instance", LargeBinary),
    )
    op.create_table(
        "demur_shadows",
        Column("prediction_id", _ID, primary_key=True),
        Column("version", Text, primary_key=True),
        *_required(LargeBinary, "decision"),
        Column("answer", LargeBinary),
    )
    op.create_table(
        "demur_queue",
        Column("prediction_id", _ID, primary_key=True),
        *_required(Text, "model", "version"),
        *_required(Boolean, "audit"),
        *_required(BigInteger, "place"),
        Column("lease", Text),
        Column("leased_until", BigInteger),
    )
    op.create_table(
        "demur_sample",
        Column("prediction_id", _ID, primary_key=True),
        *_required(Text, "model", "version"),
        *_required(LargeBinary, "decision"),
        *_required(BigInteger, "place"),
        Column("turn", BigInteger),
        Column("truth", Text),
        Column("truth_time", BigInteger),
    )
    op.create_table(
        "demur_labels",
        Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        *_required(_ID, "prediction_id"),
        *_required(Text, "model", "kind"),
        Column("label", Text),
        *_required(Boolean, "is_new_class"),
        Column("reviewer", Text),
        *_required(BigInteger, "time"),
        sqlite_autoincrement=True,
    )
    for table, name, columns, rows in (
        ("predictions", "by_kind", "model version labelled abstain prediction_id", None),
        ("predictions", "by_given_id", "given_id", column("given_id").is_not(None)),
        ("queue", "in_order", "model audit place", None),
        ("queue", "by_age", "model prediction_id", None),
        ("queue", "by_lease", "lease", column("lease").is_not(None)),
        ("sample", "by_version", "model version prediction_id", None),
        ("sample", "ahead", "model place", column("turn").is_(None)),
        ("labels", "by_prediction", "prediction_id", None),
        ("labels", "of_new_classes", "model label", column("is_new_class") == true()),
    ):
        op.create_index(
            f"demur_{table}_{name}",
            f"demur_{table}",
            columns.split(),
            sqlite_where=rows,
            postgresql_where=rows,
        )
