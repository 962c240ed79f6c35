"""PPO as pure functions: rollout, advantages and updates compile to one program."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from mars_jax.agents.learner.level_scores import level_scores
from mars_jax.agents.learner.objective import Sample, advantages, loss, means, pick
from mars_jax.agents.networks.actor_critic import Features
from mars_jax.agents.networks.encoders import Encoder
from mars_jax.agents.networks.reader import Reader, layout_of
from mars_jax.agents.settings import Settings, default_settings
from mars_jax.core.params import check_params
from mars_jax.core.policy import Policy
from mars_jax.core.state import is_success
from mars_jax.evaluation.playing.wrapped import Stepper, WithHistory, stepper_of, with_history
from mars_jax.host import checks, pytree
from mars_jax.kernels import batching

Metrics = dict[str, jax.Array]

_FLOATS = {field.name for field in dataclasses.fields(Settings) if field.type is float}
_SCALE_PAST_THE_END = 0.1
_OWN_RATE = "the optimizer has its own; to set it here, pass a function such as optax.adamw"


class Carry(NamedTuple):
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
    episodes: Carry


class _Batch(NamedTuple):
    """A rollout: [T, num_envs × agents, ...]. `memory` is what each step began with."""

    seen: Features
    sample: Sample
    ended: jax.Array
    memory: Any


@dataclasses.dataclass(eq=False)
class PPO:
    """A trainer for any env of ours, wrapped or not.

    Attributes:
        settings: those that are not given are the env's defaults.
        params: in place of the env's `default_params`.
        network: a flax module in one of the forms of `agents.modules`, in place of the default.
        optimizer: in place of Adam: a function of the learning rate, such as `optax.adamw`, or a
            transformation with a rate of its own. Gradients are still clipped before it, and
            `settings.anneal` scales its updates.
        score_levels: add float32[levels] metrics for `params.levels`: `level_steps`,
            `level_episodes`, `level_success`, `level_return`, `level_value_error` (the mean size
            of the advantage) and `level_regret` (the mean of its positive part).
        features: (observation) -> `Features`, or a subclass with more, for the default network.
        extra_loss: (logits, features, the share of the run that is left) -> a scalar to add.
        axis: under `shard_map`, the mesh axis along which `TrainState.episodes` is split.
    """

    env: Any
    settings: Settings = dataclasses.field(default_factory=Settings)
    _: dataclasses.KW_ONLY
    params: Any = None
    network: Any = None
    optimizer: Any = None
    score_levels: bool = False
    features: Callable[[Any], Features] | None = None
    extra_loss: Callable[[jax.Array, Any, jax.Array], jax.Array] | None = None
    axis: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.settings, Settings):
            raise ValueError("the second argument is the Settings; pass any params as params=")
        stepper_of(self.env)
        usual = default_settings(self.env.game, self.network is not None or bool(self.features))
        self.settings = usual.replace(**self.settings.given)
        self.params = check_params(self.env.default_params if self.params is None else self.params)
        if not (self.optimizer is None or callable(self.optimizer) or self._has_own_rate):
            raise ValueError(
                "optimizer must be an optax transformation, or a function of the learning rate "
                f"such as optax.adamw, not {checks.brief(self.optimizer)}"
            )
        rate = self.settings.learning_rate
        if self._has_own_rate and (pytree.is_traced(rate) or rate != usual.learning_rate):
            checks.refuse_unused("learning_rate", _OWN_RATE)
        if self.score_levels and self.params.levels is None:
            raise ValueError("score_levels needs levels to score; set params.levels")
        self.env.game.check_life(self.settings.updates * self.settings.rollout_steps)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def policy(self, state: TrainState) -> Policy:
        """What `evaluate` and `agents.save` take. It is a pytree."""
        return self.reader.policy(state.weights)

    def train(self, key: jax.Array, **settings: Any) -> tuple[TrainState, Metrics]:
        """A whole run -> its last state, and metrics for each update.

        `vmap` it over keys for several seeds, or over any float setting given as a keyword.
        """
        return self._compiled["train"](key, *self._split(settings))

    def init(self, key: jax.Array) -> TrainState:
        return self._compiled["init"](key)

    def run(self, state: TrainState, updates: int, **settings: Any) -> tuple[TrainState, Metrics]:
        """So many more updates -> the last state, and their metrics. It sweeps as `train` does."""
        self.env.game.check_life(updates * self.settings.rollout_steps)
        return self._compiled["run"](state, updates, *self._split(settings))

    @functools.cached_property
    def stepper(self) -> Stepper:
        return with_history(stepper_of(self.env), self.env.game, self.settings.history)

    @functools.cached_property
    def reader(self) -> Reader:
        stepper, view = self.stepper, self.settings.view if self.network is None else "raw"
        seen = jax.eval_shape(
            lambda: stepper.observe(stepper.reset(jax.random.key(0), self.params))
        )
        history = isinstance(stepper, WithHistory)
        encoder = Encoder.of(self.env.game, seen, view, self.settings.mask, history)
        module = self.network or self.settings.replace(view=encoder.view).network
        return Reader.of(module, self.features or encoder, layout_of(seen), history)

    @property
    def _has_own_rate(self) -> bool:
        return isinstance(self.optimizer, optax.GradientTransformation)

    @property
    def _agents(self) -> int:
        return math.prod(self.env.game.action_shape)

    def _split(self, settings: dict[str, Any]) -> tuple[dict[str, Any], tuple]:
        """-> the floats, which are traced, and the other settings, which fix the compiled code."""
        if "learning_rate" in settings and self._has_own_rate:
            checks.refuse_unused("learning_rate", _OWN_RATE)
        checked = Settings(**settings).given
        swept = {name: checked.pop(name) for name in _FLOATS & settings.keys()}
        return swept, tuple(sorted(checked.items()))

    @functools.cached_property
    def _compiled(self) -> dict[str, Callable]:
        """Kept, so that a second plain call compiles nothing."""

        def changed(swept: dict[str, Any], fixed: tuple) -> PPO:
            return dataclasses.replace(self, settings=self.settings.replace(**swept, **dict(fixed)))

        def train(key: jax.Array, *settings: Any) -> tuple:
            ppo = changed(*settings)
            return ppo.run(ppo.init(key), ppo.settings.updates)

        def run(state: TrainState, updates: int, swept: dict[str, Any], fixed: tuple) -> tuple:
            if swept or fixed:
                return changed(swept, fixed).run(state, updates)
            return lax.scan(lambda state, _: self._update(state), state, length=updates)

        return {
            "train": jax.jit(train, static_argnums=2),
            "init": jax.jit(self._init),
            "run": jax.jit(run, static_argnums=(1, 3)),
        }

    def _init(self, key: jax.Array) -> TrainState:
        key, weights_key, reset_key = jax.random.split(key, 3)
        count = self.settings.num_envs
        reset_keys = jax.random.split(reset_key, count)
        states = jax.vmap(self.stepper.reset, (0, None))(reset_keys, self.params)
        # One seed at a time: on a CPU, the batched QR of orthogonal initializers can deadlock.
        draw_weights = jax.custom_batching.sequential_vmap(self.reader.init)
        weights = draw_weights(weights_key, self._features(states))
        memory = self.reader.memories(count * self._agents)
        episodes = Carry(states, jnp.zeros(count, jnp.float32), memory)
        optimizer = self._optimizer().init(self.reader.trainable(weights))
        return TrainState(weights, optimizer, jax.random.key_data(key), jnp.int32(0), episodes)

    def _update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        key = jax.random.fold_in(state.key, state.update)
        if self.axis:
            key = jax.random.fold_in(key, lax.axis_index(self.axis))
        rollout_key, shuffle_key = jax.random.split(key)
        episodes, batch, tallies, scores = self._collect(rollout_key, state.weights, state.episodes)
        state, losses = self._learn(shuffle_key, state, batch)
        metrics = self._mean(means(**tallies) | losses)
        metrics["episodes"] = jnp.round(metrics["ended"] * self.settings.steps_per_update)
        for name in "success", "moves", "return":
            metrics[f"episode_{name}"] = metrics[name] / metrics["ended"]
        return state._replace(update=state.update + 1, episodes=episodes), metrics | scores

    def _collect(
        self, key: jax.Array, weights: Any, episodes: Carry
    ) -> tuple[Carry, _Batch, dict[str, jax.Array], Metrics]:
        """Each agent of a team gives a sample of its own, with the team's reward."""
        settings, reader, count = self.settings, self.reader, len(episodes.returns)
        to_agents = functools.partial(jnp.repeat, repeats=self._agents, axis=-1)

        def value_of(states: Any, memory: Any) -> jax.Array:
            return reader.apply(weights, self._features(states), memory)[1]

        def step(episodes: Carry, key: jax.Array) -> tuple[Carry, tuple]:
            action_key, reset_key = jax.random.split(key)
            seen = self._features(episodes.states)
            logits, value, memory = reader.apply(weights, seen, episodes.memory)
            action = jax.random.categorical(action_key, logits)
            made = jax.vmap(self.stepper.step, (0, 0, 0, None))(
                jax.random.split(reset_key, count),
                episodes.states,
                action.reshape(count, *self.env.game.action_shape),
                self.params,
            )
            truncated, reward = made.info["truncated"], jnp.float32(made.reward)
            final_value = value  # A wrapper may hide the last state, and this one then stands in.
            if made.last is not None and self.env.game.ends:
                # Truncations are rare, so this extra pass is mostly skipped.
                final_value = lax.cond(
                    batching.anywhere(truncated), value_of, lambda *_: 0 * value, made.last, memory
                )
            returns = episodes.returns + reward
            tallies = {
                "reward": reward,
                "ended": made.done,
                "success": is_success(made.info["outcome"]),
                "moves": made.done * made.info["steps"],
                "return": made.done * returns,
            }
            tallies |= {"level": made.info["level"]} if self.score_levels else {}
            log_prob = pick(jax.nn.log_softmax(logits), action)
            final_value *= to_agents(truncated)
            record = seen, episodes.memory, action, log_prob, value, final_value, tallies
            memory = self._forget(to_agents(made.done), memory)
            return Carry(made.state, returns * ~made.done, memory), record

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
        variance = self._mean(jnp.square(centred).mean())
        normalised = centred / jnp.sqrt(variance + 1e-12)
        sample = Sample(actions, log_probs, normalised, gains + values)
        spread = self._mean(jnp.square(sample.target - self._mean(sample.target.mean())).mean())
        scores = {"explained_variance": 1 - variance / (spread + 1e-12)}
        if self.score_levels:
            scores |= level_scores(len(self.params.levels), tallies, gains, self._total)
            del tallies["level"]
        return episodes, _Batch(seen, sample, ended, memories), tallies, scores

    def _learn(
        self, key: jax.Array, state: TrainState, batch: _Batch
    ) -> tuple[TrainState, Metrics]:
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
        annealed = jnp.where(state.update < settings.updates, remaining, _SCALE_PAST_THE_END)
        scale = annealed if settings.anneal else 1

        def objective(weights: Any, part: _Batch) -> tuple:
            logits, values = self._replay(state.weights | weights, part)
            weighting = settings.value_weight, settings.entropy_weight * scale
            total, parts = loss(logits, values, part.sample, settings.clip, *weighting)
            extra = self.extra_loss(logits, part.seen, remaining) if self.extra_loss else 0
            return total + extra, parts

        def descend(carry: tuple, chosen: jax.Array) -> tuple[tuple, Metrics]:
            weights, optimizer = carry
            minibatch = jax.tree.map(lambda leaf: leaf[chosen], batch)
            differentiate = jax.value_and_grad(objective, has_aux=True)
            (value, parts), gradients = differentiate(weights, minibatch)
            value, gradients = self._mean((value, gradients))
            steps, optimizer = self._optimizer().update(
                gradients,
                optimizer,
                weights,
                # For optimizers that search along a line, such as L-BFGS.
                value=value,
                grad=gradients,
                value_fn=lambda weights: self._mean(objective(weights, minibatch)[0]),
            )
            weights = optax.apply_updates(weights, optax.tree.scale(scale, steps))
            return (weights, optimizer), parts

        orders = jax.vmap(lambda key: jax.random.permutation(key, size))(
            jax.random.split(key, settings.epochs)
        )
        (weights, optimizer), parts = lax.scan(
            descend,
            (self.reader.trainable(state.weights), state.optimizer),
            orders.reshape(-1, size // settings.minibatches),
        )
        weights = state.weights | weights
        return state._replace(weights=weights, optimizer=optimizer), means(**parts)

    def _replay(self, weights: Any, part: _Batch) -> tuple:
        """The logits and values of a minibatch, under new weights."""
        if part.memory is None:
            return self.reader.apply(weights, part.seen, None)[:2]

        def step(memory: Any, inputs: tuple) -> tuple:
            *outputs, memory = self.reader.apply(weights, inputs[0], memory)
            return self._forget(inputs[1], memory), tuple(outputs)

        swap = functools.partial(jax.tree.map, lambda leaf: leaf.swapaxes(0, 1))
        return swap(lax.scan(step, part.memory, swap((part.seen, part.ended)))[1])

    def _forget(self, ended: jax.Array, memory: Any) -> Any:
        return jax.vmap(pytree.select, (0, None, 0))(ended, self.reader.memory, memory)

    def _features(self, states: Any) -> Features:
        """[num_envs × agents, ...]."""
        seen = jax.vmap(lambda state: self.reader.read(self.stepper.observe(state)))(states)
        return jax.tree.map(lambda x: lax.collapse(x, 0, 1 + len(self.env.game.action_shape)), seen)

    def _optimizer(self) -> optax.GradientTransformationExtraArgs:
        make = self.optimizer or functools.partial(optax.adam, eps=1e-5)
        chosen = make if self._has_own_rate else make(self.settings.learning_rate)
        return optax.chain(optax.clip_by_global_norm(self.settings.max_grad_norm), chosen)

    def _mean(self, tree: Any) -> Any:
        return lax.pmean(tree, self.axis) if self.axis else tree

    def _total(self, tree: Any) -> Any:
        return lax.psum(tree, self.axis) if self.axis else tree


def _as_sequences(batch: _Batch, pieces: int) -> _Batch:
    """-> [sequences, steps, ...] and their first memories. A rollout is cut into `pieces`."""
    if len(batch.ended) % pieces:
        raise ValueError(f"minibatches={pieces} must divide the {len(batch.ended)} rollout_steps")

    def cut(leaf: jax.Array) -> jax.Array:
        steps, envs, *rest = leaf.shape
        return leaf.swapaxes(0, 1).reshape(envs * pieces, steps // pieces, *rest)

    batch = jax.tree.map(cut, batch)
    return batch._replace(memory=jax.tree.map(lambda leaf: leaf[:, 0], batch.memory))
