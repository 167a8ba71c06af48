"""Images a second over HTTP at 32 connections, against decoding and the bare runtime with no server."""

import argparse
import asyncio
import base64
import itertools
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import demur
from benchmarks.markdown import print_table
from demur_model.names import VIEWS_PRESENT
from tests.support.server import Server

CONNECTIONS, ROUNDS, SECONDS, IMAGES = 32, 7, 3.0, 64
CORES = len(os.sched_getaffinity(0))


def bare_rate(model, images, callers, batch):
    [view] = model.manifest.views
    start = time.perf_counter()

    def work(_):
        done, supply = 0, itertools.cycle(images)
        while (elapsed := time.perf_counter() - start) < SECONDS:
            pixels = np.stack([view.to_row(next(supply)) for _ in range(batch)])
            model.run({view.name: pixels, VIEWS_PRESENT: np.ones((batch, 1), bool)})
            done += batch
        return done / elapsed

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(work, range(callers)))


async def served_rate(port, bodies):
    """Plain sockets, since the client shares the server's cores. Every request that is sent is waited for."""
    head = b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    supply = itertools.cycle([head + b"content-length: %d\r\n\r\n" % len(body) + body for body in bodies])
    start = time.perf_counter()

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        done = 0
        while time.perf_counter() - start < SECONDS:
            writer.write(next(supply))
            header = (await reader.readuntil(b"\r\n\r\n")).lower()
            assert header.startswith(b"http/1.1 200"), header
            await reader.readexactly(int(header.partition(b"content-length:")[2].split()[0]))
            done += 1
        writer.close()
        return done

    counts = await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return sum(counts) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model of one image view")
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    files = pl.read_parquet(options.data / "nyuv2.parquet")["rgb_jpeg"][:IMAGES]
    images = [{"b64": base64.b64encode(content).decode()} for content in files]
    shared, single = (demur.Model.load(options.model, threads=threads) for threads in (CORES, 1))
    bodies = [json.dumps({"instances": [{shared.manifest.views[0].name: each}]}).encode() for each in images]
    with Server(options.model) as server:
        ways = {
            "Bare, batches of 32": lambda: bare_rate(shared, images, 1, 32),
            "Bare, batches of 8": lambda: bare_rate(shared, images, 1, 8),
            "Bare, a thread a core, batches of 4": lambda: bare_rate(single, images, CORES, 4),
            "`demur serve`": lambda: asyncio.run(served_rate(server.port, bodies)),
        }
        rounds = [[measure() for measure in ways.values()] for _ in range(ROUNDS)]
    rates = dict(zip(ways, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    best = max(rate for way, rate in rates.items() if way.startswith("Bare"))
    rows = [[way, f"{rate:.0f}", f"{rate / best:.0%}"] for way, rate in rates.items()]
    print_table(["", "Images a second", "Of the best bare rate"], rows)


if __name__ == "__main__":
    main()
