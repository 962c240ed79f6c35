"""Linux allows a process 65,530 memory mappings, and one compiled loop can hold 3,000."""

from pathlib import Path

_LISTING = Path("/proc/self/maps")


def count() -> int:
    """How many this process has; 0 on a system with no such limit."""
    return _LISTING.read_bytes().count(b"\n") if _LISTING.exists() else 0
