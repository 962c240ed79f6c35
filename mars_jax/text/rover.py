"""The host drives one episode a move at a time, with rewards as exact Python floats."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import xla_bridge

from mars_jax.core.level import Level
from mars_jax.core.rules import Game
from mars_jax.core.scoring import pay_at_limit
from mars_jax.core.state import Action, EnvState, Outcome
from mars_jax.variants.hosted import HostedConfig


class Move(NamedTuple):
    """The result of one move.

    `action` is the move made, after any slip. `bumped` is a crash that ended nothing.
    """

    action: Action
    new_cells: int
    reward: float
    bumped: bool


class Rover:
    """A rover holds its episode in NumPy arrays alone, so it can be copied and pickled.

    Moves run on the CPU.

    Attributes:
        collisions: the moves that were blocked; None if a crash ends the episode.
        driven: the cells driven along x and along y.
    """

    collisions: int | None = None
    driven: tuple[int, ...] = (0, 0)

    def __init__(self, config: HostedConfig, level: Level, seed: int = 0) -> None:
        self.config = config
        self.game = compiled_part(config)
        self.seed = seed
        if config.crash == "block":
            self.collisions = 0
        self.params = dataclasses.replace(config, levels=None, level_weights=None).params()
        with jax.enable_x64(True):
            self.state: EnvState = jax.device_get(self.game.reset_level(jax.device_get(level)))
        self.covered, self.cells = self.state.progress_on_host()
        self._step(len(Action))  # An invalid action changes nothing, but compiles the move.

    @property
    def outcome(self) -> Outcome:
        return Outcome(int(self.state.outcome))

    @property
    def coverage(self) -> float:
        return self.covered / self.cells

    @property
    def mapped(self) -> int:
        """The free cells that were seen."""
        return int(np.bitwise_count(self.state.explored_bits & ~self.state.obstacle_bits).sum())

    @property
    def floor(self) -> int:
        """The number of free cells."""
        return self.game.cells - int(np.bitwise_count(self.state.obstacle_bits).sum())

    def move(self, action: Action) -> Move:
        before = self.state.position
        made, new_cells, reward = self._step(action)
        self.covered += int(new_cells)
        moved = self.state.position != before
        self.driven = tuple(np.add(self.driven, moved).tolist())
        bumped = self.config.crash == "block" and not moved.any()
        if self.collisions is not None:
            self.collisions += bumped
        return Move(Action(int(made)), int(new_cells), reward, bumped)

    def stop(self) -> float:
        """End as the step limit would, but with no move, and return what is paid for that."""
        pending = self.state.pending_rewards
        self.state = self.state.replace(outcome=np.int32(Outcome.MAX_STEPS))
        unpaid = 0.0 if pending is None else float(pending.sum())
        return unpaid + pay_at_limit(self.game.reward, self.coverage, self.params)

    def _step(self, action: int) -> list[float]:
        """Take the game's step, and return the move that was made, the new cells and the reward."""
        inputs = self.state, self.params, np.array(divmod(self.seed, 2**32), np.uint32), action
        leaves, structure = jax.tree.flatten(inputs)
        layout = tuple((np.shape(leaf), np.result_type(leaf)) for leaf in leaves)
        # Each array that crosses to or from JAX costs more than the move itself, so only one does.
        with jax.enable_x64(True):
            step = _compiled_step(self.game, structure, layout)
            answer = np.asarray(step(np.concatenate(leaves, None, dtype=np.float64)))
        self.state = jax.tree.unflatten(structure, _unpacked(answer[3:], layout))[0]
        return answer[:3].tolist()


def compiled_part(config: HostedConfig) -> Game:
    """The game without its terrain and its view, so that those cannot recompile it."""
    for name in "num_rovers", "field_of_view", "ray_dropout":
        if getattr(config, name) is not None:
            raise ValueError(
                f"the text tool drives one rover that sees all round, so it takes no {name}; "
                "use mars_jax.make or mars_jax.evaluate"
            )
    names = "grid_size lidar_range lidar_channels coverage_of crash reward reward_delay"
    game = HostedConfig(**{name: getattr(config, name) for name in names.split()}).game()
    return dataclasses.replace(game, reward_dtype="float64")


@functools.cache
def cpu() -> Any:
    """A CPU client of our own. JAX's would open every accelerator too, or may be turned off."""
    return xla_bridge.make_cpu_client().local_devices()[0]


@functools.lru_cache(maxsize=256)
def _compiled_step(game: Game, structure: Any, layout: tuple) -> Callable:
    def step(packed: jax.Array) -> jax.Array:
        state, params, seed, action = structure.unflatten(_unpacked(packed, layout))
        key = jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), state.time)
        made = game.step(key, state, action, params, restart=False)
        news = made.action, made.info["new_cells"], made.reward
        leaves = jax.tree.leaves((news, made.state, params, seed, action))
        return jax.numpy.concatenate([leaf.astype(np.float64).ravel() for leaf in leaves])

    on_cpu = jax.NamedSharding(jax.sharding.Mesh([cpu()], "cpu"), jax.P())
    return jax.jit(step, in_shardings=on_cpu, out_shardings=on_cpu)


def _unpacked(packed: Any, layout: tuple) -> list:
    leaves = []
    start = 0
    for shape, dtype in layout:
        start += (size := math.prod(shape))
        leaves.append(packed[start - size : start].reshape(shape).astype(dtype))
    return leaves
