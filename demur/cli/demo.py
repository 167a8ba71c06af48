"""`demur demo`."""

import json
import shlex
from typing import Annotated, Any

import typer

from demur.demo import EXAMPLES, MODEL


def demo(
    host: Annotated[
        str | None, typer.Option(metavar="H", help="The address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(metavar="P", help="The port. Default: 8000.")] = None,
) -> None:
    """Serve a small model of handwritten digits, and print two requests to try."""
    from demur_service.process.server import serve
    from demur_service.settings import Settings

    serve(Settings.from_options(model=MODEL, examples=EXAMPLES, host=host, port=port), on_ready=_welcome)


def _welcome(url: str) -> None:
    answered, abstained, *_ = json.loads(EXAMPLES.read_bytes())
    print(
        f"\nThe playground is at {url}/. In another terminal, try these.\n\n"
        f"{answered['title']} is answered:\n{_curl(url, answered['instance'])}\n\n"
        f"{abstained['title']} makes the model abstain:\n{_curl(url, abstained['instance'])}\n",
        flush=True,
    )


def _curl(url: str, instance: dict[str, Any]) -> str:
    body = json.dumps({"instances": [instance]}, separators=(",", ":"))
    return shlex.join(["curl", f"{url}/predict", "-H", "content-type: application/json", "-d", body])
