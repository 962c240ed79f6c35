"""One episode's whole setting, from a task id, a task spec or a map file."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mars_jax import tasks
from mars_jax._host import checks
from mars_jax._host.files import StrPath
from mars_jax.core.state import EnvState
from mars_jax.variants import starts
from mars_jax.variants.hosted import HostedConfig

_SPEC_KEYS = tuple(tasks.Task("small", 0).spec)
_LABELS = ("id", "seed", "difficulty")


@dataclasses.dataclass(frozen=True, eq=False)
class Scenario:
    """A name, the rules, bool[H, W] obstacles and the (x, y) start."""

    name: str
    config: HostedConfig
    obstacles: np.ndarray
    start: tuple[int, int] = (0, 0)

    def first_state(self) -> EnvState:
        return starts.on_map(self.config.game(), self.obstacles, self.start)


def read_spec(spec: Mapping[str, Any]) -> tuple[str, int, HostedConfig]:
    """Check a task spec -> its name, seed and rules.

    A key that is left out comes from the task that `id` names, else from the tier that
    `difficulty` names, else from the medium tier. Only a known task supplies a seed.
    """
    if not isinstance(spec, Mapping):
        raise ValueError(f"a task is an id or a spec (a JSON object), not {checks.brief(spec)}")
    for key in spec:
        checks.choice("spec key", key, _SPEC_KEYS)
    name, tier = spec.get("id", "custom"), spec.get("difficulty", "")
    for key, label in ("id", name), ("difficulty", tier):
        if not isinstance(label, str) or len(label) > 200:
            raise ValueError(
                f"{key} must be a string of at most 200 characters, not {checks.brief(label)}"
            )
    if task := tasks.by_id().get(name):
        spec = {**task.spec, **spec}
    if "seed" not in spec:
        raise ValueError("the spec needs a seed, or the id of a task")
    base = tasks.Task(tier if tier in tasks.TIERS else "medium", 0).config
    config = base.replace(**{key: value for key, value in spec.items() if key not in _LABELS})
    return name, checks.integer("seed", spec["seed"], 0, 2**32 - 1), config


def from_task(task: str | tasks.Task | Mapping[str, Any], /, **overrides: Any) -> Scenario:
    """A task, its id or a spec, with keywords of `make`."""
    task = tasks.get_task(task) if isinstance(task, str) else task
    name, seed, config = read_spec(task.spec if isinstance(task, tasks.Task) else task)
    config = config.replace(**overrides)
    return Scenario(name, config, config.rectangles.from_seed(seed, config.grid_size))


def from_map(path: StrPath, /, **overrides: Any) -> Scenario:
    """A map file under the large tier's rules, with a step for each cell if that is more."""
    from mars_jax.tasks.maps import load_map

    if "grid_size" in overrides:
        raise ValueError("grid_size cannot be set for a map, which has its own")
    found = load_map(path)
    large = tasks.Task("large", 0).config
    steps = max(large.max_steps_in_episode, found.obstacles.size)
    config = large.replace(grid_size=found.obstacles.shape, max_steps=steps).replace(**overrides)
    return Scenario(Path(path).name, config, found.obstacles, found.start)
