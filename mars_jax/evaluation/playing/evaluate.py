"""`evaluate` scores a policy on the tasks, on fresh terrain, or on levels."""

from collections.abc import Iterable
from typing import Any

import jax

from mars_jax.core.params import EnvParams
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.evaluation.playing.play import play_all
from mars_jax.evaluation.results import Results


def evaluate(
    policy: Any,
    key: jax.Array | None = None,
    *,
    split: str | None = None,
    tiers: str | Iterable[str] | None = None,
    private_seeds: Iterable[int] = (),
    env_id: str | None = None,
    env: Any = None,
    params: EnvParams | None = None,
    levels: Any = None,
    episodes: int | None = None,
    record_moves: bool = False,
    curves: bool = False,
    milestones: Iterable[float] = (),
    **overrides: Any,
) -> Results:
    """Play every task of a split once, or episodes of an env, or each of some levels.

    Args:
        policy: `policy(key, obs) -> action` for one episode, a `Recurrent` or a `PythonPolicy`.
        key: decides what the policy and the rules leave to chance, and the random starts on
            `levels`; `jax.random.key(0)` by default. It never changes a map.
        split: "train", the default, or "test".
        tiers: some of "small", "medium" and "large"; all by default.
        private_seeds: in each tier, play the private tasks of these seeds instead of a split.
        env_id: any registered id, instead of the tiers.
        env: any env of ours, wrapped or not, perhaps with `params`, instead of the tiers.
        levels: stacked, a list, or a dict by name. Without an env, the rules for maps hold.
        episodes: how many to play on an env (100 by default), or on each level (1).
        record_moves: give each row `moves`, a string of U, D, L and R.
        curves: keep each episode's coverage after every move, in `results.curves`; for a game
            without coverage, its reward in bins of steps.
        milestones: shares of coverage. For 0.9, each row gets `moves_to_90` and, if it has those
            lengths, those too, such as `path_m_to_90`. They are None if it fell short.
        **overrides: keywords of `make`.

    Raises:
        ValueError: for a bad argument, or if the policy returns an action outside 0 to 3.
    """
    choice = Choice(
        split=split,
        tiers=tiers,
        private_seeds=tuple(private_seeds),
        env_id=env_id,
        env=env,
        params=params,
        levels=levels,
        episodes=episodes,
        overrides=overrides,
    )
    return play_all(policy, choice.suites(), key, record_moves, curves, milestones)
