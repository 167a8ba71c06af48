"""How many cores this process may use. ONNX Runtime counts the host's, whatever a container allows."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that can be kept busy without being throttled. `root` holds `proc` and `sys`."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min([visible, *_quotas(root)])))


def allotted_cores(root: Path = Path("/")) -> int | None:
    """The usable cores, if a CPU limit or a set of cores was chosen for this process."""
    cores = usable_cores(root)
    return cores if any(_quotas(root)) or cores < (os.cpu_count() or 1) else None


def _quotas(root: Path) -> Iterator[float]:
    """The limit in cores of each control group that holds this process, in either cgroup version."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A parent's limit binds too, and a container sees its own group at the top of the mount.
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such group here, or "max"
                words = [word for file in files for word in (mount / folder / file).read_text().split()]
                quota, period = map(int, words)
                if quota > 0:
                    yield quota / period
