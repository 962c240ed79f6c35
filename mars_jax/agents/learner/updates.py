"""The second half of a PPO update: some epochs of gradient steps on a rollout."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from mars_jax.agents.learner.model import Model
from mars_jax.agents.learner.objective import Metrics, least_loss, loss, means, pick
from mars_jax.agents.learner.optimizers import Optimizer
from mars_jax.agents.learner.rollouts import Batch
from mars_jax.agents.settings import Filled
from mars_jax.host import devices

ExtraLoss = Callable[[jax.Array, Any, jax.Array], jax.Array]

_SCALE_PAST_THE_END = 0.1


class Learned(NamedTuple):
    weights: Any
    optimizer: Any


@dataclasses.dataclass(frozen=True)
class Learner:
    model: Model
    settings: Filled
    optimizer: Optimizer
    extra_loss: ExtraLoss | None
    axis: str | None

    def learn(
        self, key: jax.Array, before: Learned, batch: Batch, update: jax.Array
    ) -> tuple[Learned, Metrics]:
        """Update the weights from one rollout.

        `update` counts those that came before, for the annealing.
        """
        settings = self.settings
        samples = self._as_samples(batch)
        remaining = self._remaining(update)
        scale: Any = 1
        if settings.anneal:
            scale = jnp.where(update < settings.updates, remaining, _SCALE_PAST_THE_END)

        def objective(trained: Any, part: Batch) -> tuple[jax.Array, Metrics]:
            logits, values = self._replay(before.weights | trained, part)
            entropy_weight = settings.entropy_weight * scale
            total, parts = loss(
                logits, values, part.sample, settings.clip, settings.value_weight, entropy_weight
            )
            # Optimizers with Polyak's step size stand still, or climb, on a loss below zero.
            advantage = part.sample.advantage
            total -= least_loss(advantage, logits.shape[-1], settings.clip, entropy_weight)
            if part.taught is not None:
                total += self.imitation_weight(update) * _surprise(logits, part)
            if self.extra_loss:
                total += self.extra_loss(logits, part.inputs.seen, remaining)
            return total, parts

        def descend(now: Learned, chosen: jax.Array) -> tuple[Learned, Metrics]:
            minibatch = jax.tree.map(lambda leaf: leaf[chosen], samples)
            differentiate = jax.value_and_grad(objective, has_aux=True)
            (value, parts), gradients = differentiate(now.weights, minibatch)
            value, gradients = devices.mean_along(self.axis, (value, gradients))

            def loss_of(trained: Any) -> jax.Array:
                return devices.mean_along(self.axis, objective(trained, minibatch)[0])

            after = self.optimizer.step(
                now.weights, now.optimizer, gradients, scale, value, loss_of
            )
            return Learned(*after), parts

        first = before._replace(weights=self.model.trainable(before.weights))
        last, parts = lax.scan(descend, first, self._minibatches(key, len(samples.ended)))
        metrics = devices.mean_along(self.axis, means(**parts))
        return last._replace(weights=before.weights | last.weights), metrics

    def imitation_weight(self, update: jax.Array) -> jax.Array:
        done = 1 - self._remaining(update)
        return jnp.clip(1 - done / max(self.settings.imitation, 1e-9), 0, 1)

    def _remaining(self, update: jax.Array) -> Any:
        """The share of the run that is left."""
        return optax.linear_schedule(1, 0, self.settings.updates)(update)

    def _as_samples(self, batch: Batch) -> Batch:
        """Give a rollout one leading axis: of steps or, for a recurrent network, of sequences."""
        minibatches = self.settings.minibatches
        if batch.memory is None:
            samples = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
            unit = "steps per update"
        else:
            samples = _as_sequences(batch, minibatches if self.settings.num_envs == 1 else 1)
            unit = "envs, for a recurrent network"
        count = len(samples.ended)
        if count % minibatches:
            raise ValueError(f"minibatches={minibatches} must divide a device's {count} {unit}")
        return samples

    def _minibatches(self, key: jax.Array, count: int) -> jax.Array:
        """The samples of each gradient step, as int32[epochs × minibatches, n]."""
        keys = jax.random.split(key, self.settings.epochs)
        orders = jax.vmap(lambda key: jax.random.permutation(key, count))(keys)
        return orders.reshape(-1, count // self.settings.minibatches)

    def _replay(self, weights: Any, part: Batch) -> tuple[jax.Array, jax.Array]:
        """The logits and values of a minibatch, under new weights."""
        if part.memory is None:
            logits, values, _ = self.model.apply(weights, part.inputs, None)
            return logits, values

        def step(memory: Any, of_step: tuple) -> tuple[Any, tuple]:
            inputs, ended = of_step
            logits, values, memory = self.model.apply(weights, inputs, memory)
            return self.model.reader.forget(ended, memory), (logits, values)

        swap = functools.partial(jax.tree.map, lambda leaf: leaf.swapaxes(0, 1))
        _, outputs = lax.scan(step, part.memory, swap((part.inputs, part.ended)))
        return swap(outputs)


def _surprise(logits: jax.Array, part: Batch) -> jax.Array:
    """The cross-entropy with the teacher's moves, but for any that the mask forbids."""
    surprise = -pick(jax.nn.log_softmax(logits), part.taught)
    return jnp.where(pick(part.inputs.seen.safe, part.taught), surprise, 0).mean()


def _as_sequences(batch: Batch, pieces: int) -> Batch:
    """Cut a rollout into `pieces`, and return [sequences, steps, ...] with their first memories."""
    if len(batch.ended) % pieces:
        raise ValueError(f"minibatches={pieces} must divide the {len(batch.ended)} rollout_steps")

    def cut(leaf: jax.Array) -> jax.Array:
        steps, envs, *rest = leaf.shape
        return leaf.swapaxes(0, 1).reshape(envs * pieces, steps // pieces, *rest)

    batch = jax.tree.map(cut, batch)
    return batch._replace(memory=jax.tree.map(lambda leaf: leaf[:, 0], batch.memory))
