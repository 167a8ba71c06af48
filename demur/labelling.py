"""`demur.label`."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from demur.arguments import names_wrong_types
from demur_model.errors import SettingsError
from demur_model.quoting import listed
from demur_model.runtime import Model
from demur_service.client.encoding import plain
from demur_service.client.errors import ServiceError
from demur_service.fallback.batch import FileLabeller
from demur_service.fallback.config import Config
from demur_service.fallback.kinds.kind import Question
from demur_training.data.formats import Data
from demur_training.predict.outputs import check_output
from demur_training.predict.unlabelled import Unlabelled
from demur_training.reporter import Reporter

_GO_ON = "The same command goes on from here, and asks only about rows without an answer."


@names_wrong_types
def label(
    data: Data,
    *,
    fallback: str | os.PathLike[str],
    output: str | os.PathLike[str],
    model: str | os.PathLike[str] | Model | None = None,
    classes: str | Sequence[str] | None = None,
    texts: Mapping[str, str | Sequence[str]] | None = None,
    images: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    quiet: bool = False,
) -> pl.DataFrame:
    """Have the fallback in this TOML file label each row, and write the rows with the column `label`.

    It is sent the columns of `texts` and `images`, or else those that `model` reads, or else all. Answers are
    kept in a journal beside `output`, so the same call goes on where an earlier one stopped.
    """
    if (model is None) == (classes is None):
        raise SettingsError("Give the classes with either --model MODEL or --classes A,B,...")
    reporter, output = Reporter(quiet=quiet), Path(output)
    check_output(output, *([Path(data)] if isinstance(data, str | os.PathLike) else []))
    manifest = None if model is None else (model if isinstance(model, Model) else Model.load(model)).manifest
    names = manifest.classes if manifest else tuple(dict.fromkeys(_names(classes or ())))
    if len(names) < 2:
        raise SettingsError("--classes needs at least two, with commas between them.")
    config = Config.read(Path(fallback), names)
    text_columns = [column for columns in (texts or {}).values() for column in _names(columns)]
    rows = Unlabelled(data, manifest, text_columns, list((images or {}).values()), encoding, reporter)

    def question(row: int) -> Question:
        return Question(plain(rows.cells(row)), names)

    batch = FileLabeller(config, output.with_name(f"{output.name}.journal"))
    keys = [None if rows.is_blank(row) else batch.key(question(row)) for row in range(len(rows))]
    wanted: dict[str, Callable[[], Question]] = {
        key: partial(question, row) for row, key in enumerate(keys) if key and key not in batch.labels
    }
    if known := sum(key in batch.labels for key in keys):
        reporter.note(f"{known:,} rows have their answer from an earlier run.")
    if wanted:
        reporter.note(f"Sending {listed(rows.columns)} of {len(wanted):,} distinct rows to {config.host}.")
    try:
        with batch.asking(wanted) as next_is_done:
            try:
                all(next_is_done() for _ in reporter.progress(range(len(wanted)), "Labelling"))
            except KeyboardInterrupt:
                reporter.note(f"Stopping once the calls that are out have come back. {_GO_ON}")
                raise
    except OSError as error:
        raise SettingsError(f"The journal of {output} can't be written: {error.strerror}.") from error

    labels = [batch.labels.get(key or "") for key in keys]
    replied, blank = sum(key in batch.labels for key in keys), keys.count(None)
    labelled, failed = len(labels) - labels.count(None), len(keys) - replied - blank
    failure = f"{failed:,} rows got no reply from {config.host}: {batch.last_failure}. {_GO_ON}"
    if failed and not replied:
        raise ServiceError(failure)
    written = rows.write(labels, output)
    reporter.note(
        f"Wrote {output}: {labelled:,} of {len(rows):,} rows are model-labelled, "
        f"after {batch.calls:,} calls and {batch.tokens:,} tokens."
        + f" For {replied - labelled:,} the reply was no class, or a refusal." * (replied > labelled)
        + f" Blank rows, which weren't sent: {blank:,}." * bool(blank)
    )
    if batch.has_given_up:
        raise ServiceError(failure)
    if failed:
        reporter.warn(failure)
    return written


def _names(given: str | Sequence[str]) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    return [name.strip() for name in names if name.strip()]
