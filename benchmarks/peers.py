"""Time another package's environment with our harness, and print the result as JSON.

The peers need package versions that conflict with ours, so `run` starts this file in a
throwaway environment of its own.
"""

import dataclasses
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import jax

from mars_jax.evaluation import throughput

ROOT = Path(__file__).parent.parent
REQUIREMENTS = {
    "xminigrid": ["xminigrid==0.9.3"],
    "navix": ["navix==0.7.4", "matplotlib"],
    "gymnax": ["gymnax==1.1.0"],
    "foragax": ["continual-foragax==0.58.0", "gymnax==0.0.9", "six"],
}
TO_IMPORT_OURS = ["filelock", "lazy-loader", "psutil", "wrapt"]


def xminigrid_subject(env_id: str) -> throughput.Subject:
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make(env_id)
    env = GymAutoResetWrapper(env)

    def reset(key: jax.Array) -> tuple:
        timestep = env.reset(params, key)
        return timestep.observation, timestep

    def step(key: jax.Array, timestep: object, action: jax.Array) -> tuple:
        timestep = env.step(params, timestep, action)
        return timestep.observation, timestep, timestep.reward, timestep.last()

    choose = functools.partial(throughput.uniform_action, actions=env.num_actions(params))
    return throughput.Subject(reset, step, choose)


def navix_subject(env_id: str) -> throughput.Subject:
    import navix

    env = navix.make(env_id)

    def reset(key: jax.Array) -> tuple:
        timestep = env.reset(key)
        return timestep.observation, timestep

    def step(key: jax.Array, timestep: object, action: jax.Array) -> tuple:
        timestep = env.step(timestep, action)
        return timestep.observation, timestep, timestep.reward, timestep.is_done()

    choose = functools.partial(throughput.uniform_action, actions=len(env.action_set))
    return throughput.Subject(reset, step, choose)


def gymnax_subject(env_id: str) -> throughput.Subject:
    import gymnax

    env, _ = gymnax.make(env_id)

    def step(key: jax.Array, state: object, action: jax.Array) -> tuple:
        observation, state, reward, terminated, truncated, _ = env.step(key, state, action)
        return observation, state, reward, terminated | truncated

    return throughput.Subject(env.reset, step, throughput.uniform_action)


def foragax_subject(env_id: str) -> throughput.Subject:
    from foragax.registry import make

    env = make(env_id)
    return throughput.Subject(env.reset, env.step, throughput.uniform_action)


def run(package: str, env_id: str, batch: int) -> throughput.Measurement:
    """Measure a peer on the same JAX and the same devices as this process."""
    extra = {"gpu": "[cuda13]", "tpu": "[tpu]"}.get(jax.default_backend(), "")
    requirements = [
        *REQUIREMENTS[package],
        *TO_IMPORT_OURS,
        f"jax{extra}=={jax.__version__}",
    ]
    command = [
        os.getenv("UV", "uv"),
        "run",
        "--quiet",
        "--isolated",
        "--no-project",
        "--no-compile-bytecode",
    ]
    command += [f"--with={requirement}" for requirement in requirements]
    command += ["python", __file__, package, env_id, str(batch)]
    environment = {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "WANDB_MODE": "disabled",
        "JAX_NUM_CPU_DEVICES": str(len(jax.devices("cpu"))),
    }
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return throughput.Measurement(**json.loads(output.stdout.splitlines()[-1]))


if __name__ == "__main__":
    package, env_id, batch = sys.argv[1:]
    subjects = {
        "xminigrid": xminigrid_subject,
        "navix": navix_subject,
        "gymnax": gymnax_subject,
        "foragax": foragax_subject,
    }
    print(json.dumps(dataclasses.asdict(throughput.measure(subjects[package](env_id), int(batch)))))
