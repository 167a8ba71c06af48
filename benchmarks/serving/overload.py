"""python -m benchmarks.serving.overload --data DIR [--models DIR]

Memory and refusals with ten times as many callers as the default limits admit, and the rate afterwards.
"""

import argparse
import json
import resource
import tempfile
from pathlib import Path

from benchmarks.markdown import print_table
from benchmarks.serving import contenders
from benchmarks.serving.workloads import workload

# The default limits admit 1,024 small requests, or about 20 of a thousand instances.
PHASES = [("Before", 32, 1), *[("Overload", 10_240, 1)] * 2, *[("Overload", 200, 1000)] * 2, ("After", 32, 1)]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds handwritten.npz")
    parser.add_argument("--models", type=Path, default=Path(), help="a folder that keeps the trained model")
    parser.add_argument("--seconds", type=int, default=6)
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    _, model, [instance, *_] = workload("handwritten", options.data, options.models)
    rows = []
    with (
        tempfile.TemporaryDirectory() as name,
        contenders.demur(model).running(model, instance, folder := Path(name)) as server,
    ):
        for phase, connections, count in PHASES:
            (folder / "body").write_text(json.dumps({"instances": [instance] * count}))
            while server.process.cpu_percent(0.5) > 5:  # still closing the last phase's connections
                pass
            result = server.load(folder / "body", connections, options.seconds, may_refuse=True)
            answered, refused = result["rate"] - result["refused_rate"], result["refused_rate"]
            cells = (connections, count, answered, refused, server.megabytes())
            rows.append([phase, *(f"{cell:,.0f}" for cell in cells)])
    print_table(["Phase", "Connections", "Instances each", "Answered/s", "Refused/s", "Peak MB so far"], rows)


if __name__ == "__main__":
    main()
