"""What to play. `evaluate`, the commands and the Inspect task all choose it here."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mars_jax import registry, tasks
from mars_jax.core.params import EnvParams
from mars_jax.evaluation.playing import suites
from mars_jax.evaluation.playing.suites import Suite
from mars_jax.host import checks
from mars_jax.tasks import sources

_DEFAULT_EPISODES = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choice:
    """The user's levels, or else fresh terrain of an env, or else tasks. None is "not given".

    Attributes:
        per_tier: only the first so many tasks of each tier.
        private_seeds: in each tier, the private task of each of these.
        levels: stacked, listed or named.
        levels_tier: what the rows of `levels` have as their `tier`.
        padded_to: the grid on which `levels` are played, for a network that reads only that size.
        overrides: keywords of `make`.
    """

    tiers: str | Iterable[str] | None = None
    split: str | None = None
    per_tier: int | None = None
    task_ids: Sequence[str] = ()
    private_seeds: Sequence[int] = ()
    env_id: str | None = None
    env: Any = None
    params: EnvParams | None = None
    levels: Any = None
    levels_tier: str = "levels"
    padded_to: tuple[int, int] | None = None
    episodes: int | None = None
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def names_tasks(self) -> bool:
        return self.tiers is not None or bool(self.task_ids)

    @property
    def names_ground(self) -> bool:
        """Whether it says where to play, and not only how much or by which rules."""
        return self.names_tasks or self.env_id is not None or self.levels is not None

    def suites(self) -> list[Suite]:
        self.check()
        if self.levels is not None:
            return [self._on_levels()]
        if self.env is not None or self.env_id is not None:
            return [self._on_fresh_terrain()]
        chosen = self.tasks()
        by_tier = ([task for task in chosen if task.tier == tier] for tier in tasks.TIERS)
        return [suites.task_suite(group, self.overrides) for group in by_tier if group]

    def tasks(self) -> list[tasks.Task]:
        """List the tasks that are played, if neither levels nor an env are given."""
        if self.task_ids:
            return [tasks.get_task(name) for name in dict.fromkeys(self.task_ids)]
        chosen = []
        for tier in tasks.check_tiers(self.tiers):
            if self.private_seeds:
                seeds = dict.fromkeys(self.private_seeds)
                chosen += [tasks.private_task(tier, seed) for seed in seeds]
            else:
                listed = tasks.list_tasks(self._split, tier, self.overrides.get("num_tasks"))
                chosen += listed[: self.per_tier]
        return chosen

    def check(self) -> None:
        """Refuse what contradicts the rest, or would have no effect."""
        if self.env is not None and (self.env_id is not None or self.overrides):
            raise ValueError("an env has its own id and keywords; give them to make instead")
        if self.params is not None and self.env is None:
            raise ValueError("params go with an env; without one, pass their fields as keywords")
        checks.optional(checks.integer)("per_tier", self.per_tier, 1, 1000)

        pickers = {
            "task_ids": bool(self.task_ids),
            "private_seeds": bool(self.private_seeds),
            "per_tier": self.per_tier is not None,
            "num_tasks": "num_tasks" in self.overrides,
        }
        others = {
            "env": self.env is not None,
            "env_id": self.env_id is not None,
            "levels": self.levels is not None,
        }
        picked = [name for name, given in pickers.items() if given]
        elsewhere = [name for name, given in others.items() if given]
        _refuse_two(picked + elsewhere[:1])
        if self.tiers is not None:
            _refuse_two(["tiers", *elsewhere])
            if self.task_ids:
                _refuse_two(["tiers", "task_ids"])
        if self.episodes is not None and not elsewhere:
            raise ValueError(
                f"{checks.named('episodes')} needs an environment id or a map; a tier has its tasks"
            )
        if self.split is not None and not self.takes_split:
            checks.refuse_unused("split", "only whole tiers and fresh terrain have splits")

    @property
    def takes_split(self) -> bool:
        return self.levels is None and not self.task_ids and not self.private_seeds

    @property
    def _split(self) -> str:
        return checks.choice("split", "train" if self.split is None else self.split, tasks.SPLITS)

    def _on_fresh_terrain(self) -> Suite:
        count = _DEFAULT_EPISODES if self.episodes is None else self.episodes
        if self.env is not None:
            suite = Suite.of_env(self.env, self.params)
            return suites.fresh_suite(suite, self.env.name, self._split, count)
        env_id = str(self.env_id)
        suite = Suite.of(registry.configure(env_id, **self.overrides))
        return suites.fresh_suite(suite, env_id, self._split, count)

    def _on_levels(self) -> Suite:
        levels = suites.named_levels(self.levels)
        if self.env is not None:
            suite = Suite.of_env(self.env, self.params)
            params = suite.params.replace(levels=None, level_weights=None)
            suite = dataclasses.replace(suite, params=params)
            env_id = self.env.name
        else:
            suite = suites.suite_for_levels(list(levels.values()), self.env_id, self.overrides)
            env_id = self.env_id or sources.MAPS_ENV
        if self.padded_to and suite.fits_levels:
            _check_fit(levels, self.padded_to)
            suite = suites.on_grid(suite, self.padded_to, fits_levels=False)
        repeats = 1 if self.episodes is None else self.episodes
        return suites.level_suite(suite, levels, repeats, {"tier": self.levels_tier, "env": env_id})


def choose_suites(
    split: str,
    tiers: str | Iterable[str] | None,
    env_id: str | None,
    episodes: int | None,
    overrides: Mapping[str, Any],
) -> list[Suite]:
    """The suites that `evaluate` plays for these arguments."""
    choice = Choice(split=split, tiers=tiers, env_id=env_id, episodes=episodes, overrides=overrides)
    return choice.suites()


def _refuse_two(names: Sequence[str]) -> None:
    if len(names) > 1:
        raise ValueError(f"give {checks.named(names[0])} or {checks.named(names[1])}, not both")


def _check_fit(levels: Mapping[str, Any], shape: tuple[int, int]) -> None:
    for name, level in levels.items():
        if level.shape[0] > shape[0] or level.shape[1] > shape[1]:
            raise ValueError(
                f"{name} is larger than the {shape[0]}×{shape[1]} cells that the network reads"
            )
