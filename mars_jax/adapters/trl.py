"""TRL's `GRPOTrainer` takes `environment_factory=MarsEnv` and `train_dataset=dataset()`."""

import functools
import importlib
import importlib.util
import json
from collections.abc import Iterable
from typing import Any, cast

from mars_jax import tasks
from mars_jax.host import checks, devices
from mars_jax.text.episode import TextEpisode

_FIRST_FRESH_SEED = 2_000_000


class MarsEnv:
    """An environment for TRL, which plays one rollout at a time.

    TRL offers the model every public method but reset and get_reward.

    The options are those of `TextEpisode`; give them with `functools.partial`.
    """

    def __init__(self, **options: Any) -> None:
        devices.keep_to_cpu()
        self._options = options
        if options.get("drive"):
            self.__class__ = _driving(cast(Any, type(self)))
        self.episode = TextEpisode("mars_small_0000", **options)  # Bad options fail at once.

    def reset(self, task: Any = None, **row: Any) -> str:
        """Start on a row's `task`: an id, a spec, or a spec as JSON. Returns the prompt."""
        if task is None:
            raise ValueError("each row needs a `task`; mars_jax.adapters.trl.dataset makes them")
        is_json = isinstance(task, str) and task.startswith("{")
        self.episode = TextEpisode(json.loads(task) if is_json else task, **self._options)
        return self.episode.prompt()

    def move(self, direction: str) -> str:
        """Drive the rover one cell, scan, and see the updated map.

        Args:
            direction: up (y - 1), down (y + 1), left (x - 1) or right (x + 1)
        """
        return self.episode.move(direction).text

    def get_reward(self) -> float:
        """The episode's sum. One that is still running is scored as at the step limit."""
        ended = self.episode.fork()
        ended.stop()
        return ended.total_reward


class _DrivingEnv(MarsEnv):
    def drive(self, moves: str) -> str:
        """Make several moves in a row, scanning after each, and see the updated map.

        Args:
            moves: A letter for each move: U, D, L or R, as in RRRD
        """
        return self.episode.drive(moves).text


@functools.cache
def _driving(cls: Any) -> type[MarsEnv]:
    """The class with the `drive` tool, which TRL finds by looking at its methods."""
    if hasattr(cls, "drive"):
        return cls
    return _DrivingEnv if cls is MarsEnv else type(cls.__name__, (cls, _DrivingEnv), {})


def dataset(
    split: str = "train",
    tiers: str | Iterable[str] | None = None,
    per_tier: int | None = None,
    seeds: int | Iterable[int] | None = None,
) -> Any:
    """Rows of `prompt` and `task`: a `datasets.Dataset`, which comes with TRL, or else a list.

    Args:
        per_tier: only the first so many tasks of each tier.
        seeds: fresh terrain for each tier instead: how many seeds that no task has, or which.
    """
    if seeds is None:
        chosen = [task.id for task in tasks.list_tasks(split, tiers, per_tier)]
    elif per_tier is not None or split != "train":
        raise ValueError("give seeds, or a split and a number per tier, not both")
    else:
        if not isinstance(seeds, Iterable):
            count = checks.integer("seeds", seeds, 1, 10**6)
            seeds = range(_FIRST_FRESH_SEED, _FIRST_FRESH_SEED + count)
        names = tasks.check_tiers(tiers)
        chosen = [
            json.dumps({"id": f"fresh_{tier}_{seed}", "seed": seed, "difficulty": tier})
            for seed in (checks.integer("a seed", seed, 0, 2**32 - 1) for seed in seeds)
            for tier in names
        ]
    # TRL adds what `reset` returns to the last message.
    rows = [{"prompt": [{"role": "user", "content": ""}], "task": task} for task in chosen]
    if importlib.util.find_spec("datasets") is None:
        return rows
    return importlib.import_module("datasets").Dataset.from_list(rows)


def summed_rewards(environments: Iterable[Any], **_: Any) -> list[float]:
    """Sum the rewards, as `reward_funcs` for TRL's `OpenRewardSpec`, which keeps only the last.

    An episode that TRL cut off is scored as at the step limit.
    """
    return [float(sum(filter(None, env.rewards)) + _unpaid(env)) for env in environments]


def _unpaid(env: Any) -> float:
    """Find the reward that the episode is still owed.

    Under `reward="coverage"` moves pay nothing, whatever their `step_reward`, until the end.
    """
    if any(env.rewards) or getattr(env, "finished", True):
        return 0
    moves = [reply for reply in env.metadata if reply and reply.get("step_reward")]
    return moves[-1]["exploration_pct"] if moves else 0
