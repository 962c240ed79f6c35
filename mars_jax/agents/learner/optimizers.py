"""The optimizers that PPO takes, and what some of them need."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import optax

from mars_jax.host import checks

_OWN_RATE = "the optimizer has its own; to set it here, pass a function such as optax.adamw"
_UNUSABLE = {
    optax.contrib.SAMState: "SAM moves the weights away and back, so a save could catch them away",
    optax.contrib.DifferentiallyPrivateAggregateState: "it needs a gradient for each sample",
}


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """What the user gave, behind the clipping of gradients.

    Attributes:
        given: None for Adam, a function of the learning rate, or anything with `init` and `update`.
    """

    given: Any
    learning_rate: Any
    max_grad_norm: Any

    def init(self, weights: Any) -> Any:
        try:
            state = self._chain.init(weights)
        except (TypeError, ValueError, AttributeError) as error:
            raise self._refusal(error) from error
        for kind, why in _UNUSABLE.items():
            if _find(state, kind):
                raise self._refusal(why)
        return state

    def step(
        self, weights: Any, state: Any, gradients: Any, scale: Any, loss: Any, loss_of: Callable
    ) -> tuple[Any, Any]:
        """Apply gradients, and return the next weights and state.

        Args:
            scale: of the step, for annealing. A schedule-free optimizer takes none.
            loss_of: weights -> the loss, for optimizers that search along a line or need curvature.
        """
        extra = {"value": loss, "grad": gradients, "value_fn": loss_of}
        if _find(state, optax.contrib.SophiaState):
            extra["obj_fn"] = loss_of  # A line search would refuse it.
        try:
            steps, state = self._chain.update(gradients, state, weights, **extra)
        except (TypeError, ValueError, AttributeError) as error:
            raise self._refusal(error) from error
        if not _find(state, optax.contrib.ScheduleFreeState):
            steps = optax.tree.scale(scale, steps)
        return optax.apply_updates(weights, steps), state

    @property
    def _chain(self) -> optax.GradientTransformationExtraArgs:
        chosen = self.given or functools.partial(optax.adam, eps=1e-5)
        if not has_own_rate(chosen):
            chosen = chosen(self.learning_rate)
        if isinstance(chosen, optax.MultiSteps):
            chosen = optax.GradientTransformationExtraArgs(chosen.init, chosen.update)
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), chosen)

    def _refusal(self, why: object) -> ValueError:
        function = self.given.update if has_own_rate(self.given) else self.given
        function = function.func if isinstance(function, functools.partial) else function
        name = getattr(function, "__qualname__", "adam").partition(".")[0]
        return ValueError(f"the optimizer {name} cannot be used: {why}")


def check(given: Any) -> None:
    if not (given is None or callable(given) or has_own_rate(given)):
        raise ValueError(
            "optimizer must be an optax transformation, or a function of the learning rate "
            f"such as optax.adamw, not {checks.brief(given)}"
        )


def has_own_rate(given: Any) -> bool:
    return isinstance(given, optax.GradientTransformation | optax.MultiSteps)


def refuse_rate(given: Any) -> None:
    if has_own_rate(given):
        checks.refuse_unused("learning_rate", _OWN_RATE)


def weights_to_play(weights: Any, state: Any) -> Any:
    """A schedule-free optimizer trains at one point, and keeps an average that plays better."""
    for averaging in _find(state, optax.contrib.ScheduleFreeState):
        trained = {name: weights[name] for name in averaging.z}
        average = optax.contrib.schedule_free_eval_params
        for _ in range(averaging.b1.ndim):  # Several seeds.
            average = jax.vmap(average)
        return weights | average(averaging, trained)
    return weights


def by_name() -> dict[str, Callable]:
    """List the optimizers of optax and its contrib that are functions of the learning rate."""
    return {
        name: make
        for module in (optax.contrib, optax)
        for name, make in inspect.getmembers(module, inspect.isfunction)
        if next(iter(inspect.signature(make).parameters), "") == "learning_rate"
        if not name.startswith(("_", "scale_by"))
    }


def _find(state: Any, kind: type) -> list:
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]
