"""Spread a batch over every device, in one process or many."""

import dataclasses
import functools
import itertools
import multiprocessing
import operator
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "episodes"
SPLIT = PartitionSpec(AXIS)
WHOLE = PartitionSpec()


def mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Empty:
    """Stands in for an array without elements."""

    shape: tuple[int, ...]
    dtype: Any


def shard_map(function: Callable, on: Mesh, in_specs: tuple, out_specs: Any) -> Callable:
    """Call `jax.shard_map`, but not on arrays without elements, since they crash jaxlib 0.11."""

    def hidden(tree: Any) -> Any:
        return jax.tree.map(lambda x: x if np.size(x) else _Empty(x.shape, x.dtype), tree)

    def restored(tree: Any, specs: Any, resize: Callable[[int, int], int]) -> Any:
        def array(spec: PartitionSpec, leaf: Any) -> Any:
            if not isinstance(leaf, _Empty):
                return leaf
            sides = itertools.zip_longest(leaf.shape, spec)
            return jnp.zeros([resize(n, on.size) if axis else n for n, axis in sides], leaf.dtype)

        def subtree(spec: PartitionSpec, part: Any) -> Any:
            is_leaf = lambda node: isinstance(node, _Empty)  # noqa: E731
            return jax.tree.map(functools.partial(array, spec), part, is_leaf=is_leaf)

        return jax.tree.map(subtree, specs, tree)

    # Users' policies should not have to annotate which of their values vary between devices.
    @jax.shard_map(mesh=on, in_specs=in_specs, out_specs=out_specs, check_vma=False)
    def on_device(*arguments: Any) -> Any:
        # Without `jit`, the function's constants would become further operands, empty or not.
        return hidden(jax.jit(function)(*restored(arguments, in_specs, operator.floordiv)))

    return lambda *arguments: restored(on_device(*hidden(arguments)), out_specs, operator.mul)


def per_device(function: Callable[[Any, Any], Any], on: Mesh) -> Callable[[Any, Any], Any]:
    """Run `function(shared, batch)` on each device's share of the batch, with no exchange."""
    return shard_map(function, on, (WHOLE, SPLIT), SPLIT)


def gather(batch: Any, on: Mesh) -> Any:
    """Inside `jit`: give every device, and so every process, the whole batch."""
    return jax.lax.with_sharding_constraint(batch, NamedSharding(on, WHOLE))


def zeros(on: Mesh, batch: int, like: jax.ShapeDtypeStruct) -> jax.Array:
    """A batch of zeros like one array, split between the devices."""
    shape = (batch, *like.shape)
    sharding = NamedSharding(on, SPLIT)
    if jnp.issubdtype(like.dtype, jax.dtypes.prng_key) or like.weak_type:
        return jnp.zeros_like(like, shape=shape, device=sharding)
    on_host = np.zeros(shape, like.dtype)  # JAX would compile to make them.
    return jax.make_array_from_callback(shape, sharding, on_host.__getitem__)


def check_memory(what: str, needed: float, on_host: bool = False) -> None:
    """Refuse at once what could only end with the process killed."""
    holders = [] if on_host else jax.local_devices()
    limits = [(device.memory_stats() or {}).get("bytes_limit") for device in holders]
    available = sum(filter(None, limits)) or psutil.virtual_memory().total
    if needed > available:
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.0f} GB, but there are "
            f"{available / 1e9:,.0f}; use fewer, or a smaller map"
        )


def keep_to_cpu() -> None:
    """Open no accelerator, unless the user has chosen the platforms or JAX is running already."""
    set_by_jax = (None, "", "tpu,cpu")  # On a TPU VM, importing JAX sets the last.
    if not os.getenv("JAX_PLATFORMS") and jax.config.values["jax_platforms"] in set_by_jax:
        jax.config.update("jax_platforms", "cpu")


def spare_accelerator_in_workers() -> None:
    """Keep a vector env's workers from starting as usual, since each would take 75% of a GPU."""
    if multiprocessing.parent_process() is not None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if _is_vector_env_worker():
        keep_to_cpu()


def _is_vector_env_worker() -> bool:
    """Whether this process is a worker of a vector env.

    Any other child process, such as a job of a pool, may have a learner that wants the GPU.
    """
    process = multiprocessing.current_process()
    is_gymnasiums = process.name.startswith("Worker<")
    work = vars(process).get("_target")
    return is_gymnasiums or getattr(work, "__module__", "").startswith("stable_baselines3.")


def mean_along(axis: str | None, tree: Any) -> Any:
    """Average a tree over the devices of a mesh axis under `shard_map`, if there is an axis."""
    return jax.lax.pmean(tree, axis) if axis else tree


def sum_along(axis: str | None, tree: Any) -> Any:
    return jax.lax.psum(tree, axis) if axis else tree
