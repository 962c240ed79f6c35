"""PPO's settings."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from mars_jax.host import checks, pytree
from mars_jax.variants.config import Checked, option

FLOATS = (
    "learning_rate",
    "discount",
    "gae_lambda",
    "clip",
    "value_weight",
    "entropy_weight",
    "max_grad_norm",
    "reward_scale",
)
"""The settings that can be swept under `vmap`."""

Filled: TypeAlias = Any
"""The type of `Settings` in which nothing is None."""


def _setting(check: Callable[..., Any], *limits: Any) -> Any:
    return option(None, checks.optional(check), *limits)


def _sweepable(name: str, value: Any, low: float, high: float) -> Any:
    return value if pytree.is_traced(value) else checks.number(name, value, low, high)


def _name(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} must be a name, not {checks.brief(value)}")
    return value


def _widths(name: str, value: Any) -> tuple[int, ...]:
    widths = value if isinstance(value, list | tuple) else [value]
    return tuple(checks.integer(name, width, 1, 8192) for width in widths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """PPO's settings. None stands for the default of the env that is trained on.

    The floats may be traced, and so swept under `vmap`. With `anneal`, the size of the updates and
    the entropy bonus fall linearly to zero over `total_steps`. A team's step counts as one.

    Attributes:
        true_critic: the critic also reads the game's `true_features`. The policy never does.
        imitation: with a teacher, the share of the run over which imitating it fades out.
        residual: in the waypoint games, how much of `utility`'s advice is added to the default
            network's logits. With any, even an untrained network plays as `utility` does.
        learn_from: "reward", or the entry of the step's `info` to maximise in its place.
    """

    total_steps: int | None = _setting(checks.integer, 1, 10**13)
    num_envs: int | None = _setting(checks.integer, 1, 2**22)
    rollout_steps: int | None = _setting(checks.integer, 1, 4096)
    epochs: int | None = _setting(checks.integer, 1, 100)
    minibatches: int | None = _setting(checks.integer, 1, 4096)
    learning_rate: float | None = _setting(_sweepable, 0, 1)
    discount: float | None = _setting(_sweepable, 0, 1)
    gae_lambda: float | None = _setting(_sweepable, 0, 1)
    clip: float | None = _setting(_sweepable, 0, 10)
    value_weight: float | None = _setting(_sweepable, 0, 1000)
    entropy_weight: float | None = _setting(_sweepable, 0, 1000)
    max_grad_norm: float | None = _setting(_sweepable, 0, 1e6)
    reward_scale: float | None = _setting(_sweepable, 0, 1e6)
    hidden: tuple[int, ...] | None = _setting(_widths)
    mask: bool | None = _setting(checks.boolean)
    view: str | None = _setting(checks.choice, ("map", "flat"))
    anneal: bool | None = _setting(checks.boolean)
    history: bool | None = _setting(checks.boolean)
    true_critic: bool | None = _setting(checks.boolean)
    imitation: float | None = _setting(checks.number, 0, 1)
    residual: float | None = _setting(checks.number, 0, 100)
    learn_from: str | None = _setting(_name)

    @property
    def given(self) -> dict[str, Any]:
        return {name: x for name, x in pytree.fields_of(self).items() if x is not None}

    def filled(self, defaults: Filled = None) -> Filled:
        """Copy the settings, with these defaults or else the general ones in place of None."""
        return (defaults or GENERAL).replace(**self.given)

    @property
    def steps_per_update(self) -> int:
        settings = self.filled()
        return settings.num_envs * settings.rollout_steps

    @property
    def updates(self) -> int:
        return math.ceil(self.filled().total_steps / self.steps_per_update)


GENERAL = Settings(
    total_steps=2_000_000,
    num_envs=256,
    rollout_steps=32,
    epochs=2,
    minibatches=8,
    learning_rate=1e-3,
    discount=0.99,
    gae_lambda=0.9,
    clip=0.2,
    value_weight=0.5,
    entropy_weight=0.02,
    max_grad_norm=0.5,
    reward_scale=0.01,
    hidden=(256, 128),
    mask=True,
    view="map",
    anneal=True,
    history=False,
    true_critic=False,
    imitation=0.1,
    residual=0.0,
    learn_from="reward",
)
"""The settings for all that neither the user nor the game says."""
