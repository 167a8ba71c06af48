"""Labels that may be sent again and taken back, repeated inputs, and ids in the order of their commits."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, Text, false

revision = "2"
down_revision = "1"

# `Group` in writing.py calls it, and takes the same steps on SQLite. `drawn` numbers the audit rows, from 1.
_RECORD = """
CREATE FUNCTION demur_record(
    of_model text, of_version text, tag text, patience text, moment bigint,
    given_ids text[], abstains boolean[], answers bytea[], instances bytea[], places bigint[],
    drawn bigint[], decisions bytea[], fingerprints bigint[], category_cells bytea[]
) RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    size integer := cardinality(answers);
    queued integer := cardinality(array_remove(places, NULL));
    timeout text := set_config('lock_timeout', patience, true);
    locked text := pg_advisory_xact_lock(431198074229);
    base bigint := setval('demur_ticks', greatest(nextval('demur_ticks'), moment) + size - 1) - size;
BEGIN
    INSERT INTO demur_predictions
        (prediction_id, time, model, version, given_id, abstain, audit, labelled, answer, instance)
    SELECT 'p' || lpad(to_hex(base + n), 14, '0') || tag, base + n, of_model, of_version,
        given_id, abstain, n = ANY (drawn), false, answer, instance
    FROM unnest(given_ids, abstains, answers, instances)
        WITH ORDINALITY AS new (given_id, abstain, answer, instance, n);
    IF queued > 0 THEN
        INSERT INTO demur_queue (prediction_id, model, version, audit, place)
        SELECT 'p' || lpad(to_hex(base + n), 14, '0') || tag, of_model, of_version, n = ANY (drawn), place
        FROM unnest(places) WITH ORDINALITY AS new (place, n) WHERE place IS NOT NULL;
        UPDATE demur_versions SET waiting_audits = waiting_audits + cardinality(drawn),
            waiting_abstentions = waiting_abstentions + queued - cardinality(drawn)
        WHERE model = of_model AND version = of_version;
    END IF;
    IF cardinality(drawn) > 0 THEN
        INSERT INTO demur_sample (prediction_id, model, version, decision, place, fingerprint, categories)
        SELECT 'p' || lpad(to_hex(base + n), 14, '0') || tag, of_model, of_version,
            decision, places[n], fingerprint, categories
        FROM unnest(drawn, decisions, fingerprints, category_cells)
            AS new (n, decision, fingerprint, categories);
    END IF;
    RETURN base + 1;
END $$
"""


def upgrade() -> None:
    op.add_column("demur_labels", Column("token", Text))
    op.add_column("demur_labels", Column("about", BigInteger))
    op.add_column("demur_labels", Column("is_quiet", Boolean, nullable=False, server_default=false()))
    op.add_column("demur_sample", Column("fingerprint", BigInteger))
    op.add_column("demur_sample", Column("categories", LargeBinary))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE SEQUENCE demur_ticks")
        op.execute(_RECORD)
