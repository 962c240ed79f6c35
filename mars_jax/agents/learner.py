"""PPO as pure functions: rollout, advantages and updates compile to one program."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from mars_jax._host import checks
from mars_jax.agents.network import VIEWS, ActorCritic, Features, NetworkPolicy
from mars_jax.core.rules import Game
from mars_jax.core.state import EnvParams, EnvState, _succeeded
from mars_jax.variants.config import Checked, option


def _widths(name: str, value: Any) -> tuple[int, ...]:
    widths = value if isinstance(value, list | tuple) else [value]
    return tuple(checks.integer(name, width, 1, 8192) for width in widths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """The learning rate and the entropy bonus fall in a line to zero over `total_steps`."""

    total_steps: int = option(2_000_000, checks.integer, 1, 10**13)
    num_envs: int = option(256, checks.integer, 1, 2**22)
    rollout_steps: int = option(32, checks.integer, 1, 4096)
    epochs: int = option(2, checks.integer, 1, 100)
    minibatches: int = option(8, checks.integer, 1, 4096)
    learning_rate: float = option(1e-3, checks.number, 0, 1)
    discount: float = option(0.99, checks.number, 0, 1)
    gae_lambda: float = option(0.9, checks.number, 0, 1)
    clip: float = option(0.2, checks.number, 0, 10)
    value_weight: float = option(0.5, checks.number, 0, 1000)
    entropy_weight: float = option(0.02, checks.number, 0, 1000)
    max_grad_norm: float = option(0.5, checks.number, 0, 1e6)
    reward_scale: float = option(0.01, checks.number, 0, 1e6)
    hidden: tuple[int, ...] = option((256, 128), _widths)
    mask: bool = option(True, checks.boolean)
    view: str = option("map", checks.choice, VIEWS)

    @property
    def network(self) -> ActorCritic:
        return ActorCritic(self.hidden, self.mask, self.view)

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)


class Sample(NamedTuple):
    """Steps of a rollout, along any leading axes, as the loss reads them."""

    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


def advantages(
    rewards: jax.Array,
    values: jax.Array,
    next_values: jax.Array,
    ended: jax.Array,
    discount: float,
    gae_lambda: float,
) -> jax.Array:
    """Generalised advantage estimates. All arrays are [T, ...].

    Args:
        next_values: the value of the state that each step led to: zero if it terminated, and
            that of the episode's last state, not the next one's first, if it was truncated.
        ended: where an episode ended either way, so that no credit crosses.
    """

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, ended = step
        advantage = error + discount * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    errors = rewards + discount * next_values - values
    return lax.scan(back, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]


def loss(
    logits: jax.Array,
    values: jax.Array,
    sample: Sample,
    clip: float,
    value_weight: float,
    entropy_weight: Any,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The clipped objective for float[n, 4] logits and float[n] values, and its parts."""
    log_probs = jax.nn.log_softmax(logits)
    ratio = jnp.exp(_pick(log_probs, sample.action) - sample.log_prob)
    clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
    parts = {
        "policy_loss": -jnp.minimum(ratio * sample.advantage, clipped * sample.advantage).mean(),
        "value_loss": 0.5 * jnp.square(values - sample.target).mean(),
        "entropy": -(jnp.exp(log_probs) * log_probs).sum(-1).mean(),
    }
    total = (
        parts["policy_loss"]
        + value_weight * parts["value_loss"]
        - entropy_weight * parts["entropy"]
    )
    return total, parts


def _pick(log_probs: jax.Array, action: jax.Array) -> jax.Array:
    return jnp.take_along_axis(log_probs, action[..., None], axis=-1)[..., 0]


class Episodes(NamedTuple):
    """The episodes under way: their states, and float32[num_envs] returns so far."""

    states: EnvState
    returns: jax.Array


class TrainState(NamedTuple):
    """All that a run needs to go on. `key` is uint32[2] key data, so that it can be stored."""

    weights: Any
    optimizer: Any
    key: jax.Array
    update: jax.Array
    episodes: Episodes


@dataclasses.dataclass(frozen=True)
class PPO:
    """A trainer for one game, on key-drawn terrain.

    Under `shard_map`, `axis` names the mesh axis along which `TrainState.episodes` is split.
    """

    game: Game
    params: EnvParams
    settings: Settings = dataclasses.field(default_factory=Settings)
    axis: str | None = None

    def policy(self, state: TrainState) -> NetworkPolicy:
        return NetworkPolicy(state.weights, self.settings.network)

    def train(self, key: jax.Array) -> tuple[TrainState, dict[str, jax.Array]]:
        """A whole run -> its last state, and metrics per update. `vmap` it over keys for seeds."""
        return self.run(self.init(key), self.settings.updates)

    def init(self, key: jax.Array) -> TrainState:
        key, weights_key, reset_key = jax.random.split(key, 3)
        states = jax.vmap(self.game.reset, (0, None))(
            jax.random.split(reset_key, self.settings.num_envs), self.params
        )
        weights = self.settings.network.init(weights_key, self._features(states))
        episodes = Episodes(states, jnp.zeros(self.settings.num_envs, jnp.float32))
        return TrainState(
            weights,
            self._optimizer().init(weights),
            jax.random.key_data(key),
            jnp.int32(0),
            episodes,
        )

    def run(self, state: TrainState, updates: int) -> tuple[TrainState, dict[str, jax.Array]]:
        return lax.scan(lambda state, _: self._update(state), state, length=updates)

    def _update(self, state: TrainState) -> tuple[TrainState, dict[str, jax.Array]]:
        key = jax.random.fold_in(state.key, state.update)
        if self.axis:
            key = jax.random.fold_in(key, lax.axis_index(self.axis))
        rollout_key, shuffle_key = jax.random.split(key)
        episodes, batch, tallies = self._collect(rollout_key, state.weights, state.episodes)
        state, losses = self._learn(shuffle_key, state, batch)
        metrics = self._mean(jax.tree.map(jnp.mean, tallies) | losses)
        return state._replace(update=state.update + 1, episodes=episodes), metrics

    def _collect(
        self, key: jax.Array, weights: Any, episodes: Episodes
    ) -> tuple[Episodes, tuple[Features, Sample], dict[str, jax.Array]]:
        game, settings = self.game, self.settings

        def value_of(states: EnvState) -> jax.Array:
            return self.settings.network.evaluate(weights, self._features(states))[1]

        def step(episodes: Episodes, key: jax.Array) -> tuple[Episodes, tuple]:
            action_key, reset_key = jax.random.split(key)
            seen = self._features(episodes.states)
            logits, value = self.settings.network.evaluate(weights, seen)
            action = jax.random.categorical(action_key, logits)
            _, states, reward, _, last, _ = jax.vmap(game.step, (0, 0, 0, None))(
                jax.random.split(reset_key, len(action)), episodes.states, action, self.params
            )
            # Truncations are rare, so the extra pass that they need is mostly skipped.
            final_value = (
                lax.cond(last.truncated.any(), value_of, lambda _: 0 * value, last) * last.truncated
            )
            returns = episodes.returns + reward
            tallies = {
                "reward": reward,
                "ended": last.done,
                "success": _succeeded(last.outcome),
                "moves": last.done * last.time,
                "return": last.done * returns,
            }
            log_prob = _pick(jax.nn.log_softmax(logits), action)
            record = seen, action, log_prob, value, final_value, tallies
            return Episodes(states, returns * ~last.done), record

        episodes, steps = lax.scan(step, episodes, jax.random.split(key, settings.rollout_steps))
        seen, actions, log_probs, values, final_values, tallies = steps
        following = jnp.concatenate([values[1:], value_of(episodes.states)[None]])
        next_values = jnp.where(tallies["ended"], final_values, following)
        rewards = tallies["reward"] * settings.reward_scale
        gains = advantages(
            rewards, values, next_values, tallies["ended"], settings.discount, settings.gae_lambda
        )
        centred = gains - self._mean(gains.mean())
        normalised = centred / jnp.sqrt(self._mean(jnp.square(centred).mean()) + 1e-12)
        batch = seen, Sample(actions, log_probs, normalised, gains + values)
        flat_batch = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
        return episodes, flat_batch, tallies

    def _learn(
        self, key: jax.Array, state: TrainState, batch: tuple[Features, Sample]
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        settings, size = self.settings, len(batch[1].action)
        if size % settings.minibatches:
            raise ValueError(
                f"minibatches={settings.minibatches} must divide a device's {size} steps per update"
            )
        remaining = optax.linear_schedule(1, 0, settings.updates)(state.update)

        def objective(weights: Any, seen: Features, sample: Sample) -> tuple:
            logits, values = self.settings.network.evaluate(weights, seen)
            return loss(
                logits,
                values,
                sample,
                settings.clip,
                settings.value_weight,
                settings.entropy_weight * remaining,
            )

        def descend(carry: tuple, chosen: jax.Array) -> tuple[tuple, dict[str, jax.Array]]:
            weights, optimizer = carry
            minibatch = jax.tree.map(lambda leaf: leaf[chosen], batch)
            gradients, parts = jax.grad(objective, has_aux=True)(weights, *minibatch)
            steps, optimizer = self._optimizer().update(self._mean(gradients), optimizer)
            weights = optax.apply_updates(weights, optax.tree.scale(remaining, steps))
            return (weights, optimizer), parts

        orders = jax.vmap(lambda key: jax.random.permutation(key, size))(
            jax.random.split(key, settings.epochs)
        )
        (weights, optimizer), parts = lax.scan(
            descend,
            (state.weights, state.optimizer),
            orders.reshape(-1, size // settings.minibatches),
        )
        return state._replace(weights=weights, optimizer=optimizer), jax.tree.map(jnp.mean, parts)

    def _features(self, states: EnvState) -> Features:
        return jax.vmap(lambda state: VIEWS[self.settings.view](self.game.observe(state)))(states)

    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip_by_global_norm(self.settings.max_grad_norm),
            optax.adam(self.settings.learning_rate, eps=1e-5),
        )

    def _mean(self, tree: Any) -> Any:
        return lax.pmean(tree, self.axis) if self.axis else tree
