"""PPO as pure functions: rollout, advantages and updates compile to one program."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from mars_jax._host import checks
from mars_jax.agents._encoder import Encoder
from mars_jax.agents._level_scores import level_scores
from mars_jax.agents._objective import Sample, advantages, loss, pick
from mars_jax.agents._reader import Reader
from mars_jax.agents._settings import Settings, settings_for
from mars_jax.agents.network import Features
from mars_jax.core import _pytree
from mars_jax.core.contract import BaseGame
from mars_jax.core.params import check_params
from mars_jax.core.state import is_success
from mars_jax.evaluation._stages import OnGame, Stage, stage_of

__all__ = ["PPO", "Episodes", "Sample", "Settings", "TrainState", "advantages", "loss"]


_FLOATS = {field.name for field in dataclasses.fields(Settings) if field.type is float}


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
    """A rollout: [T, num_envs × agents, ...]. `memory` is what each step began with."""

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
        optimizer: any optax transformation, in place of Adam at the settings' learning rate.
            Gradients are still clipped before it, and `settings.anneal` scales its updates.
        score_levels: add float32[levels] metrics for `params.levels`: `level_steps`,
            `level_episodes`, `level_success`, `level_return`, `level_value_error` (the mean size
            of the advantage) and `level_regret` (the mean of its positive part).
        warns_past_end: `run` warns if it is asked to go past the end of the annealing.
            Under `jit` that takes a callback, on a CPU only, which `jax.export` cannot store.
    """

    game: Any = None
    params: Any = None
    settings: Settings = None  # type: ignore[assignment]
    axis: str | None = None
    network: Any = None
    env: Any = None
    features: Callable[[Any], Features] | None = None
    extra_loss: Callable[[jax.Array, Any, jax.Array], jax.Array] | None = None
    optimizer: optax.GradientTransformation | None = None
    score_levels: bool = False
    warns_past_end: bool = True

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
        if not isinstance(self.optimizer, optax.GradientTransformation | None):
            raise ValueError(
                "optimizer must be an optax transformation, such as optax.adamw(1e-3), "
                f"not {checks.brief(self.optimizer)}"
            )
        if self.score_levels and self.params.levels is None:
            raise ValueError("score_levels needs levels to score; set params.levels")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def policy(self, state: TrainState) -> Any:
        """What `evaluate` takes: a pytree, and a `Recurrent` if the network is."""
        return self._reader.policy(state.weights, self.encoder.agents)

    def train(self, key: jax.Array, **settings: Any) -> tuple[TrainState, dict[str, jax.Array]]:
        """A whole run -> its last state, and metrics per update.

        `vmap` it over keys for seeds, or over any float setting given as a keyword.

        `episodes` counts those that ended in an update, and `episode_success`, `episode_moves`
        and `episode_return` are their means, or NaN if there were none. `reward`, `ended`,
        `success`, `moves` and `return` are means per step: the last three are zero on a step that
        ends nothing.
        """
        checked = vars(self.settings.replace(**settings))
        swept = {name: checked[name] for name in settings if name in _FLOATS}
        fixed = tuple((name, checked[name]) for name in sorted(settings.keys() - _FLOATS))
        return self._compiled["train"](key, swept, fixed)

    def init(self, key: jax.Array) -> TrainState:
        return self._compiled["init"](key)

    def run(self, state: TrainState, updates: int) -> tuple[TrainState, dict[str, jax.Array]]:
        """So many more updates -> the last state, and their metrics as `train` gives them."""
        if self.settings.anneal and self.warns_past_end:
            warn = functools.partial(_warn_if_past_end, self.settings.updates - updates)
            if _pytree.is_traced(state.update):  # An accelerator must not wait for the host.
                warn(np.zeros(()))
                on_host = functools.partial(jax.debug.callback, warn)
                lax.platform_dependent(state.update, cpu=on_host, default=lambda _: None)
            else:
                warn(state.update)
        return self._compiled["run"](state, updates)

    @functools.cached_property
    def _compiled(self) -> dict[str, Callable]:
        """Kept, so that a second plain call compiles nothing."""
        return {
            "train": jax.jit(self._train, static_argnums=2),
            "init": jax.jit(self._init),
            "run": jax.jit(self._run, static_argnums=1),
        }

    def _train(self, key: jax.Array, swept: dict[str, Any], fixed: tuple) -> tuple:
        settings = self.settings.replace(**swept, **dict(fixed))
        ppo = dataclasses.replace(self, settings=settings, warns_past_end=False)
        return ppo.run(ppo.init(key), settings.updates)

    def _init(self, key: jax.Array) -> TrainState:
        key, weights_key, reset_key = jax.random.split(key, 3)
        count = self.settings.num_envs
        states = jax.vmap(self._stage.reset, (0, None))(
            jax.random.split(reset_key, count), self.params
        )
        # One seed at a time: on a CPU, the batched QR of orthogonal initializers can deadlock.
        draw_weights = jax.custom_batching.sequential_vmap(self._reader.init)
        weights = draw_weights(weights_key, self._features(states))
        memory = self._reader.memories(count * self._agents)
        episodes = Episodes(states, jnp.zeros(count, jnp.float32), memory)
        optimizer = self._optimizer().init(self._reader.trainable(weights))
        return TrainState(weights, optimizer, jax.random.key_data(key), jnp.int32(0), episodes)

    def _run(self, state: TrainState, updates: int) -> tuple[TrainState, dict[str, jax.Array]]:
        return lax.scan(lambda state, _: self._update(state), state, length=updates)

    @property
    def _agents(self) -> int:
        return math.prod(self.game.action_shape)

    @property
    def _stage(self) -> Stage:
        return OnGame(self.game) if self.env is None else stage_of(self.env)

    @functools.cached_property
    def encoder(self) -> Encoder:
        stage, view = self._stage, self.settings.view if self.network is None else "raw"
        seen = jax.eval_shape(lambda: stage.observe(stage.reset(jax.random.key(0), self.params)))
        return Encoder.of(self.game, seen, view, self.settings.mask)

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
        episodes, batch, tallies, scores = self._collect(rollout_key, state.weights, state.episodes)
        state, losses = self._learn(shuffle_key, state, batch)
        metrics = self._mean(jax.tree.map(jnp.mean, tallies) | losses)
        metrics["episodes"] = jnp.round(metrics["ended"] * self.settings.steps_per_update)
        for name in "success", "moves", "return":
            metrics[f"episode_{name}"] = metrics[name] / metrics["ended"]
        return state._replace(update=state.update + 1, episodes=episodes), metrics | scores

    def _collect(
        self, key: jax.Array, weights: Any, episodes: Episodes
    ) -> tuple[Episodes, _Batch, dict[str, jax.Array], dict[str, jax.Array]]:
        """Each agent of a team gives a sample of its own, with the team's reward."""
        settings, reader, count = self.settings, self._reader, len(episodes.returns)
        to_agents = functools.partial(jnp.repeat, repeats=self._agents, axis=-1)

        def value_of(states: Any, memory: Any) -> jax.Array:
            return reader.apply(weights, self._features(states), memory)[1]

        def step(episodes: Episodes, key: jax.Array) -> tuple[Episodes, tuple]:
            action_key, reset_key = jax.random.split(key)
            seen = self._features(episodes.states)
            logits, value, memory = reader.apply(weights, seen, episodes.memory)
            action = jax.random.categorical(action_key, logits)
            states, made, last = jax.vmap(self._stage.step, (0, 0, 0, None))(
                jax.random.split(reset_key, count),
                episodes.states,
                action.reshape(count, *self.game.action_shape),
                self.params,
            )
            final_value = value  # A wrapper hides the last observation, so its neighbour stands in.
            if (
                last is not None and self.game.ends
            ):  # Truncations are rare, so this extra pass is mostly skipped.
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
            tallies |= {"level": made.info["level"]} if self.score_levels else {}
            log_prob = pick(jax.nn.log_softmax(logits), action)
            final_value *= to_agents(made.truncated)
            record = seen, episodes.memory, action, log_prob, value, final_value, tallies
            memory = self._forget(to_agents(made.done), memory)
            return Episodes(states, returns * ~made.done, memory), record

        episodes, steps = lax.scan(step, episodes, jax.random.split(key, settings.rollout_steps))
        seen, memories, actions, log_probs, values, final_values, tallies = steps
        ended = to_agents(tallies["ended"])
        following = jnp.concatenate([values[1:], value_of(episodes.states, episodes.memory)[None]])
        next_values = jnp.where(ended, final_values, following)
        rewards = to_agents(tallies["reward"]) * settings.reward_scale
        gains = advantages(
            rewards, values, next_values, ended, settings.discount, settings.gae_lambda
        )
        centred = gains - self._mean(gains.mean())
        normalised = centred / jnp.sqrt(self._mean(jnp.square(centred).mean()) + 1e-12)
        sample = Sample(actions, log_probs, normalised, gains + values)
        scores = {}
        if self.score_levels:
            scores = level_scores(len(self.params.levels), tallies, gains, self._total)
            del tallies["level"]
        return episodes, _Batch(seen, sample, ended, memories), tallies, scores

    def _learn(
        self, key: jax.Array, state: TrainState, batch: _Batch
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        settings, recurrent = self.settings, batch.memory is not None
        if recurrent:
            batch = _as_sequences(batch, settings.minibatches if settings.num_envs == 1 else 1)
        else:
            batch = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
        if (size := len(batch.ended)) % settings.minibatches:
            unit = "envs, for a recurrent network" if recurrent else "steps per update"
            raise ValueError(
                f"minibatches={settings.minibatches} must divide a device's {size} {unit}"
            )
        remaining = optax.linear_schedule(1, 0, settings.updates)(state.update)
        scale = remaining if settings.anneal else 1

        def objective(weights: Any, part: _Batch) -> tuple:
            logits, values = self._replay(state.weights | weights, part)
            weighting = settings.value_weight, settings.entropy_weight * scale
            total, parts = loss(logits, values, part.sample, settings.clip, *weighting)
            extra = self.extra_loss(logits, part.seen, remaining) if self.extra_loss else 0
            return total + extra, parts

        def descend(carry: tuple, chosen: jax.Array) -> tuple[tuple, dict[str, jax.Array]]:
            weights, optimizer = carry
            minibatch = jax.tree.map(lambda leaf: leaf[chosen], batch)
            gradients, parts = jax.grad(objective, has_aux=True)(weights, minibatch)
            steps, optimizer = self._optimizer().update(self._mean(gradients), optimizer, weights)
            weights = optax.apply_updates(weights, optax.tree.scale(scale, steps))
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
        """[num_envs × agents, ...]."""
        seen = jax.vmap(lambda state: self._reader.read(self._stage.observe(state)))(states)
        return jax.tree.map(lambda x: lax.collapse(x, 0, 1 + len(self.game.action_shape)), seen)

    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip_by_global_norm(self.settings.max_grad_norm),
            self.optimizer or optax.adam(self.settings.learning_rate, eps=1e-5),
        )

    def _mean(self, tree: Any) -> Any:
        return lax.pmean(tree, self.axis) if self.axis else tree

    def _total(self, tree: Any) -> Any:
        return lax.psum(tree, self.axis) if self.axis else tree


def _as_sequences(batch: _Batch, pieces: int) -> _Batch:
    """-> [sequences, steps, ...] and their first memories. A rollout is cut into `pieces`."""
    if len(batch.ended) % pieces:
        raise ValueError(f"minibatches={pieces} must divide the {len(batch.ended)} rollout_steps")

    def cut(leaf: jax.Array) -> jax.Array:
        return leaf.swapaxes(0, 1).reshape(-1, len(leaf) // pieces, *leaf.shape[2:])

    batch = jax.tree.map(cut, batch)
    return batch._replace(memory=jax.tree.map(lambda leaf: leaf[:, 0], batch.memory))


def _warn_if_past_end(latest_start: int, update: Any) -> None:
    if (update > latest_start).any():
        warnings.warn(
            "this run goes past total_steps, where annealing has brought learning to a stop; "
            "raise total_steps, or use Settings(anneal=False)",
            stacklevel=3,
        )
