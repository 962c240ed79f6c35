"""Opening what earlier releases stored: pickles, checkpoints and rows.

A pickle names each class by its module, so the old names are served from the tables below. The
classes whose attributes have changed get their `__setstate__` here, as their modules load.
"""

import collections
import functools
import importlib.abc
import importlib.machinery
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

Fields = dict[str, Any]

_OLD_RESIDUAL = 0.8

_MOVED_MODULES = {
    "adapters._gym_base": "adapters.gym_base",
    "adapters._gym_vector": "adapters.gym_vector",
    "adapters._rover": "text.rover",
    "adapters._wording": "text.wording",
    "adapters.text_episode": "text.episode",
    "agents._encoder": "agents.networks.encoders",
    "agents._plan": "agents.learner.plan",
    "agents._reader": "agents.networks.reader",
    "agents._settings": "agents.settings",
    "agents.driving": "agents.navigation.driving",
    "agents.encoder": "agents.networks.encoders",
    "agents.fitting": "agents.navigation.fitting",
    "agents.known_map": "agents.navigation.known_map",
    "agents.modules": "agents.networks.modules",
    "agents.network": "agents.networks.actor_critic",
    "agents.reader": "agents.networks.reader",
    "agents.waypoints.takeover": "agents.waypoints.fallback",
    "config": "variants.hosted",
    "core.lidar": "core.sensor",
    "evaluation._collection": "migrations",
    "evaluation._tables": "evaluation.intervals",
    "evaluation.collection": "evaluation.playing.collection",
    "lidar": "core.sensor",
    "observations": "core.observations",
    "results": "evaluation.results",
    "rollout": "core.policy",
    "rules": "core.rules",
    "scenarios": "migrations",
    "scoring": "core.scoring",
    "state": "core.state",
    "tasks.maps": "maps",
    "terrain": "core.terrain",
}
_MOVED_NAMES = {
    "adapters.gym": {"_Shared": "adapters.gym_base:Base"},
    "agents.learner": {"Episodes": "agents.learner.ppo:Carry", "Settings": "agents:Settings"},
    "agents.navigation.fitting": {"_on_cells": "migrations:on_image"},
    "agents.networks.actor_critic": {"NetworkPolicy": "core.policy:Policy"},
    "agents.networks.reader": {"_ModulePolicy": "core.policy:Policy"},
    "core.rules": {"_reachable": "core.rules:reachable"},
    "core.scoring": dict.fromkeys(["_crash_first", "hosted_referee"], "core.scoring:crash_first"),
    "core.sensor": {"_PlainSensor": "migrations:PlainSensor"},
    "core.state": {"EnvParams": "core.params:EnvParams"},
    "core.terrain": {"_PlainTerrain": "core.terrain:FunctionTerrain"},
    "evaluation.comparison": {"Aggregate": "evaluation.results:Results"},
    "maps": {"Map": "core.level:Level"},
    "variants.families": {"_Entered": "variants.families:Entered"},
    "variants.forager.game": {"ForagerGame": "variants.forager.game:Foraging"},
    "variants.forager.sight": {"everything": "variants.forager.sight:EVERYTHING"},
}


def _find(name: str) -> Any:
    return pkgutil.resolve_name(f"mars_jax.{name}")


class Scenario:
    """The first release's level with a name and rules. It opens as a `Level` with those two."""

    def __new__(cls) -> Any:
        return object.__new__(_find("core.level:Level"))


class Steps(collections.namedtuple("Steps", "obs action reward terminated truncated")):
    """What `collect` returned, in which `next_obs` was an attribute and no field."""

    next_obs: Any = None


class PlainSensor:
    """A wrapper that games once put round a sensor that was a function."""

    function: Callable


def _level(fields: Fields) -> Fields:
    import numpy as np

    level = _find("core.level:Level")
    if "obstacles" in fields:  # A map from a file was not packed.
        return fields | vars(level(fields.pop("obstacles"), fields["start"]))
    if isinstance(fields["start"], tuple):
        fields["start"] = np.array(fields["start"], np.int32)
    if np.ndim(fields["bits"]) < 2:  # The axes of a `vmap`, or the like.
        return dict.fromkeys(["cell_skew", "start_is_default"], fields.get("cell_metres")) | fields
    usual = vars(level.packed(fields["bits"], fields["start"], fields["width"]))
    return usual | {name: value for name, value in fields.items() if value is not None}


def _state(fields: Fields) -> Fields:
    import numpy as np

    if fields.get("size") is not None and "tally" in fields and fields["level"] is not None:
        return fields
    *batch, height, _ = fields["explored_bits"].shape
    usual = {"size": np.full((*batch, 2), (height, fields["width"])), "level": np.full(batch, -1)}
    return fields | {k: v.astype(np.int32) for k, v in usual.items() if fields.get(k) is None}


def _game(fields: Fields) -> Fields:
    """Terrains and sensors could be plain functions."""
    if "terrain" in fields:
        fields["terrain"] = _find("core.terrain:as_terrain")(fields["terrain"])
    if isinstance(fields.get("sensor"), PlainSensor):
        fields["sensor"] = fields["sensor"].function
    return fields


def _env(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name in ("config", "env_id")}


def _results(fields: Fields) -> Fields:
    """Curves were kept beside the rows, and the runs of an aggregate in lists of their own."""
    if "runs" in fields:
        return {"episodes": [r | {"run": i} for i, run in enumerate(fields["runs"]) for r in run]}
    rows = [upgrade_row(row) for row in fields["episodes"]]
    if "goal" in fields and (curves := fields["curves"]):
        more = {name: fields[name] for name in ("goal", "bin_steps") if fields[name] is not None}
        rows = [row | more | {"curve": curves[row["task"]].tolist()} for row in rows]
    elif (curves := fields.get("curves")) and "curve" not in rows[0]:
        rows = [row | {"curve": curves[row["task"]].tolist()} for row in rows]
    return {"episodes": rows}


def _rover(fields: Fields) -> Fields:
    """It drew its own slips, and queued its own delayed rewards."""
    import numpy as np

    if "seed" not in fields:
        chance = fields.pop("_chance")
        pending = fields.pop("_pending")
        fields["seed"] = chance.getrandbits(63) if chance else 0
        fields["game"] = _find("text.rover:compiled_part")(fields["config"])
        delayed = np.array(pending, np.float64) if pending else None
        fields["state"] = fields["state"].replace(pending_rewards=delayed)
    return fields


def _trainer(fields: Fields) -> Fields:
    """It could hold a game and no env, and its settings left the general defaults out."""
    predates_residual = "residual" not in vars(fields["settings"])
    fields["settings"] = fields["settings"].filled()
    if "game" in fields:
        game = fields.pop("game")
        if not fields.get("env"):
            env: Any = object.__new__(_find("env:MarsExplorer"))
            env.__dict__.update(game=game, default_params=fields["params"])
            fields["env"] = env
        fields.pop("warns_past_end", None)
    if predates_residual and fields["env"].game.encoder == "graph":
        fields["settings"] = _as_trained_on_graphs(fields)
    return fields


def _as_trained_on_graphs(trainer: Fields) -> Any:
    """A trainer's settings, with what `_header_7` adds to a run's."""
    settings = trainer["settings"]
    if trainer["teacher"] is None:
        settings = settings.replace(imitation=0)
    is_default = trainer["network"] is None and trainer["features"] is None
    reads_graph = settings.view == "map" and not settings.history
    return settings.replace(residual=_OLD_RESIDUAL) if is_default and reads_graph else settings


def _policy(policy: Any, fields: Fields) -> None:
    """Networks had policy classes of their own, and one class had a flag for every other kind."""
    policies = _find("core.policy")
    if "weights" in fields:
        read = fields.get("features")
        if "reader" not in fields and read is None:
            encoder = upgrade_encoder({"view": fields["network"].view})
            read = _find("agents.networks.encoders:ENCODERS")[encoder.pop("name")](**encoder)
        reader = fields.get("reader") or _find("agents.networks.reader:Reader")(
            fields["network"], read
        )
        fields = vars(reader.policy(fields["weights"]))
    fields = dict(fields)
    if isinstance(fields["step"], policies.Policy):
        fields["step"] = fields["step"].step
    if _has_built_in_fallback(fields["memory"]):
        fields["memory"], _ = fields["memory"]
    if fields.pop("sees_state", False):
        fields["reads"] = policies.Reads.STATE
    if fields.pop("reads_history", False):
        fields["reads"] = policies.Reads.HISTORY
    if fields.pop("reads_size", False):
        object.__setattr__(policy, "__class__", policies.SizedPolicy)
    vars(policy).update(fields)


def _has_built_in_fallback(memory: Any) -> bool:
    """A network of the waypoint games had its fallback's state after its own memory."""
    if type(memory) is not tuple or len(memory) != 2:
        return False
    return isinstance(memory[1], _find("agents.waypoints.fallback:Watch"))


def on_image(scale: int, step: Callable, key: Any, image: Any, memory: Any) -> Any:
    """The step of a shipped agent that was built for images."""
    return step(key, _find("agents.navigation.bare:read_bare")(image, scale), memory)


def _encoder(encoder: Any, fields: Fields) -> None:
    is_old = encoder.name == "plain" and "mask" in fields
    if is_old:
        fields = upgrade_encoder(fields)
        kind = _find("agents.networks.encoders:ENCODERS")[fields.pop("name")]
        object.__setattr__(encoder, "__class__", kind)
    vars(encoder).update(_with_residual(fields) if encoder.name == "graph" else fields)


def upgrade_encoder(fields: Fields) -> Fields:
    """One class had the fields of all three encoders."""
    if fields.get("aperture"):
        name = "forager"
    elif fields["view"] == "map" or any(map(fields.get, ["mask", "heading", "scale"])):
        name = "map"
    else:
        name = "plain"
    own = {"forager": ["aperture", "ground"], "map": ["mask", "heading", "scale"], "plain": []}
    kept = ["view", "actions", "agents", *own[name]]
    return {"name": name} | {field: fields[field] for field in kept if field in fields}


def _view(fields: Fields) -> Fields:
    """The length of its palette told whether it had more kinds than the core's five."""
    return {"has_more_kinds": len(fields["colors"]) > 5} | fields


def _vector_env(env: Any, fields: Fields) -> None:
    vars(env).update(fields)
    if "_streams" not in fields:  # It had one generator for all its episodes.
        vars(env)["_cut_off"] = None
        env.start_counting(env.np_random.integers(2**63, size=env.num_envs))


def _upgrading(upgrade: Callable[[Fields], Fields]) -> Callable[[Any, Fields], None]:
    return lambda instance, fields: vars(instance).update(upgrade(dict(fields)))


def _recounting(state: Any, fields: Fields) -> None:
    vars(state).update(_state(fields))
    if fields.get("tally") is None:
        state.__post_init__(trust_tally=False)


_SETSTATE: dict[str, dict[str, Callable]] = {
    "adapters.gym_vector": {"GymVectorEnv": _vector_env},
    "agents.learner.ppo": {"PPO": _upgrading(_trainer)},
    "core.contract": {"BaseGame": _upgrading(_game)},
    "core.level": {"Level": _upgrading(_level)},
    "core.policy": {"Policy": _policy},
    "core.observations": {"View": _upgrading(_view)},
    "agents.networks.encoders": {"Encoder": _encoder},
    "core.state": {"EnvState": _recounting},
    "env": {"MarsExplorer": _upgrading(_env)},
    "evaluation.results": {"Results": _upgrading(_results)},
    "text.rover": {"Rover": _upgrading(_rover)},
}


def upgrade_row(row: Fields) -> Fields:
    """The first foragers' rows did not name their measures."""
    if "reward_per_step" in row and "measures" not in row:
        return row | {"measures": "reward_per_step return"}
    return row


def upgrade_command(options: Fields) -> Fields:
    """The stored options of `llm` had another name for the seeds, and a split beside any tasks."""
    if "seeds" not in options:
        return options
    options = dict(options)
    options["private_seeds"] = options.pop("seeds")
    return options | {"split": None} if options["split"] == "train" else options


def upgrade_episode(fields: Fields) -> Fields:
    """A text episode worked its protocol out for each row."""
    if "protocol" in fields["_columns"]:
        return fields
    protocol = vars(fields["_wording"]) | {"reward": fields["_rover"].config.reward}
    return fields | {"_columns": fields["_columns"] | {"protocol": protocol}}


def upgrade_header(header: Fields) -> Fields:
    """A checkpoint's header of any version -> the same in the newest."""
    if header["version"] < 4:
        header = _header_4(header)
    if header["version"] < 5:
        header = _header_5(header)
    if header["version"] < 6:
        header = header | {"encoder": upgrade_encoder(header["encoder"]), "teacher": None}
    if header["version"] < 7:
        header = _header_7(header)
    return header


def _header_7(header: Fields) -> Fields:
    """No game had a default teacher, and the waypoint games' own network was always residual."""
    settings = header["settings"] | ({} if header["teacher"] else {"imitation": 0})
    encoder = header["encoder"]
    if encoder["name"] == "graph":
        encoder = _with_residual(encoder)
        settings["residual"] = encoder["residual"]
    return header | {"settings": settings, "encoder": encoder}


def _with_residual(encoder: Fields) -> Fields:
    return {"residual": _OLD_RESIDUAL if encoder["view"] == "map" else 0.0} | encoder


def _header_5(header: Fields) -> Fields:
    """The rules for maps were stored as the large tier's id, and the keywords that they came to."""
    header = header | {"maps": None}
    if header["levels"] != "maps" or header["env_id"] != "MarsExplorer-Large-v0":
        return header
    height, width = header["map_shape"]
    overrides = dict(header["overrides"])
    if "coverage_of" in overrides and overrides.pop("max_steps", 0) == max(1000, height * width):
        return header | {"env_id": None, "overrides": overrides}
    return header


def _header_4(header: Fields) -> Fields:
    added_in_2 = {"network": None, "seeds": 1, "levels": None}
    added_in_3 = {"encoder": None, "optimizer": None, "anneal": True}
    header = added_in_2 | added_in_3 | header | {"network_options": {}}
    header["settings"] = header["settings"] | {"anneal": header.pop("anneal"), "history": False}
    shape, dtype, mask = header.get("observation", (None, None, False))
    header["observation"] = shape and f"{dtype} {shape}"
    if "map_width" in header:  # A network of the user's read the whole map, or an aperture.
        whole = shape and header["overrides"].get("aperture_size", -1) == -1
        height = (
            shape[bool((header["encoder"] or {}).get("agents"))] if whole else header["map_width"]
        )
        header["map_shape"] = [height, header.pop("map_width")]
    view = "raw" if header["network"] else header["settings"]["view"]
    return header | {"encoder": header["encoder"] or {"view": view, "mask": mask}}


def upgrade_states(arrays: Fields, like: Any) -> Fields:
    """A run's arrays, with the fields that its episodes' states, which are `like` this, gained."""
    prefix = "episodes.states."
    if f"{prefix}explored_bits" not in arrays:
        return arrays
    stored = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
    state = object.__new__(type(like))
    _recounting(state, stored | {"width": like.width})
    return arrays | {prefix + name: getattr(state, name) for name in ("size", "level", "tally")}


class _OldModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        moved = name.startswith("mars_jax.") and name.removeprefix("mars_jax.") in _MOVED_MODULES
        return importlib.machinery.ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        home = _MOVED_MODULES[module.__name__.removeprefix("mars_jax.")]
        sys.modules[module.__name__] = importlib.import_module(f"mars_jax.{home}")


def _prepare(name: str, module: ModuleType) -> None:
    def find_moved(attribute: str) -> Any:
        if attribute not in _MOVED_NAMES[name]:
            raise AttributeError(f"module {module.__name__!r} has no attribute {attribute!r}")
        return _find(_MOVED_NAMES[name][attribute])

    if name in _MOVED_NAMES:
        vars(module)["__getattr__"] = find_moved
    for cls, setstate in _SETSTATE.get(name, {}).items():
        getattr(module, cls).__setstate__ = setstate


def install() -> None:
    sys.meta_path.append(_OldModules())
    for name in _MOVED_NAMES.keys() | _SETSTATE.keys():
        wrapt.register_post_import_hook(functools.partial(_prepare, name), f"mars_jax.{name}")
