"""PPO's settings."""

import dataclasses
from typing import Any

from mars_jax._host import checks
from mars_jax.agents.network import VIEWS, ActorCritic
from mars_jax.core import _pytree
from mars_jax.core.contract import BaseGame
from mars_jax.variants.config import Checked, option


def _sweepable(name: str, value: Any, low: float, high: float) -> Any:
    return value if _pytree.is_traced(value) else checks.number(name, value, low, high)


def _widths(name: str, value: Any) -> tuple[int, ...]:
    widths = value if isinstance(value, list | tuple) else [value]
    return tuple(checks.integer(name, width, 1, 8192) for width in widths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """What `PPO` can be told. The floats may be traced, and so swept under `vmap`.

    With `anneal`, the updates and the entropy bonus fall in a line to zero over `total_steps`.
    A team's step counts as one.
    """

    total_steps: int = option(2_000_000, checks.integer, 1, 10**13)
    num_envs: int = option(256, checks.integer, 1, 2**22)
    rollout_steps: int = option(32, checks.integer, 1, 4096)
    epochs: int = option(2, checks.integer, 1, 100)
    minibatches: int = option(8, checks.integer, 1, 4096)
    learning_rate: float = option(1e-3, _sweepable, 0, 1)
    discount: float = option(0.99, _sweepable, 0, 1)
    gae_lambda: float = option(0.9, _sweepable, 0, 1)
    clip: float = option(0.2, _sweepable, 0, 10)
    value_weight: float = option(0.5, _sweepable, 0, 1000)
    entropy_weight: float = option(0.02, _sweepable, 0, 1000)
    max_grad_norm: float = option(0.5, _sweepable, 0, 1e6)
    reward_scale: float = option(0.01, _sweepable, 0, 1e6)
    hidden: tuple[int, ...] = option((256, 128), _widths)
    mask: bool = option(True, checks.boolean)
    view: str = option("map", checks.choice, VIEWS)
    anneal: bool = option(True, checks.boolean)

    @property
    def network(self) -> ActorCritic:
        return ActorCritic(self.hidden, self.mask, self.view)

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)


_ONE_LIFE = Settings(
    total_steps=3_000_000,
    num_envs=1,
    rollout_steps=512,
    minibatches=4,
    learning_rate=1e-3,
    reward_scale=0.1,
    hidden=(64, 64),
    mask=False,
    view="flat",
    anneal=False,
)


def settings_for(game: BaseGame) -> Settings:
    """The defaults that depend on the kind of game."""
    if not game.ends:
        return _ONE_LIFE
    # A team gives a sample for each of its agents.
    settings = Settings(num_envs=8 * max(1, 32 // max(1, sum(game.action_shape))))
    if "coverage" in game.measures:
        return settings
    return settings.replace(view="flat", mask=False, reward_scale=0.1, total_steps=3_000_000)
