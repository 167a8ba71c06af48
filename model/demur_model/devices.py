"""Opening an ONNX Runtime session on the CPU or on CUDA."""

import ctypes
import sys
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from typing import Literal, TypeAlias

import onnxruntime

from demur_model.cpu_limit import usable_cores
from demur_model.errors import DeviceError

Device: TypeAlias = Literal["auto", "cpu", "cuda"]
Session: TypeAlias = onnxruntime.InferenceSession

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
CUDA_OPTIONS = {
    # TF32 keeps 10 bits of each factor, which can carry a belief across a calibrated threshold.
    "use_tf32": "0",
    # The default tries every convolution algorithm on each new shape.
    "cudnn_conv_algo_search": "HEURISTIC",
}
_ONLY_FATAL = 4


def open_on_cpu(content: bytes, threads: int | None) -> Session:
    return onnxruntime.InferenceSession(content, _options(threads), [CPU], enable_fallback=False)


def open_on_cuda(content: bytes, threads: int | None) -> Session:
    """Raises DeviceError with the reason, as a clause, if the session would not be on CUDA."""
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("this build of ONNX Runtime has no CUDA support")
    if obstacle := driver_obstacle():
        raise DeviceError(obstacle)
    _load_cuda_libraries()
    providers = [(CUDA, CUDA_OPTIONS), CPU]
    try:
        session = onnxruntime.InferenceSession(content, _options(threads), providers, enable_fallback=False)
    except Exception as error:  # the runtime's errors share no base class
        raise DeviceError(f"ONNX Runtime can't open the model there ({first_line(error)})") from error
    # The runtime drops a provider that it can't load, and only the session tells.
    if CUDA not in session.get_providers():
        raise DeviceError("the CUDA and cuDNN libraries can't be loaded (Demur's 'gpu' extra has them)")
    return session


def driver_obstacle() -> str | None:
    """Why the NVIDIA driver offers no GPU. Asking it takes far less time and memory than trying CUDA."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    count = ctypes.c_int()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return f"the NVIDIA driver finds no usable GPU (CUDA error {code})"
    return None if count.value else "the NVIDIA driver finds no GPU"


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


@cache
def _load_cuda_libraries() -> None:
    with redirect_stdout(StringIO()):  # it prints what it can't find; the session's providers tell us that
        onnxruntime.preload_dlls()


def _options(threads: int | None) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Errors are raised too, and the runtime's own log lines can quote an input.
    options.log_severity_level = _ONLY_FATAL
    return options
