"""What XLA compiles for an H100 or a TPU v5e, with no device at hand. These are not speeds.

It needs the `cuda` or the `tpu` extra. The TPU library asks a cloud metadata service about its
host, so this refuses to run with a network:

    unshare --net python -m benchmarks.accelerators cuda|tpu
"""

import functools
import math
import os
import re
import socket
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import click
import jax
import numpy as np
from jax.experimental import topologies

import mars_jax
from mars_jax import agents, evaluation
from mars_jax.evaluation.playing.rollout import Rollout
from mars_jax.evaluation.tables import text_table

LARGE = "MarsExplorer-Large-v0"
H100 = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 65_536,
    "registers_per_core_limit": 65_536,
    "shared_memory_per_block": 49_152,
    "shared_memory_per_block_optin": 232_448,
    "shared_memory_per_core": 233_472,
    "l2_cache_size": 52_428_800,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65_535,
    "block_dim_limit_z": 65_535,
}
OFFLINE = {
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
}
INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\(([^)]*)\)(.*)", re.MULTILINE)
NO_KERNEL = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "copy-done")

Program = tuple[Callable, tuple]


def step(batch: int) -> Program:
    env, keys = mars_jax.make(LARGE), jax.ShapeDtypeStruct((batch, 2), np.uint32)
    states = jax.eval_shape(jax.vmap(env.reset), keys)[1]
    return jax.jit(jax.vmap(env.step), donate_argnums=1), (keys, states, np.zeros(batch, np.int32))


def evaluation_loop(batch: int) -> Program:
    (suite,) = evaluation.choose_suites("train", None, LARGE, batch, {})
    rollout = Rollout.of(suite, agents.frontier.build(suite.game), None)
    program, shared, idle = rollout.prepared
    slots = jax.tree.map(lambda x: jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype), idle)
    inputs = slots, rollout.start_of(np.arange(batch)), np.ones(batch, bool)
    return jax.jit(program.play_on_device), (
        jax.device_get(shared)._replace(steps=np.int32(1)),
        inputs,
    )


def ppo_update(batch: int) -> Program:
    env = mars_jax.make(LARGE)
    with mock.patch("jax.default_backend", return_value="gpu"):  # A CPU has other defaults.
        ppo = agents.PPO(env, agents.Settings(num_envs=batch))
    state = jax.eval_shape(ppo.init, jax.random.key(0))
    return jax.jit(functools.partial(ppo.run, updates=1)), (state,)


PROGRAMS = {"step": step, "evaluate's loop": evaluation_loop, "PPO update": ppo_update}


class Cost(NamedTuple):
    """Bytes are the kernels' operands and results, which bound the memory traffic from above.

    `inner_kernels` are those in loops and branches, each counted once, and `waits` the loops and
    branches that depend on data: on a GPU each round of one waits for the host.
    """

    kernels: int = 0
    bytes: int = 0
    inner_kernels: int = 0
    waits: int = 0


def cost_of(hlo: str) -> Cost:
    blocks = re.findall(r"^(ENTRY )?%(\S+) \([^\n]*\{$(.*?)^\}", hlo, re.MULTILINE | re.DOTALL)
    bodies = {entry.strip() or name: INSTRUCTION.findall(body) for entry, name, body in blocks}

    def add_up(body: list[tuple[str, ...]]) -> Cost:
        sizes, costs = {name: bytes_in(shape) for name, shape, *_ in body}, [Cost()]
        for name, _, kind, operands, attributes in body:
            if kind in ("while", "conditional", "call"):
                costs.append(Cost(waits=kind != "call" and "known_trip_count" not in attributes))
                called = [add_up(bodies[x]) for x in names_in(attributes) if x in bodies]
                costs += [Cost(0, 0, x.kernels + x.inner_kernels, x.waits) for x in called]
            elif kind not in NO_KERNEL:
                costs.append(Cost(1, sum(sizes.get(x, 0) for x in [name, *names_in(operands)])))
        return Cost(*map(sum, zip(*costs, strict=True)))

    return add_up(bodies["ENTRY"])


def names_in(text: str) -> list[str]:
    return re.findall(r"%([\w.-]+)", text)


def bytes_in(shape: str) -> int:
    return sum(
        math.prod(map(int, filter(None, sides.split(",")))) * (int(bits or 8) // 8)
        for bits, sides in re.findall(r"[a-z](\d*)\[([\d,]*)\]", shape)
    )


def stand_in(platform: str) -> Any:
    """A device that can be compiled for, and not run on."""
    if {name for _, name in socket.if_nameindex()} - {"lo", "sit0", "tunl0"}:
        raise click.UsageError("this machine has a network; run under `unshare --net`")
    os.environ.update(OFFLINE)
    jax.config.update("jax_platforms", "cpu")
    jax.devices()
    if platform == "tpu":
        return topologies.get_topology_desc("v5e:2x2", "tpu").devices[0]
    facts = " ".join(f"{name}: {value}" for name, value in H100.items())
    target = (
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
        "dnn_version_info { major: 9 minor: 7 } runtime_version { major: 13 } "
        f"gpu_device_info {{ {facts} }}"
    )
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=target, topology="1x1x1"
    ).devices[0]


@click.command(help=__doc__)
@click.argument("platform", type=click.Choice(["cuda", "tpu"]))
def main(platform: str) -> None:
    place = jax.sharding.SingleDeviceSharding(stand_in(platform))
    lines = [["", "batch", "kernels", "in loops", "waits", "bytes an episode", "compile s"]]
    for name, batch in (
        ("step", 4096),
        ("step", 131_072),
        ("evaluate's loop", 512),
        ("PPO update", 2048),
    ):
        function, arguments = PROGRAMS[name](batch)
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place),
            jax.eval_shape(lambda *arguments: arguments, *arguments),
        )
        began = time.perf_counter()
        hlo = function.lower(*shapes).compile().as_text()
        seconds, cost = time.perf_counter() - began, cost_of(hlo)
        counts = batch, cost.kernels, cost.inner_kernels, cost.waits, cost.bytes // batch
        lines.append([name, *(f"{count:,}" for count in counts), f"{seconds:.1f}"])
    print(text_table(lines))
    print(f"Read from programs compiled for {platform} by JAX {jax.__version__}; not speeds.")


if __name__ == "__main__":
    main()
