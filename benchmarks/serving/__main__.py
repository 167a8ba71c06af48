"""python -m benchmarks.serving --data DIR [--models DIR] [--earlier CHECKOUT] [--cores 2] [--plot FILE]

It needs Linux, two cores and `wrk`. The peers are installed on first use, in environments under --peers.
"""

import argparse
import math
import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.serving import contenders, report
from benchmarks.serving.workloads import DATA, earlier_model, workload
from demur_model.row_runner import RowRunner
from demur_model.runtime import Model


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models between runs")
    parser.add_argument("--earlier", type=Path, help="a checkout of an earlier Demur, to serve beside")
    parser.add_argument("--cores", type=int, default=1, help="for each server; wrk takes the machine's last")
    parser.add_argument("--requests", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--peers", type=Path, default=Path.home() / ".cache" / "demur-peers")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--only", default="", help="of the peers, only names that hold this")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()

    results = {}
    for name in options.requests:
        with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
            folder = Path(temporary)
            _, model, instances = workload(name, options.data, options.models or folder)
            servers = start_all(stack, model, instances[0], options, folder)
            results[name] = measure(servers, model, instances, options, folder)
        print(f"\n{name}")
        report.print_tables(results[name])
    if options.plot:
        report.plot(results, options.plot)


def start_all(stack, model, instance, options, folder):
    def start(server):
        return stack.enter_context(server.running(model, instance, folder, options.cores))

    environments, cores = options.peers.resolve(), options.cores
    ours = [start(contenders.demur(model, workers=cores))]
    expected = ours[0].answer(instance)
    settings = [(1, 1), (16, 1), (32, 1)] + [(1, cores), (32 // cores, cores)] * (cores > 1)
    peers = [
        *(contenders.mosec(environments, batch, workers) for batch, workers in settings),
        contenders.tutorial(),
    ]
    if options.only in "MLServer" and all(isinstance(cells, list) for cells in instance.values()):
        peers += [contenders.mlserver(environments, batch, folder) for batch in (1, 32)]  # only tensors
    peers = [start(peer) for peer in peers if options.only in peer.name]
    for peer in peers:
        if not alike(peer.answer(instance), expected):
            raise SystemExit(f"{peer.name} doesn't give Demur's answer.")
    if cores > 1:
        ours.append(start(contenders.demur(model, report.ONE_WORKER, workers=1)))
    if checkout := options.earlier:
        earlier = earlier_model(model.stem, options.data, model.parent, checkout)
        ours.append(start(contenders.demur(earlier, report.EARLIER, cores, checkout)))
    return [*ours, *peers]


def alike(found, expected):
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(alike(found[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(alike, found, expected))
    return math.isclose(found, expected, abs_tol=1e-5) if isinstance(expected, float) else found == expected


def measure(servers, model, instances, options, folder):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [contenders.SERVER_CORE])
    runtime = Model.load(model)
    names = [*(server.name for server in servers), report.BARE_RUNTIME]
    results = {name: {"rounds": {str(count): [] for count in report.CONNECTIONS}} for name in names}
    bodies = {server.name: folder / f"{server.port}.jsonl" for server in servers}
    for server in servers:
        bodies[server.name].write_text("\n".join(map(server.body, instances)))
        server.load(bodies[server.name], max(report.CONNECTIONS), 1)
    for number in range(options.rounds):
        print(f"Round {number + 1} of {options.rounds}", file=sys.stderr)
        for count in report.CONNECTIONS:
            for server in random.Random(number).sample(servers, len(servers)):
                result = server.load(bodies[server.name], count, options.seconds)
                results[server.name]["rounds"][str(count)].append(result)
            results[report.BARE_RUNTIME]["rounds"][str(count)].append(bare_rate(runtime, instances[:count]))
    os.sched_setaffinity(0, cores)
    for server in servers:
        results[server.name] |= {"mb": server.megabytes(), "ready": server.ready_seconds}
    return results


def bare_rate(model, instances):
    """Rows a second, in batches as large as the number of connections."""
    runner, rows = RowRunner(model), model.packer.pack(instances)
    started, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < 0.5:
        runner.run(rows, len(rows))
        runs += 1
    return {"rate": runs * len(instances) / elapsed}


if __name__ == "__main__":
    main()
