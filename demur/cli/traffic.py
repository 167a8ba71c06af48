"""`demur traffic`"""

import os
from typing import Annotated

import typer


def traffic(
    url: Annotated[str, typer.Option(help="Where the demo model is served.")] = "http://localhost:8000",
    rate: Annotated[int, typer.Option(min=1, help="Rows a second.")] = 20,
    break_after: Annotated[int, typer.Option(min=0, help="Seconds until one view turns to noise.")] = 120,
    duration: Annotated[int, typer.Option(min=1, help="Seconds until the traffic stops.")] = 900,
) -> None:
    """Send the demo model traffic in which one view breaks, to see the dashboard move and an alert fire.

    If the service wants a key, the first of DEMUR_API_KEYS is sent.
    """
    from demur.demo.traffic import send_traffic

    key = os.environ.get("DEMUR_API_KEYS", "").partition(",")[0].strip()
    for line in send_traffic(url, key, rate, break_after, duration):
        print(line, flush=True)
