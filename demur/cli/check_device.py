"""`demur check-device`."""

from pathlib import Path
from typing import Annotated

import typer


def check_device(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="Labelled rows. Default: made-up rows.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text encoding of DATA.")] = "utf-8",
) -> None:
    """Check CUDA's answers against the CPU's, and time both. Exits 1 if the answers differ."""
    from demur_model import device_check
    from demur_model.runtime import Model
    from demur_training.data.loading import load_labelled
    from demur_training.reporter import Reporter

    on_cpu, on_cuda = Model.load(model, device="cpu"), Model.load(model, device="cuda")
    if data is None:
        batches = device_check.made_up_batches(on_cuda)
    else:
        dataset = load_labelled(data, on_cpu.manifest, encoding=encoding, reporter=Reporter())
        batches = dataset.batches(on_cuda.batch_rows)
    agreement = device_check.compare_answers(on_cpu, on_cuda, batches)
    print(
        f"CUDA {'agrees' if agreement.holds else 'DISAGREES'} with the CPU on {agreement.rows:,} rows.\n"
        f"Largest difference: {agreement.largest_difference:.1e} (allowed: {device_check.TOLERANCE:.0e}).\n"
        f"Rows with another label, abstention or set: {agreement.changed_decisions:,}.\n\n"
        "| Batch | CPU, rows/s | CUDA, rows/s | CUDA / CPU |\n|--:|--:|--:|--:|"
    )
    inputs = next(device_check.made_up_batches(on_cuda))
    for size, (cpu, cuda) in device_check.compare_speed([on_cpu, on_cuda], inputs).items():
        print(f"| {size} | {size / cpu:,.0f} | {size / cuda:,.0f} | {cpu / cuda:.2f} |")
    if not agreement.holds:
        raise typer.Exit(1)
