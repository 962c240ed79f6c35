"""Joining the other processes of a cluster."""

import os
import platform
from typing import Any

_PATIENCE_MS = 300_000


def is_asked_for(options: dict[str, Any]) -> bool:
    """Whether the options ask for a cluster.

    The options are `distributed`, and those of `jax.distributed.initialize`.
    """
    if options.get("distributed") or options.get("coordinator_address") is not None:
        return True
    if options.get("num_processes") is not None or options.get("process_id") is not None:
        raise ValueError("--num-processes and --process-id need --coordinator or --distributed")
    return False


def join(options: dict[str, Any]) -> None:
    """Connect to the other processes, and settle which GPUs this one uses.

    JAX's choice comes first: `JAX_LOCAL_DEVICE_IDS`, or under Slurm and Open MPI one GPU for each
    process, even for a lone one. Elsewhere JAX would give every process all the GPUs that it sees.
    """
    import jax

    jax.distributed.initialize(**{k: v for k, v in options.items() if k != "distributed"})
    hosts, own = _hosts()
    if jax.config.values["jax_cuda_visible_devices"] != "all":
        return
    rank = local_rank(hosts, own)
    if rank is not None:
        jax.config.update("jax_cuda_visible_devices", str(rank))
        jax.config.update("jax_rocm_visible_devices", str(rank))


def local_rank(hosts: list[str], process: int) -> int | None:
    """A process's number among those that see the same GPUs, or None if no other sees them."""
    if hosts.count(hosts[process]) == 1:
        return None
    return hosts[:process].count(hosts[process])


def _hosts() -> tuple[list[str], int]:
    """List each process's host with the GPUs that it may see, and give this process's number.

    JAX's public ways to exchange values would open the GPUs first.
    """
    from jax._src.distributed import global_state

    store: Any = global_state.client
    own = f"{platform.node()} {os.getenv('CUDA_VISIBLE_DEVICES')}"
    store.key_value_set(f"mars-jax/host/{global_state.process_id}", own)
    keys = (f"mars-jax/host/{process}" for process in range(global_state.num_processes))
    hosts = [store.blocking_key_value_get(key, _PATIENCE_MS) for key in keys]
    return hosts, global_state.process_id
