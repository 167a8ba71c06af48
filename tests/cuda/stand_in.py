"""Libraries that let ONNX Runtime's real CUDA provider load without a GPU.

No arithmetic runs on them, so they show where nodes are placed and how errors read, and nothing of answers or
speed. `python -m tests.cuda.stand_in MODEL.onnx...` prints each model's copies between host and device.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import onnxruntime

PROVIDER = Path(onnxruntime.__file__).parent / "capi" / "libonnxruntime_providers_cuda.so"
WORKING = Path(__file__).with_suffix(".c")
# By how their functions' names start. The first that fits has the function.
LIBRARIES = {
    "cublasLt": "libcublasLt.so.13",
    "cublas": "libcublas.so.13",
    "curand": "libcurand.so.10",
    "cudnn": "libcudnn.so.9",
    "cuda": "libcudart.so.13",
    "cu": "libcuda.so.1",
}
PLACE = """
import json, sys, tempfile, onnx, onnxruntime
from demur_model import devices

def copies(path):
    with tempfile.NamedTemporaryFile(suffix=".onnx") as placed:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = placed.name, 4
        providers = [(devices.CUDA, devices.CUDA_OPTIONS)]
        session = onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
        assert devices.CUDA in session.get_providers()
        nodes = onnx.load(placed.name).graph.node
    maker = {name: node.op_type for node in nodes for name in node.output}
    taker = {name: node.op_type for node in nodes for name in node.input}
    return [
        f"{maker.get(node.input[0], 'input')} → {node.op_type} → {taker.get(node.output[0], 'output')}"
        for node in nodes if node.op_type.startswith("Memcpy")
    ]

print(json.dumps([copies(path) for path in sys.argv[1:]]))
"""


class StandInCuda:
    def __init__(self, folder):
        """Every function that the provider needs, and stand_in.c doesn't have, just reports success."""
        self.variables = {"LD_LIBRARY_PATH": str(folder)}
        listing = subprocess.check_output(["nm", "-D", "--undefined-only", PROVIDER], text=True)
        working = set(re.findall(r"^[a-z].*?\b(cu\w+)\(", WORKING.read_text(), re.MULTILINE))
        looked_up = re.findall(rb"cudnn[A-Z]\w+(?=\0)", PROVIDER.read_bytes())  # cuDNN isn't linked
        functions = {*re.findall(r" U (_*cu\w+)", listing), *map(bytes.decode, looked_up), *working}
        for start, library in LIBRARIES.items():
            own = {name for name in functions if name.lstrip("_").startswith(start)}
            functions -= own
            idle, versions = folder / f"{start}.c", folder / f"{start}.map"
            idle.write_text("".join(f"int {name}(void) {{ return 0; }}\n" for name in own - working))
            versions.write_text(
                f"{library} {{ global: {start}Absent; {''.join(f'{n}; ' for n in own)}local: *; }};"
            )
            linking = f"-Wl,-soname={library},--version-script={versions}"
            subprocess.run(
                ["gcc", "-shared", "-fPIC", linking, idle, WORKING, "-o", folder / library], check=True
            )

    def python(self, *arguments, **variables):
        environment = os.environ | self.variables | variables
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    def copies(self, *models):
        """For each model, the copies in the middle of a run, with the operators on either side."""
        result = self.python("-c", PLACE, *models)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for model, found in zip(sys.argv[1:], StandInCuda(Path(scratch)).copies(*sys.argv[1:]), strict=True):
            print(f"{model}: {len(found)} copies", *found, sep="\n  ")
