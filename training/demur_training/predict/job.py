"""`demur predict`, from a model and a file to a file or a stream."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from demur_model.runtime import Model
from demur_training.data.column_names import listed, quoted
from demur_training.data.loading import open_for_model
from demur_training.predict.batches import Batch, no_answers, predict_batches
from demur_training.predict.outputs import Output, check_output, writing
from demur_training.reporter import Reporter

_WRITERS = {".jsonl": Output.write_json_lines, ".csv": Output.write_csv, ".parquet": Output.write_parquet}


def predict_file(
    model: Path,
    data: Path,
    *,
    keep: Sequence[str],
    output: Path | None,
    encoding: str,
    reporter: Reporter,
    explain: bool = False,
) -> None:
    """Without `output`, JSON Lines go to stdout."""
    if output is not None:
        check_output(output, data, model)
    loaded = Model.load(model)
    table = open_for_model(data, loaded.manifest, encoding, reporter)
    kept = table.match(keep, "--keep")
    writer = Output(loaded.manifest, kept, no_answers(loaded, explain))
    for given, written in zip(kept, writer.kept_names, strict=True):
        if given != written:
            reporter.note(f"A prediction has its own {quoted(given)}, so the kept one is {quoted(written)}.")
    counts: Counter[bool] = Counter()
    batches = _counted(predict_batches(loaded, table, kept, explain, reporter), counts)
    if output is None:
        writer.write_json_lines(batches, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        with writing(output) as file:
            _WRITERS[output.suffix.lower()](writer, batches, file)
    reporter.note(
        f"Answered {counts[False]:,} of {counts.total():,} rows and abstained on {counts[True]:,}. "
        f"The classes, in order: {listed(loaded.manifest.classes, 12)}."
        + ("" if output is None else f" Wrote {output}.")
    )


def _counted(batches: Iterable[Batch], abstentions: Counter[bool]) -> Iterator[Batch]:
    for batch in batches:
        abstained = int(batch.answers["abstain"].sum())
        abstentions.update({True: abstained, False: batch.answers.height - abstained})
        yield batch
