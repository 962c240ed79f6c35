"""One episode driven from the host, a move at a time, with rewards as exact Python floats."""

import copy
import dataclasses
import functools
import random
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import xla_bridge

from mars_jax.core import _pytree, bitmap
from mars_jax.core.level import Level
from mars_jax.core.rules import Game
from mars_jax.core.scoring import REWARDS, pay_at_limit
from mars_jax.core.state import DIRECTIONS, Action, EnvParams, EnvState, Outcome
from mars_jax.variants.hosted import HostedConfig

_SIDEWAYS = (Action.LEFT, Action.RIGHT), (Action.UP, Action.DOWN)


class Move(NamedTuple):
    """`action` is the move made, after any slip. `bumped` is a crash that ended nothing."""

    action: Action
    new_cells: int
    reward: float
    bumped: bool


class Rover:
    """It holds NumPy arrays alone, so it can be copied and pickled. Moves run on the CPU."""

    def __init__(self, config: HostedConfig, level: Level, seed: int = 0) -> None:
        self.config, self.game = config, compiled_part(config)
        self.params = dataclasses.replace(config, levels=None, level_weights=None).params()
        self.state: EnvState = jax.device_get(self.game.reset_level(jax.device_get(level)))
        counted = self.state.counted_bits
        self.cells = self.game.cells if counted is None else _count(counted)
        self.covered = _count(
            self.state.explored_bits & (~np.uint32(0) if counted is None else counted)
        )
        self._pending = [0.0] * config.reward_delay
        self._chance = random.Random(seed) if config.slip else None
        self._advance(len(Action))  # An invalid action changes nothing, but compiles the move.

    @property
    def outcome(self) -> Outcome:
        return Outcome(int(self.state.outcome))

    @property
    def coverage(self) -> float:
        return self.covered / self.cells

    def copy(self) -> "Rover":
        other = copy.copy(self)
        vars(other).update(_pending=list(self._pending), _chance=copy.copy(self._chance))
        return other

    def move(self, action: Action) -> Move:
        if self._chance and self._chance.random() < (self.config.slip or 0):
            action = self._chance.choice(_SIDEWAYS[action // 2])
        before = self.state.position.tolist()
        new_cells = self._advance(action)
        self.covered += new_cells
        reward = REWARDS[self.config.reward](self.outcome, new_cells, self.coverage, self.params)
        bump = self.game.bump and self.config.game().bump
        if bumped := bool(bump and self.state.position.tolist() == before):
            x, y = before + DIRECTIONS[action]
            inside = 0 <= y < self.game.shape[0] and 0 <= x < self.game.shape[1]
            crash = Outcome.COLLISION if inside else Outcome.OUT_OF_BOUNDS
            reward = bump(crash, reward, self.params) if bump else reward
        return Move(action, new_cells, self._paid(float(reward)), bumped)

    def stop(self) -> float:
        """End as the step limit would, but with no move -> what is paid for that."""
        self.state = self.state.replace(outcome=np.int32(Outcome.MAX_STEPS))
        return self._paid(pay_at_limit(REWARDS[self.config.reward], self.coverage, self.params))

    def _paid(self, reward: float) -> float:
        self._pending.append(reward)
        if self.outcome == Outcome.RUNNING:
            return self._pending.pop(0)
        total, self._pending = sum(self._pending[1:], self._pending[0]), []
        return total

    def _advance(self, action: int) -> int:
        """Make the move, and count the new cells."""
        state, params = self.state, self.params
        goal = np.float32(params.coverage_goal).view(np.int32)
        numbers = [
            *state.position,
            state.time,
            state.outcome,
            action,
            params.max_steps_in_episode,
            goal,
        ]
        maps = [state.explored_bits, state.obstacle_bits]
        maps += [] if state.counted_bits is None else [state.counted_bits]
        # Each array that crosses to or from JAX costs more than the move itself, so one does.
        sent = np.concatenate(
            [np.array(numbers, np.int32), *(m.ravel().view(np.int32) for m in maps)]
        )
        answer = np.asarray(_compiled_move(self.game)(sent))
        changes = {"tally": None, "position": answer[:2], "time": answer[2], "outcome": answer[3]}
        changes["explored_bits"] = answer[5:].view(np.uint32).reshape(state.explored_bits.shape)
        self.state = _pytree.changed(state, **changes)
        return int(answer[4])


def compiled_part(config: HostedConfig) -> Game:
    """A game with only what decides the cells seen, so that nothing else can recompile it."""
    for name in "num_rovers", "field_of_view", "ray_dropout":
        if getattr(config, name) is not None:
            raise ValueError(
                f"the text tool drives one rover that sees all round, so it takes no {name}; "
                "use mars_jax.make or mars_jax.evaluate"
            )
    names = "grid_size", "lidar_range", "lidar_channels", "coverage_of", "crash"
    return HostedConfig(**{name: getattr(config, name) for name in names}).game()


@functools.cache
def cpu() -> Any:
    """A CPU client of our own. JAX's would open every accelerator too, or may be turned off."""
    return xla_bridge.make_cpu_client().local_devices()[0]


def _count(bits: Any) -> int:
    return int(np.bitwise_count(bits).sum())


@functools.lru_cache(maxsize=256)
def _compiled_move(game: Game) -> Callable:
    def move(sent: jax.Array) -> jax.Array:
        time, outcome, action, limit, goal = sent[2:7]
        words = bitmap.words(game.shape[1])
        explored, obstacles, *counted = sent[7:].view(jnp.uint32).reshape(-1, game.shape[0], words)
        state = EnvState(
            obstacles,
            explored,
            sent[:2],
            time,
            outcome,
            game.shape[1],
            counted_bits=counted[0] if counted else None,
        )
        params = EnvParams(cast(Any, limit), coverage_goal=cast(Any, goal.view(jnp.float32)))
        _, state, _, info, *_ = game.step(jax.random.key(0), state, action, params, restart=False)
        numbers = jnp.stack([*state.position, state.time, state.outcome, info["new_cells"]])
        return jnp.concatenate([numbers, state.explored_bits.ravel().view(jnp.int32)])

    on_cpu = jax.NamedSharding(jax.sharding.Mesh([cpu()], "cpu"), jax.P())
    return jax.jit(move, in_shardings=on_cpu, out_shardings=on_cpu)
