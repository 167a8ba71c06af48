"""`export`, `feedback` and `forget`, straight on a store. No server needs to run, and one may."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from demur.arguments import names_wrong_types
from demur_model.errors import CertificationError, DataError, FeedbackError, SettingsError
from demur_model.labels import Accepted
from demur_model.quoting import listed, quoted
from demur_model.runtime import Model
from demur_model.views.words import ALSO_WORDS, GAPS, NONE
from demur_service.store import erasure, export as exporting, labels
from demur_service.store.database import Database
from demur_service.store.export import Export
from demur_service.store.identifiers import read_time
from demur_service.store.live_check import last_alarm
from demur_service.store.matching import Feedback, UnknownId, match
from demur_service.store.records import Filter
from demur_service.store.versions import VersionKey, known_classes, revisions
from demur_training.data.columns.spellings import as_text
from demur_training.data.formats import Data, open_table
from demur_training.reporter import Reporter


@names_wrong_types
def export(
    store: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str],
    model: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    labelled: bool = False,
) -> Export:
    """Write stored rows to a .parquet, .csv or .jsonl file, which `train` and the others read as it is."""
    wanted = Filter(
        model, labelled=labelled or None, since=_time(since, "--since"), until=_time(until, "--until")
    )
    with Database(store) as database:
        return exporting.export(database, wanted, Path(output))


@names_wrong_types
def feedback(
    data: Data,
    *,
    store: str | os.PathLike[str],
    id: str,
    label: str,
    model: str | None = None,
    by: str | None = None,
    skip_unknown: bool = False,
    encoding: str = "utf-8",
    quiet: bool = False,
) -> Accepted:
    """Label stored predictions from a table, whose column `id` holds a `prediction_id` or an `_id`.

    Every row is checked before any is written.
    """
    reporter, table = Reporter(quiet=quiet), open_table(data, [id, label], encoding)
    table.accept_other_case([id, label])
    columns = [table.single(id, "--id"), table.single(label, "--label")]
    chunk = table.whole(columns)
    ids, texts = (as_text(chunk[name]).fill_null("").to_list() for name in columns)
    with Database(store) as database:
        with database.reading() as connection:
            words = {*ALSO_WORDS, *NONE, *known_classes(connection, model)}
            rows = [
                row
                for row, text in enumerate(map(str.strip, texts))
                if text in words or text.lower() not in GAPS
            ]
            if not rows:
                raise DataError(
                    f"The label column {quoted(columns[1])} of {table.origin} is empty in every row."
                )
            given = [Feedback(ids[row].strip(), ids[row], "label", texts[row], by, model) for row in rows]

            def place(at: int) -> str:
                return f"{table.origin}, row {chunk.rows[rows[at]]}"

            try:
                # A file none of whose ids is known is a mistake, and the strict reading names the first.
                cases = match(connection, given, place, skip_unknown=skip_unknown) or match(
                    connection, given, place
                )
            except FeedbackError as error:
                advice = (
                    " None of the ids is known."
                    if skip_unknown
                    else " --skip-unknown passes over unknown ids."
                )
                raise FeedbackError(
                    f"{error}. No label was stored.{advice * isinstance(error, UnknownId)}"
                ) from None
        result = labels.give_in_steps(database, cases)
    for count, lack in ((len(texts) - len(rows), "no label"), (len(rows) - result.accepted, "an unknown id")):
        if count:
            reporter.note(f"Left out {count:,} {'row' if count == 1 else 'rows'} with {lack}.")
    if result.new_classes:
        reporter.warn(
            f"The model has no class {listed(result.new_classes)}. Its answers there count as wrong."
        )
    return result


@names_wrong_types
def forget(
    store: str | os.PathLike[str],
    *,
    id: str | int | Sequence[str | int],
    rewrite: bool = True,
    quiet: bool = False,
) -> int:
    """Erase every prediction that has one of these as its `prediction_id` or `_id`, and say how many.

    `rewrite` also clears the copies that a database leaves in its free space, and locks it meanwhile.
    """
    names = [str(name) for name in ([id] if isinstance(id, str | int) else id)]
    with Database(store) as database:
        erased, unknown = erasure.forget(database, names, rewrite=rewrite)
    if unknown:
        Reporter(quiet=quiet).warn(f"No stored prediction has the id {listed(unknown)}.")
    return erased


def export_recent_sample(
    store: str | os.PathLike[str],
    model: Model,
    since: datetime | str | None,
    output: Path,
    reporter: Reporter,
) -> None:
    """The rows for `calibrate --store`. Those from before an alarm are no longer like the traffic."""
    start = _time(since, "--since")
    with Database(store) as database:
        with database.reading() as connection:
            name = _stored_name(list(revisions(connection)), model, database.name)
            start = start or last_alarm(connection, VersionKey(name, model.version))
        written = exporting.export(database, Filter(name, since=start), output, only_sample=True)
    period = f" since {start.isoformat(timespec='seconds')}" + " (the alarm)" * (not since) if start else ""
    if not written.random_sample:
        cause = f"The random sample of {quoted(name)}{period} has no labelled rows yet."
        advice = "Work on the queue at /review first" + (", or name an earlier --since." if start else ".")
        raise CertificationError(" ".join([cause, *written.notes, advice]))
    reporter.note(f"The random sample of {quoted(name)}{period} has {written.random_sample:,} labelled rows.")
    for note in written.notes:
        reporter.note(note)


def _stored_name(keys: list[VersionKey], model: Model, store: str) -> str:
    """The name that this very file served under; else its stem, or the store's only model."""
    names = {key.model for key in keys if key.version == model.version} or {key.model for key in keys}
    if (stem := Path(model.name).stem) in names or len(names) == 1:
        return stem if stem in names else names.pop()
    if not names:
        raise SettingsError(f"The store {store} holds no prediction yet.")
    raise SettingsError(
        f"The store holds the models {listed(sorted(names))}; name the file after one of them."
    )


def _time(given: datetime | str | None, option: str) -> datetime | None:
    try:
        return read_time(given) if isinstance(given, str) else given
    except ValueError as error:
        raise SettingsError(f"{option} {error}.") from None
