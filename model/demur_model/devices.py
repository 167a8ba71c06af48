"""Opening an ONNX Runtime session on the CPU or on CUDA."""

import ctypes
import re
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
_OLDEST_DRIVERS = {12: 525, 13: 580}  # by CUDA's major version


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
    count, version = ctypes.c_int(), ctypes.c_int()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return f"the NVIDIA driver finds no usable GPU (CUDA error {code})"
    if not count.value:
        return "the NVIDIA driver finds no GPU"
    driver.cuDriverGetVersion(ctypes.byref(version))
    offered, needed = version.value // 1000, int(onnxruntime.cuda_version.partition(".")[0] or 0)
    if offered >= needed:
        return None
    wanted = f"driver {_OLDEST_DRIVERS[needed]} or later" if needed in _OLDEST_DRIVERS else "a newer driver"
    return (
        f"the NVIDIA driver is too old: it offers CUDA {offered}.{version.value % 1000 // 10}, and ONNX "
        f"Runtime needs CUDA {needed}, so install {wanted}"
    )


def first_line(error: Exception) -> str:
    """The runtime puts a CUDA library's own words after a long C++ signature."""
    line = str(error).strip().partition("\n")[0]
    cause = re.search(r"\b(CU[A-Z_]+ failure|cuDNN is unavailable)[^;]*", line)
    return (cause[0].strip() if cause else line)[:300]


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
