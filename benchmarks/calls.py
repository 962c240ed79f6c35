"""Single calls from Python on the large tier, on one core: `python -m benchmarks.calls`."""

import functools

import jax
import numpy as np

import mars_jax
from benchmarks.timing import in_turns, keep_to_one_core
from mars_jax import agents, tasks
from mars_jax.evaluation import throughput

MOVES = 1000


def stay_put(observation: np.ndarray) -> int:
    """Up from the corner, which `crash="block"` makes harmless. It takes no time to decide."""
    return mars_jax.Action.UP


def main() -> None:
    keep_to_one_core()
    env, key = mars_jax.make(tasks.TIERS["large"]), jax.random.key(0)
    observation, state = env.reset(key)
    calls = {"env.step": functools.partial(env.step, key, state, 1)}
    for name in "frontier", "utility", "ppo", "scout":
        calls[f"agents.{name}"] = functools.partial(getattr(agents, name), key, observation)
    for name, call in calls.items():
        print(f"{name}: {1e3 * in_turns([call], runs=201)[0]:.2f} ms")

    planner, rules = mars_jax.PythonPolicy(stay_put), {"crash": "block", "max_steps": MOVES}
    play = functools.partial(mars_jax.evaluate, planner, tiers="large", num_tasks=1, **rules)
    (seconds,) = in_turns([play])
    print(f"a PythonPolicy's move, without the planner: {1e3 * seconds / MOVES:.2f} ms")
    print(throughput.hardware())


if __name__ == "__main__":
    main()
