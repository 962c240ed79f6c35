"""Spread a batch over every device, in one process or many."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_AXIS = "episodes"
SPLIT = PartitionSpec(_AXIS)
WHOLE = PartitionSpec()


def mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (_AXIS,))


def per_device(function: Callable[[Any, Any], Any], on: Mesh) -> Callable[[Any, Any], Any]:
    """Run `function(shared, batch)` on each device's share of the batch, with no exchange."""
    # Users' policies should not have to annotate which of their values vary between devices.
    return jax.shard_map(
        function, mesh=on, in_specs=(WHOLE, SPLIT), out_specs=SPLIT, check_vma=False
    )


def gather(batch: Any, on: Mesh) -> Any:
    """Inside `jit`: give every device, and so every process, the whole batch."""
    return jax.lax.with_sharding_constraint(batch, NamedSharding(on, WHOLE))


def pad(batch: Any, multiple: int) -> Any:
    """Repeat the last entry of each NumPy array until its length is a multiple of this."""

    def padded(leaf: np.ndarray) -> np.ndarray:
        return np.concatenate([leaf, np.repeat(leaf[-1:], -len(leaf) % multiple, axis=0)])

    return jax.tree.map(padded, batch)


def check_memory(what: str, needed: float, on_host: bool = False) -> None:
    """Refuse at once what could only end with the process killed."""
    limits = (
        []
        if on_host
        else [(device.memory_stats() or {}).get("bytes_limit") for device in jax.local_devices()]
    )
    available = sum(filter(None, limits)) or psutil.virtual_memory().total
    if needed > available:
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.0f} GB, but there are "
            f"{available / 1e9:,.0f}; use fewer, or a smaller map"
        )


def keep_to_cpu() -> None:
    """Unless JAX has been told otherwise or is running already, it never opens an accelerator."""
    if not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")
