"""A policy -> its results on the tasks, on fresh terrain, or on a map."""

import dataclasses
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax import checks, registry, rollout, tasks
from mars_jax.config import Config, HostedConfig
from mars_jax.results import Results, Row
from mars_jax.rollout import Policy, Recurrent
from mars_jax.rules import Game, jit_method
from mars_jax.state import EnvState, Outcome
from mars_jax.terrain import task_maps

MAX_RECORDED_MOVES = 10**9
LETTERS = "UDLR"


@dataclasses.dataclass(frozen=True)
class Suite:
    """Episodes that share a game, and so one compiled loop and one line of the table.

    Attributes:
        first_states: () -> the batched states that they start from.
    """

    tier: str
    names: Sequence[str]
    config: Config
    first_states: Callable[[], EnvState]


def evaluate(
    policy: Policy | Recurrent,
    key: jax.Array | None = None,
    *,
    split: str = "train",
    tiers: str | Iterable[str] | None = None,
    record_moves: bool = False,
    **overrides: Any,
) -> Results:
    """Play every task of a split once.

    Args:
        policy: `policy(key, obs) -> action` for one episode, or a `Recurrent`.
        key: the policy's randomness; `jax.random.key(0)` by default.
        tiers: some of "small", "medium" and "large"; all by default.
        record_moves: give each row `moves`, a string of U, D, L and R.
        **overrides: keywords of `make`.

    Raises:
        ValueError: for a bad argument, or if the policy returns an action outside 0 to 3.
    """
    suites = [tier_suite(tier, split, overrides) for tier in tasks.check_tiers(tiers)]
    return Results(
        [row for suite in suites for row in play_suite(policy, suite, key, record_moves)]
    )


def tier_suite(tier: str, split: str, overrides: Mapping[str, Any]) -> Suite:
    """The tasks of one tier."""
    names = [task.id for task in tasks.list_tasks(split, tier)]
    config = registry.configure(tasks.TIERS[tier], **overrides)
    if not isinstance(config, HostedConfig) or config.task_count != len(names):
        raise ValueError(
            "terrain and num_tasks would replace the tier's tasks; register an id and pass env_id"
        )
    game = config.game()
    return Suite(
        tier,
        names,
        config,
        lambda: begin_all(game, task_maps(config.rectangles, game.shape, split, len(names))),
    )


@jit_method
def begin_all(game: Game, maps: jax.Array) -> EnvState:
    """uint32[episodes, H, words] packed obstacles -> the batch of first states."""
    return jax.vmap(game.begin, (0, None))(maps, jnp.array(game.start, jnp.int32))


def play_suite(
    policy: Policy | Recurrent,
    suite: Suite,
    key: jax.Array | None = None,
    record_moves: bool = False,
) -> list[Row]:
    """One row per episode."""
    game, params = suite.config.game(), suite.config.params()
    # Some rules allow one step past the limit.
    recorded = params.max_steps_in_episode + 1 if record_moves else 0
    checks.integer(
        "episodes × max_steps, when moves are recorded,",
        recorded * len(suite.names),
        0,
        MAX_RECORDED_MOVES,
    )
    played = rollout.play(
        game, params, policy, suite.first_states(), episode_keys(key, suite.names), recorded
    )
    if played.refused.any():
        first = int(played.refused.argmax())
        raise ValueError(
            f"the policy returned the invalid action {played.action[first]:g} on move "
            f"{played.turns[first]} of {suite.names[first]}; actions are 0 to 3"
        )
    rows = rows_of(played, suite.tier, suite.names)
    if record_moves:
        for row, moves, turns in zip(rows, played.moves, played.turns, strict=True):
            row["moves"] = "".join(LETTERS[move] for move in moves[:turns])
    return rows


def rows_of(played: rollout.Episode, tier: str, names: Sequence[str]) -> list[Row]:
    returns = np.subtract(*played.total.T, dtype=np.float64).tolist()
    coverages = played.state.explored.mean((1, 2)).tolist()
    steps, outcomes = played.state.time.tolist(), played.state.outcome.tolist()
    return [
        {
            "task": name,
            "tier": tier,
            # Further digits would only show float32's rounding of each reward.
            "return": round(returns[i], 4 if abs(returns[i]) > 1 else 6),
            "steps": steps[i],
            "coverage": coverages[i],
            "termination": Outcome(outcomes[i]).name.lower(),
        }
        for i, name in enumerate(names)
    ]


def episode_keys(key: jax.Array | None, names: Sequence[str]) -> jax.Array:
    """A key per episode, from its name, so that it plays alike in any selection of tasks."""
    key = jax.random.key(0) if key is None else key
    try:
        key = (
            key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)
        )
        (key,) = key.reshape(1)
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"key must be one key, like jax.random.key(0), not {checks.brief(key)}"
        ) from error
    digests = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, digests)
