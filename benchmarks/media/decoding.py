"""A server's peak memory while four of the largest images that it takes arrive at once. Linux only."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from PIL import Image

from benchmarks.markdown import print_table
from tests.support.media import b64, encoded
from tests.support.server import Server

MODEL = Path(__file__).parents[2] / "tests/fixtures/format-1/media.onnx"
FILES = {
    "PNG": (8000, "PNG", {"compress_level": 1}),
    "Progressive JPEG": (8000, "JPEG", {"progressive": True}),
    "WebP": (8000, "WEBP", {"method": 0}),
    "Lossless WebP": (8000, "WEBP", {"lossless": True, "method": 1, "quality": 10}),
    "Lossless WebP, packed loosely": (8000, "WEBP", {"lossless": True, "method": 0, "quality": 0}),
    "The same, with alpha": (8000, "WEBP", {"lossless": True, "method": 0, "quality": 0, "exact": True}),
    "Animated WebP": (5000, "WEBP", {"lossless": True, "method": 0, "quality": 0, "save_all": True}),
}


def peak(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    kibibytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return f"{kibibytes * 1024 / 1e6:.0f} MB"


def measure(side, format, options):
    ramp = Image.linear_gradient("L")
    picture = Image.merge("RGB", [ramp, ramp.rotate(90), ramp.rotate(180)]).resize((side, side), 0)
    if "exact" in options:
        picture.putalpha(200)
    frames = {"append_images": [picture.rotate(180)]} if "save_all" in options else {}
    content = encoded(picture, format, **options, **frames)
    body = {"instances": [{"photo": b64(content)}]}
    with Server(MODEL, env={"DEMUR_DEADLINE_SECONDS": "300"}) as server, ThreadPoolExecutor(4) as pool:
        before, url = peak(server), f"http://127.0.0.1:{server.port}/predict"
        for response in pool.map(lambda _: httpx.post(url, json=body, timeout=300), range(4)):
            assert response.is_success, response.text
        return f"{len(content) / 1e6:.1f} MB", before, peak(server)


if __name__ == "__main__":
    rows = [[f"{name}, {file[0]:,} a side", *measure(*file)] for name, file in FILES.items()]
    print_table(["", "File", "At the start", "Peak"], rows)
