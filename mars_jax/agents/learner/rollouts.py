"""The first half of a PPO update: playing, and working out each step's advantage."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax.agents.learner.level_scores import level_scores
from mars_jax.agents.learner.model import Inputs, Model
from mars_jax.agents.learner.objective import Metrics, Sample, advantages, means, pick
from mars_jax.agents.networks.actor_critic import Features
from mars_jax.agents.networks.reader import Reader
from mars_jax.agents.settings import Filled
from mars_jax.core.contract import BaseGame, Transition
from mars_jax.core.params import EnvParams
from mars_jax.core.policy import Policy, Reads
from mars_jax.core.state import is_success
from mars_jax.evaluation.playing.wrapped import Stepper, game_state
from mars_jax.host import checks, devices
from mars_jax.kernels import batching

ByFeatures = Callable[[jax.Array, Features], jax.Array]
"""A teacher that reads the network's own features: (key, features) -> action."""


class Carry(NamedTuple):
    """The episodes under way: states, float32[num_envs] returns so far, and any memory."""

    states: Any
    returns: jax.Array
    memory: Any = None


class Batch(NamedTuple):
    """A rollout: [T, num_envs × agents, ...].

    Attributes:
        memory: what each step began with.
        taught: the teacher's action, if there is a teacher.
    """

    inputs: Inputs
    sample: Sample
    ended: jax.Array
    memory: Any
    taught: Any


class _Step(NamedTuple):
    """What is kept of a step. `tallies` has an entry for each env, and the rest for each agent.

    Attributes:
        final_value: that of the episode's last state if the step truncated it, or else 0.
    """

    inputs: Inputs
    taught: Any
    memory: Any
    action: jax.Array
    log_prob: jax.Array
    value: jax.Array
    final_value: jax.Array
    tallies: Metrics


@dataclasses.dataclass(frozen=True)
class Actor:
    """Plays a batch of envs. Each agent of a team gives a sample, with the team's reward."""

    game: BaseGame
    stepper: Stepper
    params: EnvParams
    model: Model
    teacher: Policy | ByFeatures | None
    settings: Filled
    score_levels: bool
    axis: str | None

    def begin(self, key: jax.Array) -> Carry:
        count = self.settings.num_envs
        states = jax.vmap(self.stepper.reset, (0, None))(jax.random.split(key, count), self.params)
        return Carry(
            states, jnp.zeros(count, jnp.float32), self.reader.memories(count * self._team)
        )

    def inputs(self, states: Any) -> Inputs:
        """Make the model's inputs, with a leading axis of num_envs × agents."""
        seen = jax.vmap(lambda state: self.reader.read(self.stepper.observe(state)))(states)
        batch_axes = 1 + len(self.game.action_shape)
        seen = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, batch_axes), seen)
        if not self.settings.true_critic:
            return Inputs(seen)
        truth = jax.vmap(self.game.true_features)(game_state(states))
        return Inputs(seen, truth.repeat(self._team, 0))

    @property
    def reader(self) -> Reader:
        return self.model.reader

    def collect(
        self, key: jax.Array, weights: Any, episodes: Carry, imitates: jax.Array
    ) -> tuple[Carry, Batch, Metrics]:
        """Play a rollout, and return the episodes after it, what to learn from, and metrics.

        Args:
            imitates: whether the teacher's moves still count. It may take longer than all the rest.
        """
        keys = jax.random.split(key, self.settings.rollout_steps)
        step = functools.partial(self._step, weights, imitates)
        episodes, steps = lax.scan(step, episodes, keys)

        ended = self._for_each_agent(steps.tallies["ended"])
        last_value = self._value(weights, episodes.states, episodes.memory)
        following = jnp.concatenate([steps.value[1:], last_value[None]])
        gains = advantages(
            rewards=self._for_each_agent(steps.tallies["reward"]) * self.settings.reward_scale,
            values=steps.value,
            next_values=jnp.where(ended, steps.final_value, following),
            ended=ended,
            discount=self.settings.discount,
            gae_lambda=self.settings.gae_lambda,
        )
        centred, variance = self._centred(gains)
        normalised = centred / jnp.sqrt(variance + 1e-12)
        sample = Sample(steps.action, steps.log_prob, normalised, target=gains + steps.value)

        metrics = self._metrics(steps.tallies, gains)
        _, target_variance = self._centred(sample.target)
        metrics["explained_variance"] = 1 - variance / (target_variance + 1e-12)
        return episodes, Batch(steps.inputs, sample, ended, steps.memory, steps.taught), metrics

    def _step(
        self, weights: Any, imitates: jax.Array, episodes: Carry, key: jax.Array
    ) -> tuple[Carry, _Step]:
        action_key, step_key = jax.random.split(key)
        inputs = self.inputs(episodes.states)
        logits, value, memory = self.model.apply(weights, inputs, episodes.memory)
        action = jax.random.categorical(action_key, logits)

        count = len(episodes.returns)
        made = jax.vmap(self.stepper.step, (0, 0, 0, None))(
            jax.random.split(step_key, count),
            episodes.states,
            action.reshape(count, *self.game.action_shape),
            self.params,
        )
        reward = self._learned_reward(made)
        returns = episodes.returns + reward
        tallies = {
            "reward": reward,
            "ended": made.done,
            "success": is_success(made.info["outcome"]),
            "moves": made.done * made.info["steps"],
            "return": made.done * returns,
        }
        if self.score_levels:
            tallies["level"] = made.info["level"]

        taught = None
        if self.teacher is not None:
            ask = functools.partial(self._taught, action_key, episodes.states, inputs.seen)
            taught = lax.cond(
                batching.anywhere(imitates),
                lambda: batching.vary_with(action[0], ask()),
                lambda: jnp.int32(action),
            )

        step = _Step(
            inputs=inputs,
            taught=taught,
            memory=episodes.memory,
            action=action,
            log_prob=pick(jax.nn.log_softmax(logits), action),
            value=value,
            final_value=self._final_value(weights, made, value, memory),
            tallies=tallies,
        )
        memory = self.reader.forget(self._for_each_agent(made.done), memory)
        return Carry(made.state, returns * ~made.done, memory), step

    def _taught(self, key: jax.Array, states: Any, features: Features) -> jax.Array:
        """Ask the teacher for its int32[num_envs × agents] actions.

        A teacher with memory is asked as if its episode began here.
        """
        teacher: Any = self.teacher
        key = jax.random.fold_in(key, 1)
        if not isinstance(teacher, Policy):
            return jnp.int32(jax.vmap(teacher)(jax.random.split(key, len(features.safe)), features))
        own_states = game_state(states)
        keys = jax.random.split(key, len(own_states.time))

        def ask(key: jax.Array, state: Any) -> jax.Array:
            seen = state if teacher.reads is Reads.STATE else self.game.observe(state)
            action, _ = teacher.step(key, seen, teacher.memory)
            return jnp.int32(action)

        return jax.vmap(ask)(keys, own_states).ravel()

    def _learned_reward(self, made: Transition) -> jax.Array:
        rewards = {"reward": made.reward} | made.info
        return jnp.float32(rewards[checks.choice("learn_from", self.settings.learn_from, rewards)])

    def _final_value(
        self, weights: Any, made: Transition, value: jax.Array, memory: Any
    ) -> jax.Array:
        """The value of an episode's last state if the step truncated it, and else 0."""
        truncated = made.info["truncated"]
        final = value
        if self.game.ends:
            # Truncations are rare, so this extra pass is mostly skipped.
            final = lax.cond(
                batching.anywhere(truncated),
                lambda: self._value(weights, made.last, memory),
                lambda: 0 * value,
            )
        return final * self._for_each_agent(truncated)

    def _value(self, weights: Any, states: Any, memory: Any) -> jax.Array:
        _, value, _ = self.model.apply(weights, self.inputs(states), memory)
        return value

    def _centred(self, values: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the values less their mean, and their variance, over all devices."""
        centred = values - devices.mean_along(self.axis, values.mean())
        return centred, devices.mean_along(self.axis, jnp.square(centred).mean())

    def _metrics(self, tallies: Metrics, gains: jax.Array) -> Metrics:
        of_steps = {name: tally for name, tally in tallies.items() if name != "level"}
        metrics = devices.mean_along(self.axis, means(**of_steps))
        metrics["episodes"] = jnp.round(metrics["ended"] * self.settings.steps_per_update)
        for name in "success", "moves", "return":
            metrics[f"episode_{name}"] = metrics[name] / metrics["ended"]
        if self.score_levels and self.params.levels is not None:
            metrics |= level_scores(len(self.params.levels), tallies, gains, self.axis)
        return metrics

    @property
    def _team(self) -> int:
        return math.prod(self.game.action_shape)

    def _for_each_agent(self, of_envs: jax.Array) -> jax.Array:
        return jnp.repeat(of_envs, self._team, axis=-1)
