"""What other models in the folder, and a candidate in the shadow, cost the one that is asked.

python -m benchmarks.serving.several --data DIR [--models DIR]
"""

import argparse
import json
import os
import random
import shutil
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import httpx

from benchmarks.markdown import print_table
from benchmarks.serving import contenders
from benchmarks.serving.workloads import workload

MODELS, CONNECTIONS, ROUNDS, SECONDS = 20, 32, 9, 2
FILES = {
    "alone": ["m"],
    "among": ["m", *(f"other{number}" for number in range(MODELS - 1))],
    "shadowed": ["m", "m.candidate"],
}


def median_latency(server, bodies, rate, seconds):
    """In milliseconds, at random arrivals on one connection. wrk can't hold a rate."""
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"
    requests = [(head.format(len(body)) + body).encode() for body in bodies]
    arrivals, latencies = random.Random(0), []
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        due = time.perf_counter()
        for number in range(int(rate * seconds)):
            due += arrivals.expovariate(rate)
            while (started := time.perf_counter()) < due:
                pass
            connection.sendall(requests[number % len(requests)])
            answer = b""
            while not answer.endswith(b"]}"):
                answer += connection.recv(2**16)
            latencies.append(time.perf_counter() - started)
    return 1000 * median(latencies)


def compared(title, rounds, style):
    ratios = sorted(other / alone for alone, other in rounds)
    medians = (format(median(each), style) for each in zip(*rounds, strict=True))
    return [title, *medians, f"{median(ratios):.2f} × ({ratios[0]:.2f} to {ratios[-1]:.2f})"]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained model between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder, servers = Path(temporary), {}
        _, model, instances = workload("churn", options.data, options.models or folder)
        for name, stems in FILES.items():
            (folder / name).mkdir()
            for stem in stems:
                shutil.copy(model, folder / name / f"{stem}.onnx")
            servers[name] = contenders.demur(folder / name, name)
            servers[name].env["DEMUR_DEFAULT"] = "m"
            stack.enter_context(servers[name].running(model, instances[0], folder))
        alone, among, shadowed = servers.values()
        further = (among.megabytes() - alone.megabytes()) / (MODELS - 1)
        bodies = [alone.body(instance) for instance in instances]
        (path := folder / "bodies").write_text("\n".join(bodies))
        os.sched_setaffinity(0, [contenders.LOAD_CORE])

        rates = [
            [each.load(path, CONNECTIONS, SECONDS)["rate"] for each in (alone, among)] for _ in range(ROUNDS)
        ]
        third = alone.load(path, 1, SECONDS)["rate"] / 3
        waits = [
            [median_latency(each, bodies, third, SECONDS) for each in (alone, shadowed)]
            for _ in range(ROUNDS)
        ]
        [listed] = httpx.get(f"http://127.0.0.1:{shadowed.port}/models", trust_env=False).json()["models"]
        size = model.stat().st_size / 1e6
    rows = [
        compared(f"Requests a second, as one of {MODELS}", rates, ",.0f"),
        compared(f"Median ms at {third:,.0f} requests a second, with a candidate", waits, ".3f"),
    ]
    print_table(["", "Alone", "In company", "Ratio (range)"], rows)
    print(
        f"Each further model of {size:.1f} MB takes {further:.1f} MB. The candidate:",
        json.dumps(listed["candidate"]),
    )


if __name__ == "__main__":
    main()
