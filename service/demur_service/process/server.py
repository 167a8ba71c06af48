"""Starting the service."""

import os
import secrets
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from pydantic import SecretStr

from demur_model.cpu_limit import allotted_cores
from demur_model.errors import DemurError, SettingsError
from demur_service.logs import configure_logs, logger
from demur_service.settings import Settings

_SMALL_MODELS_BYTES = 2**24
_MOST_DEFAULT_WORKERS = 8


def serve(settings: Settings, on_ready: Callable[[str], None] | None = None) -> None:
    """Serve until SIGTERM or SIGINT. `on_ready` is called with the URL once requests are answered."""
    # NumPy would start a thread for each of the host's cores, and the service gives them no work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    configure_logs(settings)
    if "workers" not in settings.model_fields_set:
        settings = settings.model_copy(update={"workers": default_workers(settings, allotted_cores())})
    with _bind(settings) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        key = secrets.token_urlsafe(24) if _would_be_open(settings, listener) else None
        if key:
            settings = settings.model_copy(update={"review_keys": (SecretStr(key),)})

        def announce() -> None:
            logger.info("Serving on %s", url)
            if key:
                logger.warning(
                    "Other machines may reach the store, so it has a review key until this stops. Set "
                    "DEMUR_REVIEW_KEYS for one that lasts. The key ends this link: %s/review#key=%s",
                    url.replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:"),
                    key,
                )
            if on_ready:
                on_ready(url)

        # Imported late, so that a supervisor doesn't load the runtime.
        if settings.workers == 1:
            from demur_service.process.worker import run_worker

            run_worker(settings, listener, None, announce)
        else:
            from demur_service.process.supervisor import supervise

            supervise(settings, listener, announce)
    logger.info("Stopped.")


def _would_be_open(settings: Settings, listener: socket.socket) -> bool:
    """With any key set, the store's routes open only to a review key."""
    keys = (settings.review_keys, settings.review_keys_file, settings.api_keys, settings.api_keys_file)
    return bool(settings.store) and not any(keys) and not ip_address(listener.getsockname()[0]).is_loopback


def default_workers(settings: Settings, cores: int | None) -> int:
    """One a core for small models on the CPU, whose time goes to Python. Others gain by larger batches.

    Without a limit, the cores may be a large host's, and the memory for so many workers may be lacking.
    """
    if not cores or cores == 1 or settings.store or settings.threads:
        return 1
    from demur_model.devices import CPU
    from demur_model.runtime import Model

    paths = list(settings.model.glob("*.onnx")) if settings.model.is_dir() else [settings.model]
    with suppress(OSError, DemurError):  # the worker names the fault
        tempfile.gettempdir()  # workers share their counts there
        if paths and sum(path.stat().st_size for path in paths) <= _SMALL_MODELS_BYTES:
            models = (Model.load(path, device=settings.device, threads=1) for path in paths)
            if all(m.provider == CPU and not any(v.costly for v in m.manifest.views) for m in models):
                return min(cores, _MOST_DEFAULT_WORKERS)
    return 1


def _bind(settings: Settings) -> socket.socket:
    """The socket listens only once the model is warm. Until then a proxy is refused, and tries elsewhere."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise SettingsError(
            f"Can't listen on {settings.host}, port {settings.port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from None
    return listener
