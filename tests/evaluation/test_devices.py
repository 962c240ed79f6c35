"""Results must not depend on how many devices or processes share the work."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import KEY, python, read_jsonl

import mars_jax
from mars_jax.evaluation import throughput

# Gloo would listen on whatever the machine's name resolves to; the test stays on loopback.
ON_LOOPBACK = """
import functools
from jax._src.lib import _jax
from mars_jax.cli import main
gloo = _jax.make_gloo_tcp_collectives
_jax.make_gloo_tcp_collectives = functools.partial(gloo, hostname="127.0.0.1")
main()
"""
EVAL = ["eval", "--tier", "small", "--agent", "random", "--moves", "--no-curves", "--out"]
BENCH = [
    "bench",
    "--tier",
    "small",
    "--actions",
    "uniform",
    "--batch",
    "30",
    "--steps",
    "5",
    "--out",
]


def on_four_devices(arguments, path):
    python("-m", "mars_jax", *arguments, path, JAX_NUM_CPU_DEVICES="4")
    return read_jsonl(path)


def on_two_processes(arguments, path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = ["--coordinator", f"127.0.0.1:{server.getsockname()[1]}", "--num-processes", 2]

    def run(i):
        return python(
            "-c",
            ON_LOOPBACK,
            *arguments,
            path,
            *cluster,
            "--process-id",
            i,
            JAX_NUM_CPU_DEVICES="2",
            JAX_COORDINATOR_BIND_ADDRESS=cluster[1],
        )

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, range(2))
    assert "small" in first and "small" not in second
    return read_jsonl(path)


@pytest.mark.slow
@pytest.mark.parametrize("run", [on_four_devices, on_two_processes])
def test_eval(run, tmp_path):
    alone = mars_jax.evaluate(mars_jax.agents.random, KEY, tiers="small", record_moves=True)
    expected = [row | {"agent": "random"} for row in alone.rows()]
    assert run(EVAL, tmp_path / "rows.jsonl") == expected  # 334 tasks need padding.


@pytest.mark.slow
@pytest.mark.parametrize("run", [on_four_devices, on_two_processes])
@pytest.mark.sweep
def test_bench(run, tmp_path):
    subject = throughput.subject(mars_jax.make("MarsExplorer-Small-v0"), "uniform")
    alone = throughput.measure(subject, 32, steps=5)
    (row,) = run(BENCH, tmp_path / "rows.jsonl")
    assert (row["batch"], row["checksum"], row["reset_share"]) == (
        32,
        alone.checksum,
        alone.reset_share,
    )
    assert "4 device(s)" in row["hardware"]


EMPTY_ARRAYS = """
import jax, jax.numpy as jnp, flax.linen as nn, sys
import mars_jax
from mars_jax.cli import main

class Forgetful(nn.Module):
    @nn.compact
    def __call__(self, obs, memory):
        return nn.Dense(4)(obs.ravel()), memory.sum(), memory

    def initial_memory(self):
        return jnp.zeros(0)

def shard_map(function=None, **options):
    def checked(function):
        def call(*arguments):
            results = real(function, **options)(*arguments)
            assert all(jnp.size(leaf) for leaf in jax.tree.leaves((arguments, results)))
            return results
        return call
    return checked(function) if function else checked

real, jax.shard_map = jax.shard_map, shard_map
policy = mars_jax.Recurrent(lambda key, obs, memory: (1, memory), jnp.zeros((3, 0)))
print(mars_jax.evaluate(policy, tiers="small", num_tasks=4))
sizes = ["--steps=64", "--ppo=num_envs=16", "--ppo=rollout_steps=4", "--seeds=2"]
main(["train", "--network=__main__:Forgetful", "--out", sys.argv[1], *sizes])
for choice in ["--tier=small", "--set=num_rovers=2"], ["--env=MarsForager-TwoBiome-v0"]:
    main(["bench", *choice, "--actions=uniform", "--batch=4", "--steps=2", "--runs=1"])
"""


@pytest.mark.slow
def test_no_empty_array_reaches_a_sharded_call(tmp_path):
    printed = python("-c", EMPTY_ARRAYS, tmp_path, JAX_NUM_CPU_DEVICES="2")
    assert "n=4" in printed and "Evaluate it with" in printed and "2 device(s)" in printed


# Naming the method keeps JAX from probing for other clusters, which would leave this machine.
JOIN_ALONE = """
import sys, jax
from mars_jax.cli import cluster
alone = {"coordinator_address": sys.argv[1], "num_processes": 1, "process_id": 0}
cluster.join(alone | {"cluster_detection_method": sys.argv[2]})
print(jax.config.values["jax_cuda_visible_devices"])
"""
SLURM = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "1"}
SLURM |= {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "environment", "gpus"),
    [
        ("slurm", SLURM, "0"),
        ("slurm", SLURM | {"JAX_LOCAL_DEVICE_IDS": "0,1"}, "0,1"),
        ("deactivate", {}, "all"),
    ],
)
def test_a_lone_process_gets_the_gpus_that_the_manual_says(method, environment, gpus):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    environment = environment | {"JAX_COORDINATOR_BIND_ADDRESS": address}
    assert python("-c", JOIN_ALONE, address, method, **environment).split()[-1] == gpus
