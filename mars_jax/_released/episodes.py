"""Released ways to play a batch of episodes, on top of the one loop."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mars_jax.core.contract import BaseGame
from mars_jax.core.level import Level
from mars_jax.core.policy import as_recurrent
from mars_jax.core.state import EnvParams, EnvState
from mars_jax.evaluation import _playing, _rollout, _selection, make_row, suites
from mars_jax.evaluation._stages import OnGame, Step
from mars_jax.evaluation.results import Row
from mars_jax.variants.config import Config


class Episode(NamedTuple):
    """An episode under way or, from `play`, a batch of finished ones.

    Attributes:
        turns: int32[], actions taken; unlike `state.time`, it always counts a crash.
        total: float32[2], the return and the rounding error to take off it.
        refused: bool[], the policy gave an invalid action, which stopped the episode.
        action: float32[], the last action.
        moves: uint8[recorded], the first actions.
    """

    state: EnvState
    memory: Any
    turns: jax.Array
    total: jax.Array
    refused: jax.Array
    action: jax.Array
    moves: jax.Array


class Trace(NamedTuple):
    """Per episode and move: float32 `rewards` and `coverage`, and bool `played`, [N, T] each."""

    rewards: Any
    coverage: Any
    played: Any


@dataclasses.dataclass(frozen=True)
class _FromStates(OnGame):
    def begin(self, start: Any, params: EnvParams) -> Any:
        return start


class Suite(suites.Suite):
    """A suite that starts from the batch of states that `first_states()` gives."""

    def __init__(
        self, tier: str, names: Sequence[str], config: Config, first_states: Callable[[], EnvState]
    ) -> None:
        states = jax.device_get(first_states())
        super().__init__(tier, names, config, states, _FromStates(config.game()), config.params())


def scenario_suite(scenario: Any, episodes: int = 1) -> suites.Suite:
    levels = {scenario.name: Level(scenario.obstacles, scenario.start)}
    (suite,) = _selection.level_suites(levels, episodes, {}, tier=scenario.name)
    return dataclasses.replace(suite, **_selection.setting_of(scenario.config))


def rows_of(suite: suites.Suite, last: EnvState, returns: np.ndarray) -> list[Row]:
    """A suite's last states, on the host, and its float64[N] returns -> rows."""
    coverages = np.asarray(last.explored_cells) / suite.config.game().cells
    columns = (column.tolist() for column in (returns, last.time, coverages, last.outcome))
    return [
        make_row(name, suite.tier, *values)
        for name, *values in zip(suite.names, *columns, strict=True)
    ]


def play(
    game: BaseGame,
    params: EnvParams,
    policy: Any,
    states: EnvState,
    keys: jax.Array,
    recorded: int = 0,
) -> Episode:
    limits = np.full(len(keys), params.max_steps_in_episode, np.int32)
    specs = _rollout.EpisodeSpec(
        states, jax.random.key_data(keys), limits, limits * 0 + game.horizon(params)
    )
    chunks = _rollout.rollout(
        _FromStates(game),
        params,
        as_recurrent(policy, game),
        jax.device_get(specs),
        jax.random.key_impl(keys),
        _playing.moves_and_coverage,
        keep_state=True,
    )
    return _stacked(
        {
            i: Episode(state, None, s.length, s.total, s.invalid, s.action, _to(recorded, moves[0]))
            for i, s, moves, state in _playing.whole(chunks)
        }
    )


def follow(suite: suites.Suite, move_lists: Sequence[str]) -> tuple[EnvState, Trace]:
    length = max(1, min(max(map(len, move_lists)), suite.stage.game.horizon(suite.params)))
    chunks = _playing.follow(suite, move_lists, record=_pay, keep_state=True)
    return _stacked(
        {
            i: (
                state,
                Trace(
                    _to(length, paid), _to(length, seen, s.coverage), np.arange(length) < s.length
                ),
            )
            for i, s, (paid, seen), state in _playing.whole(chunks)
        }
    )


def _pay(state: EnvState, step: Step) -> tuple[jax.Array, jax.Array]:
    return step.reward, step.info["coverage"]


def _to(length: int, values: np.ndarray, filler: Any = 0) -> Any:
    return np.pad(values, (0, length), constant_values=filler)[:length]


def _stacked(by_episode: dict[int, Any]) -> Any:
    return jax.tree.map(lambda *each: np.stack(each), *(by_episode[i] for i in sorted(by_episode)))
