"""What a checkpoint was trained on, and so what it plays unless the user says otherwise."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from mars_jax import registry, tasks
from mars_jax.agents.networks import checkpoints
from mars_jax.agents.networks.checkpoints import Checkpoint
from mars_jax.core.level import Level
from mars_jax.evaluation.measures import Row
from mars_jax.evaluation.playing.choice import Choice
from mars_jax.host import checks
from mars_jax.tasks.setups import MapId, Source
from mars_jax.variants.config import MAP_KEYWORDS, MAX_BUILDING_SIDE, STEP_LIMITS

_OF_OBSERVATIONS = ("aperture_size", "observation_type")


@dataclasses.dataclass(frozen=True)
class Training:
    """The env, the rules and the levels that a run has stored."""

    checkpoint: Checkpoint

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Training | None":
        """Read what a policy was trained on, or give None for one that was saved on its own."""
        header = checkpoint.header
        return cls(checkpoint) if header["env_id"] or header["levels"] else None

    @property
    def env_id(self) -> str | None:
        """The id that the run trained on, or None for the rules for maps."""
        return self.checkpoint.header["env_id"]

    @property
    def overrides(self) -> dict[str, Any]:
        return self.checkpoint.header["overrides"]

    @property
    def levels(self) -> str | int | None:
        """The run's levels: "maps", "tasks", a number of seeds, or None for fresh terrain."""
        return self.checkpoint.header["levels"]

    @property
    def tier(self) -> str | None:
        """The one whose terrain it was trained on, if any."""
        tiers = {env_id: tier for tier, env_id in tasks.TIERS.items()}
        return None if self.levels == "maps" else tiers.get(str(self.env_id))

    def choice(self, given: Choice) -> Choice:
        """The user's choice, with the run's own for all that it leaves open."""
        choice = given if given.names_ground else self._on_own_ground(given)
        if choice.levels is not None and choice.env_id is None and self.tier is None:
            choice = dataclasses.replace(choice, env_id=self.env_id)

        stored = dict(self.overrides)
        if not self._is_own_ground(choice):
            stored = {name: x for name, x in stored.items() if name not in MAP_KEYWORDS}
        if given.overrides.keys() & STEP_LIMITS:
            stored = {name: x for name, x in stored.items() if name not in STEP_LIMITS}
        overrides = {**stored, **given.overrides}
        return dataclasses.replace(choice, overrides=overrides, padded_to=self._grid)

    def choice_for_others(self, given: Choice) -> Choice:
        """The same episodes and rules, for an agent that may read another kind of observation."""
        choice = self.choice(given)
        rules = {name: x for name, x in choice.overrides.items() if name not in _OF_OBSERVATIONS}
        overrides = {**rules, **given.overrides}
        return dataclasses.replace(choice, overrides=overrides, padded_to=given.padded_to)

    def _on_own_ground(self, given: Choice) -> Choice:
        """Choose the run's own maps, tasks or terrain."""
        wants_tasks = given.per_tier is not None or bool(given.private_seeds)
        if self.levels == "maps" and wants_tasks:
            return given
        if self.levels == "maps":
            return dataclasses.replace(given, env_id=self.env_id, levels=self._own_maps())
        is_usual_ground = self.overrides.keys().isdisjoint({"terrain", "start"})
        has_tasks = is_usual_ground and given.episodes is None
        if self.tier and (wants_tasks or has_tasks):
            return dataclasses.replace(given, tiers=[self.tier])
        return dataclasses.replace(given, env_id=self.env_id)

    def has_seen(self, row: Row) -> bool:
        """Whether the row's map is one of the run's fixed levels."""
        if self.levels == "maps":
            return row.get("map") in self._fingerprints
        if row["env"] != self.env_id or row.get("split") != "train":
            return False
        if row["source"] == Source.TASK:
            return self.levels == "tasks"
        return isinstance(self.levels, int) and row["terrain_seed"] < self.levels

    def _is_own_ground(self, choice: Choice) -> bool:
        if choice.levels is not None or self.levels == "maps":
            return False
        if choice.env_id is not None:
            return choice.env_id == self.env_id
        return {task.tier for task in choice.tasks()} == {self.tier}

    @property
    def _grid(self) -> tuple[int, int] | None:
        """The size of the run's maps with their padding, if its network reads no other size."""
        header = self.checkpoint.header
        has_aperture = self.overrides.get("aperture_size", -1) != -1
        if self.levels != "maps" or self.checkpoint.encoder.view == "map" or has_aperture:
            return None
        size = self.overrides.get("grid_size", header["map_shape"])
        size = checks.pair("grid_size", size, 2, MAX_BUILDING_SIDE)
        if "grid_size" in self.overrides or self.env_id is None:
            return size
        return registry.configure(self.env_id).size_for(size)

    def _own_maps(self) -> dict[str, Level]:
        if not self._stored_maps:
            raise ValueError(
                f"{self.checkpoint.path} was trained on your maps; "
                f"give them with {checks.argument('levels')}"
            )
        numbered = [f"level/{i}" for i in range(len(self._stored_maps))]
        return dict(zip(self.checkpoint.header["maps"] or numbered, self._stored_maps, strict=True))

    @functools.cached_property
    def _stored_maps(self) -> list[Level]:
        path = self.checkpoint.path.with_name(checkpoints.STATE_FILE)
        return list(checkpoints.read(path).maps() or ()) if path.exists() else []

    @functools.cached_property
    def _fingerprints(self) -> set[str | None]:
        if named := self.checkpoint.header["maps"]:
            return set(named.values())
        return {MapId.of_level(level).fingerprint for level in self._stored_maps}


def choices_for(trainings: Sequence[Training | None], given: Choice) -> list[Choice]:
    """What each of several agents plays. Those that are no runs have None as their training.

    They play as the first run does, so that the rows pair. If a run has trained on fixed levels of
    the `train` split, all play the `test` split.
    """
    runs = [training for training in trainings if training]
    of_others = runs[0].choice_for_others(given) if runs else given
    choices = [training.choice(given) if training else of_others for training in trainings]
    if given.split is not None or all(run.levels in (None, "maps") for run in runs):
        return choices
    return [dataclasses.replace(x, split="test") if x.takes_split else x for x in choices]
