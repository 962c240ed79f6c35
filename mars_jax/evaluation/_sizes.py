"""A level must play as it does alone, so no policy may see padding that its company has caused."""

import bisect
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mars_jax.core.policy import PythonPolicy, as_recurrent, told_size
from mars_jax.core.rules import Game

if TYPE_CHECKING:
    from mars_jax.evaluation._selection import Suite

# Between two of these sides, a shipped agent keeps to one network and one set of features.
_SIDES = (14, 16, 26, 31, 60, 64, 128, 256, 512)


def size_class(shape: Any) -> int:
    return bisect.bisect_left(_SIDES, max(shape))


def at_own_sizes(suite: "Suite", policy: Any) -> Iterator["Suite"]:
    """Its episodes by size or, for a policy that can be told the size, by class of size."""
    game = suite.stage.game
    if suite.resized is None or not isinstance(game, Game) or game.view.aperture:
        yield suite
        return
    sizes, groups = suite.starts.level.size, dict[Any, list[int]]()
    can_be_told = not game.sensor.feels_edges and told_size(policy, game) is not None
    for i, size in enumerate(map(tuple, sizes.tolist())):
        groups.setdefault(size_class(size) if can_be_told else size, []).append(i)
    for members in groups.values():
        part = suite if len(groups) == 1 else suite.select(members)
        part = _trimmed(part, policy) or part
        padded = (sizes[members] != part.stage.game.shape).any()
        yield dataclasses.replace(part, tells_size=can_be_told and bool(padded))


def _trimmed(suite: "Suite", policy: Any) -> "Suite | None":
    """None if there is nothing to trim, or if the policy fits only the padded observation."""
    assert suite.resized is not None
    if tuple(np.max(suite.starts.level.size, 0)) == suite.stage.game.shape:
        return None
    level = suite.starts.level.trimmed()
    try:
        setting = suite.resized(level.shape)
        game = setting["stage"].game
        if not isinstance(policy, PythonPolicy):
            observation = jax.ShapeDtypeStruct(*game.observation_space()[1:])
            player = as_recurrent(policy, game)
            jax.eval_shape(player.step, jax.random.key(0), observation, player.memory)
    except Exception:  # Each library has its own error for weights of another shape.
        return None
    starts = suite.starts._replace(level=level.padded_to(game.shape))
    return dataclasses.replace(suite, starts=starts, **setting)
