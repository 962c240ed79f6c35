"""Transitions for offline learning."""

import functools
from typing import Any, NamedTuple

import jax

from mars_jax.core.params import EnvParams
from mars_jax.core.policy import Policy, Reads, bind, snapshot
from mars_jax.evaluation.playing.wrapped import Stepper, game_state, stepper_of, with_history
from mars_jax.host import checks, devices, pytree


class Steps(NamedTuple):
    """What `collect` returns. Each field is [steps, num_envs, ...].

    Attributes:
        obs: what the policy saw when it chose `action`. After an end it is a new episode's first.
        next_obs: what the action led to, before any reset.
    """

    obs: Any
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    next_obs: Any = None


def collect(
    policy: Any,
    env: Any,
    key: jax.Array,
    num_envs: int = 64,
    steps: int = 128,
    params: EnvParams | None = None,
) -> Steps:
    """Run a policy on any env of ours, wrapped or not, restarting episodes as they end."""
    stepper = stepper_of(env)
    params = env.default_params if params is None else params
    count = checks.integer("num_envs", num_envs, 1, 2**26)
    count *= checks.integer("steps", steps, 1, 10**9)
    policy = bind(policy, env.game)
    stepper = with_history(stepper, env.game, policy.reads is Reads.HISTORY)
    state = jax.eval_shape(stepper.reset, key, params)
    observation = jax.eval_shape(stepper.observe, state)
    devices.check_memory(f"{count:,} steps", count * (2 * pytree.nbytes(observation) + 10))
    policy = snapshot(policy, env.game, key, game_state(state), observation)
    found = _collect(stepper, steps, jax.random.split(key, num_envs), policy, params)
    actions = env.game.num_actions
    invalid = (found.action < 0) | (found.action >= actions) | (found.action % 1 != 0)
    if not pytree.is_traced(invalid) and invalid.any():
        raise ValueError(
            f"the policy returned the invalid action {found.action[invalid][0]:g}; "
            f"actions are 0 to {actions - 1}"
        )
    return found


@functools.partial(jax.jit, static_argnums=(0, 1))
def _collect(
    stepper: Stepper, steps: int, keys: jax.Array, policy: Policy, params: EnvParams
) -> Steps:
    def step(carry: tuple, key: jax.Array) -> tuple[tuple, Steps]:
        state, memory = carry
        policy_key, step_key = jax.random.split(key)
        observation = stepper.observe(state)
        seen = game_state(state) if policy.reads is Reads.STATE else observation
        action, memory = policy.step(policy_key, seen, memory)
        made = stepper.step(step_key, state, action, params)
        ends = made.info["terminated"], made.info["truncated"]
        next_obs = stepper.observe(made.last)
        carry = made.state, pytree.select(made.done, policy.memory, memory)
        return carry, Steps(observation, action, made.reward, *ends, next_obs)

    def run(key: jax.Array) -> Steps:
        reset_key, key = jax.random.split(key)
        first = stepper.reset(reset_key, params), policy.memory
        _, found = jax.lax.scan(step, first, jax.random.split(key, steps))
        return found

    return jax.vmap(run, out_axes=1)(keys)
