"""The numbers that can change without compiling anew."""

import dataclasses
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from mars_jax.core import level_sets
from mars_jax.core.level import Level
from mars_jax.host import checks, pytree
from mars_jax.kernels.bitmap import Array

_SHARES = ("slip", "obstacle_share", "ray_dropout")
_MAY_BE_INFINITE = ("max_steps_in_episode", "coverage_goal")


@pytree.register
@dataclasses.dataclass(frozen=True)
class EnvParams:
    """What can change, or be swept under `vmap`, without recompiling.

    None turns a feature off, and then it is not in the compiled code.

    Attributes:
        slip: the chance that a move goes to one side instead.
        obstacle_share: how many of the terrain's rectangles are placed, from 0 to 1.
        levels: a set that resets draw from, in place of the terrain.
        level_weights: float[levels], in proportion to which they are drawn.
        ray_dropout: the chance that a ray is lost, in each scan but the first.
    """

    max_steps_in_episode: int = 400
    movement_cost: float = 0.2
    bonus_reward: float = 400.0
    collision_reward: float = -400.0
    out_of_bounds_reward: float = -400.0
    coverage_goal: float = 0.95
    slip: float | None = None
    obstacle_share: float | None = None
    levels: Level | None = None
    level_weights: Array | None = None
    ray_dropout: float | None = None
    _: dataclasses.KW_ONLY
    is_checked: dataclasses.InitVar[bool] = False

    restarts: ClassVar[bool] = True

    def __post_init__(self, is_checked: bool) -> None:
        if is_checked:  # Checking a large set of levels again for each copy would be slow.
            return
        for name, value in _checked(self, pytree.fields_of(self)).items():
            object.__setattr__(self, name, value)

    def replace(self, **updates: Any) -> Self:
        """A copy with some fields changed. Concrete values are checked."""
        if unknown := updates.keys() - {field.name for field in dataclasses.fields(self)}:
            raise TypeError(f"EnvParams has no field {min(unknown)!r}")
        return dataclasses.replace(self, **_checked(self, updates), is_checked=True)

    def astype(self, dtype: str) -> Self:
        """Give the rewards and the goal this type, whatever `jax_enable_x64` is."""
        names = [field.name for field in dataclasses.fields(EnvParams) if field.type is float]
        values: dict[str, Any] = {name: jnp.asarray(getattr(self, name), dtype) for name in names}
        return dataclasses.replace(self, **values, is_checked=True)

    def without_restart(self) -> "EnvParams":
        """A copy under which `env.step` leaves an episode as it ended.

        Every wrapper passes params on, so this shows an episode's last state through any of them.
        """
        if type(self) is not EnvParams:  # A subclass has fields that the copy would lose.
            return self
        return _WithoutRestart(**pytree.fields_of(self, EnvParams), is_checked=True)


@pytree.register
@dataclasses.dataclass(frozen=True)
class _WithoutRestart(EnvParams):
    restarts: ClassVar[bool] = False


def check_params(params: object) -> EnvParams:
    if not isinstance(params, EnvParams):
        raise ValueError(
            f"params must be an EnvParams, not {checks.brief(params)}; "
            "pass a split or a start by its keyword"
        )
    return params


def _checked(params: EnvParams, given: dict[str, Any]) -> dict[str, Any]:
    values = {name: _checked_value(name, value) for name, value in given.items()}
    levels = values.get("levels", params.levels)
    weights = values.get("level_weights", 0)
    if levels is not None and np.ndim(levels.bits) == 3 and np.ndim(weights) == 1:
        level_sets.check_shapes(levels, weights)
    return values


def _checked_value(name: str, value: Any) -> Any:
    if name == "levels" and value is not None:
        return level_sets.checked_set(value)
    if name == "level_weights":
        return level_sets.checked_weights(value)
    if isinstance(value, int | float) or pytree.is_concrete(value):
        numbers = np.asarray(value, np.float64)
        numbers = numbers[np.isnan(numbers)] if name in _MAY_BE_INFINITE else numbers
        for extreme in (numbers.min(), numbers.max()) if numbers.size else ():
            checks.number(name, extreme, *((0, 1) if name in _SHARES else ()))
    return value
