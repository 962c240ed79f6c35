"""Transitions for offline learning."""

import functools
from typing import Any, NamedTuple

import jax

from mars_jax._host import checks, devices
from mars_jax.core import _pytree
from mars_jax.core.policy import Recurrent, act, as_recurrent
from mars_jax.core.state import EnvParams
from mars_jax.evaluation._stages import Stage, inner, stage_of


class _Fields(NamedTuple):
    obs: Any
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array


@jax.tree_util.register_pytree_with_keys_class
class Steps(_Fields):
    """Each is [steps, num_envs, ...]. `obs` is what the policy saw when it chose `action`.

    After an end, the next `obs` is the first of a new episode. It unpacks as those five fields.

    Attributes:
        next_obs: what each action led to, before any reset. It is None if a wrapper hides that,
            as a user's may unless it passes on the `final_observation` of a six-value step.
    """

    next_obs: Any = None

    def with_next_obs(self, next_obs: Any) -> "Steps":
        steps = Steps(*self)
        steps.next_obs = next_obs
        return steps

    def tree_flatten_with_keys(self) -> tuple[list, None]:
        names = *self._fields, "next_obs"
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], None

    @classmethod
    def tree_unflatten(cls, _: None, fields: Any) -> "Steps":
        return cls(*fields[:-1]).with_next_obs(fields[-1])


def collect(
    policy: Any,
    env: Any,
    key: jax.Array,
    num_envs: int = 64,
    steps: int = 128,
    params: EnvParams | None = None,
) -> Steps:
    """Run a policy on any env of ours, wrapped or not, restarting episodes as they end."""
    stage, params = stage_of(env), env.default_params if params is None else params
    count = checks.integer("num_envs", num_envs, 1, 2**26)
    count *= checks.integer("steps", steps, 1, 10**9)
    shapes = jax.tree.leaves(jax.eval_shape(env.reset, key, params)[0])
    devices.check_memory(
        f"{count:,} steps", count * sum(2 * x.size * x.dtype.itemsize + 10 for x in shapes)
    )
    found = _collect(
        stage, steps, jax.random.split(key, num_envs), as_recurrent(policy, stage.game), params
    )
    actions = stage.game.num_actions
    invalid = (found.action < 0) | (found.action >= actions) | (found.action % 1 != 0)
    if not isinstance(invalid, jax.core.Tracer) and invalid.any():
        raise ValueError(
            f"the policy returned the invalid action {found.action[invalid][0]:g}; "
            f"actions are 0 to {actions - 1}"
        )
    return found


@functools.partial(jax.jit, static_argnums=(0, 1))
def _collect(
    stage: Stage, steps: int, keys: jax.Array, policy: Recurrent, params: EnvParams
) -> Steps:
    def step(carry: tuple, key: jax.Array) -> tuple[tuple, Steps]:
        (state, memory), (policy_key, step_key) = carry, jax.random.split(key)
        observation = stage.observe(state)
        seen = inner(state) if policy.sees_state else observation
        action, memory = act(policy, policy_key, seen, memory, stage.game)
        after, made, last = stage.step(step_key, state, action, params)
        following = stage.final_observation(state, step_key, made, last, params)
        memory = _pytree.select(made.done, policy.memory, memory)
        ends = made.done & ~made.truncated, made.truncated
        return (after, memory), Steps(observation, action, made.reward, *ends).with_next_obs(
            following
        )

    def run(key: jax.Array) -> Steps:
        reset_key, key = jax.random.split(key)
        first = stage.reset(reset_key, params), policy.memory
        return jax.lax.scan(step, first, jax.random.split(key, steps))[1]

    return jax.vmap(run, out_axes=1)(keys)
