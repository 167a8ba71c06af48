"""Running `demur` as a user does."""

import json
import re
import subprocess
import sys

DEMUR = (sys.executable, "-m", "demur")


def run_demur(*arguments, command=DEMUR, **options):
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **options)


def try_the_demo(command=DEMUR, **options):
    """Start the demo and paste its two curl lines into a shell. Returns the two predictions."""
    with subprocess.Popen(
        [*command, "demo", "--port", "0"], stdout=subprocess.PIPE, text=True, **options
    ) as demo:
        try:
            lines = (line for line in demo.stdout if re.match("curl ", line))
            pasted = [
                subprocess.check_output(next(lines), shell=True, stderr=subprocess.DEVNULL) for _ in range(2)
            ]
        finally:
            demo.terminate()
    return [json.loads(body)["predictions"][0] for body in pasted]
