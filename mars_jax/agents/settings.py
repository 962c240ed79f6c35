"""PPO's settings."""

import dataclasses
import math
from typing import Any

import jax

from mars_jax.agents.networks.actor_critic import VIEWS, ActorCritic
from mars_jax.core.contract import BaseGame
from mars_jax.host import checks, pytree
from mars_jax.variants.config import option
from mars_jax.variants.forager.game import Foraging
from mars_jax.variants.forager.schedules import Constant


def _sweepable(name: str, value: Any, low: float, high: float) -> Any:
    return value if pytree.is_traced(value) else checks.number(name, value, low, high)


def _widths(name: str, value: Any) -> tuple[int, ...]:
    widths = value if isinstance(value, list | tuple) else [value]
    return tuple(checks.integer(name, width, 1, 8192) for width in widths)


@dataclasses.dataclass(frozen=True, init=False)
class Settings:
    """PPO's settings. One that is not given is the default of the env that is trained on.

    The floats may be traced, and so swept under `vmap`. With `anneal`, the size of the updates and
    the entropy bonus fall linearly to zero over `total_steps`. A team's step counts as one.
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
    history: bool = option(False, checks.boolean)

    def __init__(self, **given: Any) -> None:
        """Only what is given is stored, and the class supplies the rest."""
        fields = {field.name: field.metadata for field in dataclasses.fields(self)}
        for name, value in given.items():
            rule = fields[checks.choice("keyword", name, fields)]
            object.__setattr__(self, name, rule["check"](name, value, *rule["limits"]))

    def replace(self, **changes: Any) -> "Settings":
        return Settings(**self.given | changes)

    @property
    def given(self) -> dict[str, Any]:
        return dict(vars(self))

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
    rollout_steps=2048,
    epochs=3,
    minibatches=16,
    gae_lambda=0.95,
    reward_scale=0.1,
    hidden=(64, 64),
    mask=False,
    view="flat",
    anneal=False,
)


# One pass in small minibatches halves the cost of a step, and a longer horizon suits long episodes.
# On smaller maps and for teams they give slightly more moves.
_LARGE_MAP = Settings(
    total_steps=20_000_000,
    num_envs=128,
    rollout_steps=64,
    epochs=1,
    minibatches=32,
    learning_rate=1.3e-3,
    discount=0.995,
    gae_lambda=0.95,
    entropy_weight=0.01,
    hidden=(128, 128),
)


def default_settings(game: BaseGame, own_network: bool = False) -> Settings:
    """Larger maps get more steps, and accelerators get more steps in larger batches.

    Args:
        own_network: the network or its features are the user's.
    """
    if not game.ends:
        # A user's network expects the env's own observation.
        settings = _ONE_LIFE.replace(history=not own_network)
        kinds = game.zones.kinds if isinstance(game, Foraging) else ()
        if all(isinstance(kind.reward, Constant) for kind in kinds):
            return settings
        return settings.replace(entropy_weight=0.1)  # It must keep trying food that was bad.
    settings, steps = Settings(view="flat", mask=False, reward_scale=0.1), 3_000_000
    on_cpu = jax.default_backend() == "cpu"
    if "coverage" in game.measures:
        if game.cells > 900 and on_cpu and not game.action_shape and not own_network:
            return _LARGE_MAP
        settings = Settings()
        steps = 3_000_000 if game.cells <= 200 else 8_000_000 if game.cells <= 900 else 20_000_000
    agents = math.prod(game.action_shape)  # A team's step gives a sample for each of them.
    scale = 1 if on_cpu else 8
    envs = scale * 8 * max(1, 32 // agents)
    return settings.replace(total_steps=scale * (steps // agents), num_envs=envs)
