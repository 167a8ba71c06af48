"""The tables as they are today. A change here needs a revision in `migrations/versions`.

Times are microseconds since 1970, in UTC. JSON that holds a caller's text is kept as bytes, because
PostgreSQL refuses some text, and one such row would fail its whole group.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    true,
)

SCHEMA_VERSION = 2
VERSION_TABLE = "demur_schema_version"

metadata = MetaData()

_ID = Text().with_variant(Text(collation="C"), "postgresql")

turns = Table("demur_turns", metadata, Column("turn", BigInteger, nullable=False))
"""One row. Whatever changes the queue or a label updates it first, so those transactions run one by one."""

versions = Table(
    "demur_versions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("manifest", LargeBinary, nullable=False),
    Column("time", BigInteger, nullable=False),
    # Counting the queue would take longer as it grew.
    Column("waiting_audits", BigInteger, nullable=False, server_default="0"),
    Column("waiting_abstentions", BigInteger, nullable=False, server_default="0"),
    # It rises whenever this version's live check must be worked out again.
    Column("revision", BigInteger, nullable=False, server_default="0"),
)

predictions = Table(
    "demur_predictions",
    metadata,
    Column("prediction_id", _ID, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("given_id", Text),
    Column("abstain", Boolean, nullable=False),
    Column("audit", Boolean, nullable=False),
    Column("labelled", Boolean, nullable=False),
    Column("answer", LargeBinary, nullable=False),
    Column("instance", LargeBinary),
)
# One index serves every filter, since each costs time on the way of an answer. See `records.find_ids`.
Index(
    "demur_predictions_by_kind",
    *(predictions.c[name] for name in ("model", "version", "labelled", "abstain", "prediction_id")),
)

shadows = Table(
    "demur_shadows",
    metadata,
    Column("prediction_id", _ID, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("decision", LargeBinary, nullable=False),
    Column("answer", LargeBinary),
)
"""A candidate's answer to a row that another version served."""

queue = Table(
    "demur_queue",
    metadata,
    Column("prediction_id", _ID, primary_key=True),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("audit", Boolean, nullable=False),
    Column("place", BigInteger, nullable=False),
    Column("lease", Text),
    Column("leased_until", BigInteger),
    Index("demur_queue_in_order", "model", "audit", "place"),
    Index("demur_queue_by_age", "model", "prediction_id"),
)

sample = Table(
    "demur_sample",
    metadata,
    Column("prediction_id", _ID, primary_key=True),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("decision", LargeBinary, nullable=False),
    Column("place", BigInteger, nullable=False),
    Column("turn", BigInteger),
    Column("truth", Text),
    Column("truth_time", BigInteger),
    # A hash of the inputs, by which a repeated one is counted once. It goes when the prediction does.
    Column("fingerprint", BigInteger),
    # The row's values in the columns that guarantees hold within.
    Column("categories", LargeBinary),
    Index("demur_sample_by_version", "model", "version", "prediction_id"),
)
"""The audit rows, without their inputs. `turn` is the claim at which the queue came to a row."""

labels = Table(
    "demur_labels",
    metadata,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("prediction_id", _ID, nullable=False),
    Column("model", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("label", Text),
    Column("is_new_class", Boolean, nullable=False),
    Column("reviewer", Text),
    Column("time", BigInteger, nullable=False),
    Column("token", Text),
    # The entry that this one takes back, or makes stand again. An undo without it clears the row.
    Column("about", BigInteger),
    Column("is_quiet", Boolean, nullable=False, server_default=false()),
    Index("demur_labels_by_prediction", "prediction_id"),
    # A number is a cursor, so it must not be used again after `forget`.
    sqlite_autoincrement=True,
)
"""Everything that was said of a row, in order. The last entry that isn't quiet stands."""

for _name, _columns, _rows in (
    ("demur_predictions_by_given_id", [predictions.c.given_id], predictions.c.given_id.is_not(None)),
    ("demur_queue_by_lease", [queue.c.lease], queue.c.lease.is_not(None)),
    ("demur_sample_ahead", [sample.c.model, sample.c.place], sample.c.turn.is_(None)),
    ("demur_labels_of_new_classes", [labels.c.model, labels.c.label], labels.c.is_new_class == true()),
):
    Index(_name, *_columns, sqlite_where=_rows, postgresql_where=_rows)
