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
    from demur_service.server import serve
    from demur_service.settings import Settings

    settings = Settings.from_options(model=MODEL, examples=EXAMPLES, host=host, port=port)
    url = _url(settings.host, settings.port)
    answered, abstained, *_ = json.loads(EXAMPLES.read_bytes())
    print(
        f"The playground is at {url}/. In another terminal, try these.\n\n"
        f"{answered['title']} is answered:\n{_curl(url, answered['instance'])}\n\n"
        f"{abstained['title']} makes the model abstain:\n{_curl(url, abstained['instance'])}\n",
        flush=True,
    )
    serve(settings)


def _url(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _curl(url: str, instance: dict[str, Any]) -> str:
    body = json.dumps({"instances": [instance]}, separators=(",", ":"))
    return shlex.join(["curl", f"{url}/predict", "-H", "content-type: application/json", "-d", body])
