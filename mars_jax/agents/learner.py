"""PPO as pure functions: rollout, advantages and updates compile to one program."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from mars_jax.agents._objective import Sample, advantages, loss, pick
from mars_jax.agents._reader import Encoder, Reader
from mars_jax.agents._settings import Settings, settings_for
from mars_jax.agents.network import Features
from mars_jax.core import _pytree
from mars_jax.core.contract import BaseGame
from mars_jax.core.params import check_params
from mars_jax.core.rules import Game
from mars_jax.core.state import Action, is_success
from mars_jax.evaluation._stages import OnGame, Stage, stage_of

__all__ = ["PPO", "Episodes", "Sample", "Settings", "TrainState", "advantages", "loss"]


class Episodes(NamedTuple):
    """The episodes under way: states, float32[num_envs] returns so far, and any memory."""

    states: Any
    returns: jax.Array
    memory: Any = None


class TrainState(NamedTuple):
    """All that a run needs to go on. `key` is uint32[2] key data, so that it can be stored."""

    weights: Any
    optimizer: Any
    key: jax.Array
    update: jax.Array
    episodes: Episodes


class _Batch(NamedTuple):
    """A rollout: [T, num_envs, ...], but for `memory`, which is what it began with."""

    seen: Features
    sample: Sample
    ended: jax.Array
    memory: Any


@dataclasses.dataclass(frozen=True)
class PPO:
    """A trainer: `PPO(env)`, for any env of ours, wrapped or not, or `PPO(game, params)`.

    Attributes:
        settings: by default `Settings()` or, for a game that is not about exploring, the command's.
        axis: under `shard_map`, the mesh axis along which `TrainState.episodes` is split.
        network: a flax module in one of the forms of `agents.modules`, for the settings' own.
        features: (observation) -> `Features`, or a subclass with more, for the default network.
        extra_loss: (logits, features, the share of the run that is left) -> a scalar to add.
    """

    game: Any = None
    params: Any = None
    settings: Settings = None  # type: ignore[assignment]
    axis: str | None = None
    network: Any = None
    env: Any = None
    features: Callable[[Any], Features] | None = None
    extra_loss: Callable[[jax.Array, Any, jax.Array], jax.Array] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.params, Settings):  # PPO(env, settings).
            vars(self).update(params=None, settings=self.params)
        if self.game is not None and not isinstance(self.game, BaseGame):
            vars(self).update(env=self.game)
        if self.env is not None or self.game is None:
            vars(self).update(game=stage_of(self.env).game)
            vars(self).update(
                params=self.env.default_params if self.params is None else self.params
            )
        check_params(self.params)
        vars(self).update(settings=self.settings or settings_for(self.game))

    def policy(self, state: TrainState) -> Any:
        """What `evaluate` takes: a pytree, and a `Recurrent` if the network is."""
        return self._reader.policy(state.weights)

    def train(self, key: jax.Array, **settings: Any) -> tuple[TrainState, dict[str, jax.Array]]:
        """A whole run -> its last state, and metrics per update.

        `vmap` it over keys for seeds, or over any float setting given as a keyword.

        `episodes` counts those that ended in an update, and `episode_success`, `episode_moves`
        and `episode_return` are their means, or NaN if there were none. `reward`, `ended`,
        `success`, `moves` and `return` are means per step: the last three are zero on a step that
        ends nothing.
        """
        ppo = dataclasses.replace(self, settings=self.settings.replace(**settings))
        return ppo.run(ppo.init(key), ppo.settings.updates)

    def init(self, key: jax.Array) -> TrainState:
        key, weights_key, reset_key = jax.random.split(key, 3)
        count = self.settings.num_envs
        states = jax.vmap(self._stage.reset, (0, None))(
            jax.random.split(reset_key, count), self.params
        )
        weights = self._reader.init(weights_key, self._features(states))
        memory = jax.vmap(lambda: self._reader.memory, axis_size=count)()
        episodes = Episodes(states, jnp.zeros(count, jnp.float32), memory)
        optimizer = self._optimizer().init(self._reader.trainable(weights))
        return TrainState(weights, optimizer, jax.random.key_data(key), jnp.int32(0), episodes)

    def run(self, state: TrainState, updates: int) -> tuple[TrainState, dict[str, jax.Array]]:
        return lax.scan(lambda state, _: self._update(state), state, length=updates)

    @property
    def _stage(self) -> Stage:
        return OnGame(self.game) if self.env is None else stage_of(self.env)

    @functools.cached_property
    def encoder(self) -> Encoder:
        """The map's features and the mask need an exploration game's own observation."""
        stage, settings, actions = self._stage, self.settings, self.game.num_actions
        seen = jax.eval_shape(lambda: stage.observe(stage.reset(jax.random.key(0), self.params)))
        is_map = (
            isinstance(self.game, Game)
            and isinstance(seen, jax.ShapeDtypeStruct)
            and (seen.shape, seen.dtype) == self.game.observation_space()[1:]
            and actions == len(Action)
        )
        if self.network is not None:
            return Encoder("raw", settings.mask and is_map, actions)
        return Encoder(settings.view if is_map else "flat", actions=actions)

    @functools.cached_property
    def _reader(self) -> Reader:
        if self.network is not None:
            return Reader(self.network, self.features or self.encoder)
        settings = self.settings.replace(view=self.encoder.view)
        return Reader(settings.network, self.features or self.encoder)

    def _update(self, state: TrainState) -> tuple[TrainState, dict[str, jax.Array]]:
        key = jax.random.fold_in(state.key, state.update)
        if self.axis:
            key = jax.random.fold_in(key, lax.axis_index(self.axis))
        rollout_key, shuffle_key = jax.random.split(key)
        episodes, batch, tallies = self._collect(rollout_key, state.weights, state.episodes)
        state, losses = self._learn(shuffle_key, state, batch)
        metrics = self._mean(jax.tree.map(jnp.mean, tallies) | losses)
        metrics["episodes"] = jnp.round(metrics["ended"] * self.settings.steps_per_update)
        for name in "success", "moves", "return":
            metrics[f"episode_{name}"] = metrics[name] / metrics["ended"]
        return state._replace(update=state.update + 1, episodes=episodes), metrics

    def _collect(
        self, key: jax.Array, weights: Any, episodes: Episodes
    ) -> tuple[Episodes, _Batch, dict[str, jax.Array]]:
        settings, reader, first_memory = self.settings, self._reader, episodes.memory

        def value_of(states: Any, memory: Any) -> jax.Array:
            return reader.apply(weights, self._features(states), memory)[1]

        def step(episodes: Episodes, key: jax.Array) -> tuple[Episodes, tuple]:
            action_key, reset_key = jax.random.split(key)
            seen = self._features(episodes.states)
            logits, value, memory = reader.apply(weights, seen, episodes.memory)
            action = jax.random.categorical(action_key, logits)
            states, made, last = jax.vmap(self._stage.step, (0, 0, 0, None))(
                jax.random.split(reset_key, len(action)), episodes.states, action, self.params
            )
            final_value = value  # A wrapper hides the last observation, so its neighbour stands in.
            if last is not None:  # Truncations are rare, so this extra pass is mostly skipped.
                final_value = lax.cond(
                    made.truncated.any(), value_of, lambda *_: 0 * value, last, memory
                )
            returns = episodes.returns + made.reward
            tallies = {
                "reward": made.reward,
                "ended": made.done,
                "success": is_success(made.info["outcome"]),
                "moves": made.done * made.time,
                "return": made.done * returns,
            }
            log_prob = pick(jax.nn.log_softmax(logits), action)
            record = seen, action, log_prob, value, final_value * made.truncated, tallies
            return Episodes(states, returns * ~made.done, self._forget(made.done, memory)), record

        episodes, steps = lax.scan(step, episodes, jax.random.split(key, settings.rollout_steps))
        seen, actions, log_probs, values, final_values, tallies = steps
        following = jnp.concatenate([values[1:], value_of(episodes.states, episodes.memory)[None]])
        next_values = jnp.where(tallies["ended"], final_values, following)
        rewards = tallies["reward"] * settings.reward_scale
        gains = advantages(
            rewards, values, next_values, tallies["ended"], settings.discount, settings.gae_lambda
        )
        centred = gains - self._mean(gains.mean())
        normalised = centred / jnp.sqrt(self._mean(jnp.square(centred).mean()) + 1e-12)
        sample = Sample(actions, log_probs, normalised, gains + values)
        return episodes, _Batch(seen, sample, tallies["ended"], first_memory), tallies

    def _learn(
        self, key: jax.Array, state: TrainState, batch: _Batch
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        settings, recurrent = self.settings, batch.memory is not None
        if recurrent:  # A minibatch is then some episodes' whole sequences.
            batch = jax.tree.map(lambda x: x.swapaxes(0, 1), batch._replace(memory=None))._replace(
                memory=batch.memory
            )
        else:
            batch = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
        if (size := len(batch.ended)) % settings.minibatches:
            unit = "envs, for a recurrent network" if recurrent else "steps per update"
            raise ValueError(
                f"minibatches={settings.minibatches} must divide a device's {size} {unit}"
            )
        remaining = optax.linear_schedule(1, 0, settings.updates)(state.update)

        def objective(weights: Any, part: _Batch) -> tuple:
            logits, values = self._replay(state.weights | weights, part)
            weighting = settings.value_weight, settings.entropy_weight * remaining
            total, parts = loss(logits, values, part.sample, settings.clip, *weighting)
            extra = self.extra_loss(logits, part.seen, remaining) if self.extra_loss else 0
            return total + extra, parts

        def descend(carry: tuple, chosen: jax.Array) -> tuple[tuple, dict[str, jax.Array]]:
            weights, optimizer = carry
            minibatch = jax.tree.map(lambda leaf: leaf[chosen], batch)
            gradients, parts = jax.grad(objective, has_aux=True)(weights, minibatch)
            steps, optimizer = self._optimizer().update(self._mean(gradients), optimizer)
            weights = optax.apply_updates(weights, optax.tree.scale(remaining, steps))
            return (weights, optimizer), parts

        orders = jax.vmap(lambda key: jax.random.permutation(key, size))(
            jax.random.split(key, settings.epochs)
        )
        (weights, optimizer), parts = lax.scan(
            descend,
            (self._reader.trainable(state.weights), state.optimizer),
            orders.reshape(-1, size // settings.minibatches),
        )
        weights = state.weights | weights
        return state._replace(weights=weights, optimizer=optimizer), jax.tree.map(jnp.mean, parts)

    def _replay(self, weights: Any, part: _Batch) -> tuple:
        """The logits and values of a minibatch, under new weights."""
        if part.memory is None:
            return self._reader.apply(weights, part.seen, None)[:2]

        def step(memory: Any, inputs: tuple) -> tuple:
            *outputs, memory = self._reader.apply(weights, inputs[0], memory)
            return self._forget(inputs[1], memory), tuple(outputs)

        swap = functools.partial(jax.tree.map, lambda leaf: leaf.swapaxes(0, 1))
        return swap(lax.scan(step, part.memory, swap((part.seen, part.ended)))[1])

    def _forget(self, ended: jax.Array, memory: Any) -> Any:
        return jax.vmap(_pytree.select, (0, None, 0))(ended, self._reader.memory, memory)

    def _features(self, states: Any) -> Features:
        return jax.vmap(lambda state: self._reader.read(self._stage.observe(state)))(states)

    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip_by_global_norm(self.settings.max_grad_norm),
            optax.adam(self.settings.learning_rate, eps=1e-5),
        )

    def _mean(self, tree: Any) -> Any:
        return lax.pmean(tree, self.axis) if self.axis else tree
