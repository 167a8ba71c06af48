"""`demur demo`."""

import json
import shlex
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from demur.demo import EXAMPLES, MODEL


def demo(
    host: Annotated[
        str | None, typer.Option(metavar="H", help="The address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(metavar="P", help="The port. Default: 8000.")] = None,
) -> None:
    """Serve a small model of handwritten digits with a temporary store, and print two requests to try."""
    from demur.demo import store
    from demur_service.process.server import serve
    from demur_service.settings import Settings

    with TemporaryDirectory(prefix="demur-demo-") as folder:
        path = Path(folder) / "demo.db"
        settings = Settings.from_options(
            model=MODEL, examples=EXAMPLES, host=host, port=port, store=path, audit_share=store.AUDIT_SHARE
        )
        store.fill(path, settings.name or MODEL.stem)
        serve(settings, on_ready=partial(_welcome, store=path))


def _welcome(url: str, store: Path) -> None:
    answered, abstained, *_ = json.loads(EXAMPLES.read_bytes())
    print(
        f"\nThe playground is at {url}/. In another terminal, try these.\n\n"
        f"{answered['title']} is answered:\n{_curl(url, answered['instance'])}\n\n"
        f"{abstained['title']} makes the model abstain:\n{_curl(url, abstained['instance'])}\n\n"
        f"Declined rows and a random sample wait for your labels at {url}/review,\n"
        "where the tab Guarantees checks the model against them. This hands them to training:\n"
        f"{shlex.join(['demur', 'export', '--store', str(store), '--labelled', '-o', 'labelled.csv'])}\n",
        flush=True,
    )


def _curl(url: str, instance: dict[str, Any]) -> str:
    body = json.dumps({"instances": [instance]}, separators=(",", ":"))
    return shlex.join(["curl", f"{url}/predict", "-H", "content-type: application/json", "-d", body])
