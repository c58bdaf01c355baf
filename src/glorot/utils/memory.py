"""The memory available to this process, and a check against it."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from glorot.errors import UserError

MAX_MEMORY_FRACTION = 0.8
CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def require_memory(byte_count: float, subject: str, hint: str) -> None:
    """Raise a UserError if `byte_count` exceeds 80% of the tightest memory limit.

    Args:
        byte_count: The estimated size of the allocation.
        subject: What needs the memory; the start of the message.
        hint: How to reduce it; the end of the message.
    """
    limit, source = min(_list_memory_limits())
    if byte_count > MAX_MEMORY_FRACTION * limit:
        raise UserError(
            f"{subject} would need {byte_count / 1e9:,.1f} GB of memory. The limit is 80% of "
            f"{source}, {MAX_MEMORY_FRACTION * limit / 1e9:,.1f} GB. {hint}"
        )


def _list_memory_limits() -> list[tuple[int, str]]:
    limits = list(_list_system_limits())
    if sys.platform == "linux":
        process = psutil.Process()
        for resource, usage, name in (
            (psutil.RLIMIT_AS, "vms", "ulimit -v"),
            (psutil.RLIMIT_DATA, "data", "ulimit -d"),
        ):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                remaining = max(0, limit - getattr(process.memory_info(), usage))
                limits.append((remaining, f"what remains under {name}"))
    return limits


@cache
def _list_system_limits() -> tuple[tuple[int, str], ...]:
    """Return the physical memory, and the limits of this process's cgroup and its ancestors."""
    limits = [(psutil.virtual_memory().total, "this machine's memory")]
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        # cgroup v1 has a hierarchy per controller; v2 has one, with an empty controller list.
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"
        for ancestor in (Path(group), *Path(group).parents):
            path = CGROUP_ROOT / controllers / ancestor.relative_to("/") / file_name
            with suppress(OSError, ValueError):  # no memory controller, or the value "max"
                limits.append((int(path.read_text()), "the cgroup's memory limit"))
    return tuple(limits)
