"""What must hold on a machine with an accelerator, tested by setting that machine's options."""

import re

import jax
import pytest
from helpers import KEY, SMALL, python

import mars_jax
from mars_jax import agents
from mars_jax.core.policy import Reads, bind

AS_ON_A_TPU_VM = 'import jax; jax.config.update("jax_platforms", "tpu,cpu")\n'
PRINT_PLATFORMS = "\nprint(jax.config.jax_platforms)"
PLAY = """
import mars_jax
from mars_jax.core.policy import Reads
episode = mars_jax.TextEpisode("mars_small_0000", start="random", coverage_of="reachable", slip=0.1)
print(episode.move("down").text.count("Step: "), end=" ")
"""
WITH_ONLY_A_GPU = """
import jax
from jax._src import xla_bridge
xla_bridge.register_backend_factory("other", xla_bridge.make_cpu_client)
jax.config.update("jax_platforms", "other")
jax.devices()
"""
SPAWN = """
import multiprocessing, os, gymnasium, jax, mars_jax

class Told(gymnasium.Wrapper):
    def settings(self):
        return jax.config.jax_platforms, os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE")

def make():
    return Told(gymnasium.make("MarsExplorer-Small-v0"))

def job():
    return make().settings()

if __name__ == "__main__":
    envs = gymnasium.vector.AsyncVectorEnv([make], context="spawn")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*envs.call("settings"), pool.apply(job), job())
    envs.close()
"""


@pytest.mark.parametrize(
    "code",
    [
        "from mars_jax.adapters.trl import MarsEnv; MarsEnv()",
        "from mars_jax.cli import runtime; runtime.start_jax(cpu_only=True)",
    ],
)
def test_text_leaves_a_tpu_to_the_model(code):
    assert python("-c", AS_ON_A_TPU_VM + code + PRINT_PLATFORMS, JAX_PLATFORMS="") == "cpu\n"


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", WITH_ONLY_A_GPU], ids=["unopened", "open"])
def test_a_text_episode_needs_no_cpu_backend(before):
    assert python("-c", before + PLAY, JAX_PLATFORMS="cuda") == "1 "


@pytest.mark.slow
def test_a_vector_envs_workers_leave_the_gpu_to_the_learner(tmp_path, monkeypatch):
    for name in "JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE":
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "spawn.py").write_text(SPAWN)
    assert python(tmp_path / "spawn.py") == "('cpu', 'false') (None, 'false') (None, None)\n"


def trained(network):
    ppo = agents.PPO(mars_jax.make(SMALL), agents.Settings(num_envs=8), network=network)
    return ppo.policy(ppo.init(KEY))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env_id", "options"),
    [
        *((name, SMALL, {}) for name in ("frontier", "utility", "ppo", "scout", "conv")),
        *((x, SMALL, {"num_rovers": 3, "radio_range": 4}) for x in ("minpos", "coordinated")),
        ("scout", "MarsWaypoints-Dungeon-v0", {}),
        ("scout", "MarsWaypoints-v0", {}),
        ("scout", "MarsWaypoints-Drones-v0", {}),
        ("greedy", "MarsForager-TwoBiome-v0", {}),
        ("search_oracle", "MarsForager-Unending-v0", {}),
    ],
)
def test_no_product_that_decides_a_move_is_rounded(name, env_id, options):
    env = mars_jax.make(env_id, **options)
    agent = trained(agents.ConvNetwork()) if name == "conv" else getattr(agents, name)
    policy = bind(agent, env.game)

    def move(key):
        obs, state = env.reset(key)
        action, _ = policy.step(key, state if policy.reads is Reads.STATE else obs, policy.memory)
        return env.step(key, state, action)

    text = jax.export.export(jax.jit(move), platforms=["cuda"])(KEY).mlir_module()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert products
    assert [x for x in products if re.search(r"[x<]f32>", x) and "HIGHEST" not in x] == []
