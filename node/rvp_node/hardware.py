"""What the machine has, and how busy it is."""

import errno
import os
import platform
from pathlib import Path

import psutil

from rvp_protocol.link import Hardware, Load
from rvp_protocol.units import format_size

DISK_RESERVE_BYTES = 256 << 20
"""The node leaves this much free, for its own receipts and for its owner."""


def detect() -> Hardware:
    return Hardware(platform.machine(), len(psutil.Process().cpu_affinity()), psutil.virtual_memory().total)


def free_disk_bytes(directory: Path) -> int:
    return max(psutil.disk_usage(os.fspath(directory)).free - DISK_RESERVE_BYTES, 0)


def require_disk(directory: Path, size_bytes: int) -> None:
    if size_bytes > (free_bytes := free_disk_bytes(directory)):
        sizes = f"{format_size(size_bytes)} is needed and {format_size(free_bytes)} is free"
        raise OSError(errno.ENOSPC, f"The node's disk is too full: {sizes}")


def measure(directory: Path) -> Load:
    """The CPU's share is since the last call."""
    cpu_percent = min(max(psutil.cpu_percent(), 0), 100)
    return Load(cpu_percent, psutil.virtual_memory().available, free_disk_bytes(directory))
