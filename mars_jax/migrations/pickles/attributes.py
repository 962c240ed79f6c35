"""Upgrading the attributes of pickled objects.

Each class in `SETSTATE` gets a `__setstate__`, and each named tuple in `NEW` a `__new__`.
"""

import functools
from collections.abc import Callable
from typing import Any

from mars_jax.migrations.checkpoints import OLD_RESIDUAL, upgrade_encoder, with_residual
from mars_jax.migrations.pickles.names import PlainSensor, find, two_agents
from mars_jax.migrations.rows import upgrade_row
from mars_jax.migrations.states import Fields, set_state


def _level(fields: Fields) -> Fields:
    import numpy as np

    level = find("core.level:Level")
    if "obstacles" in fields:  # A map from a file was not packed.
        return fields | vars(level(fields.pop("obstacles"), fields["start"]))
    if isinstance(fields["start"], tuple):
        fields["start"] = np.array(fields["start"], np.int32)
    if np.ndim(fields["bits"]) < 2:  # The axes of a `vmap`, or the like.
        return dict.fromkeys(["cell_skew", "start_is_default"], fields.get("cell_metres")) | fields
    usual = vars(level.packed(fields["bits"], fields["start"], fields["width"]))
    return usual | {name: value for name, value in fields.items() if value is not None}


def _game(fields: Fields) -> Fields:
    """Upgrade a game from when terrains and sensors could be plain functions."""
    if "terrain" in fields:
        fields["terrain"] = find("core.terrain:as_terrain")(fields["terrain"])
    if isinstance(fields.get("sensor"), PlainSensor):
        fields["sensor"] = fields["sensor"].function
    return fields


def _waypoint_game(fields: Fields) -> Fields:
    """Upgrade a waypoint game from when dungeons and buildings had classes in place of parts."""
    if "goal" in fields:
        return fields
    goals = find("variants.waypoints.goals")
    starts = find("variants.waypoints.starts")
    spare_cells = fields.pop("spare_cells")
    if "metres_per_cell" in fields:
        goal = goals.ReachableFloor(spare_cells)
        return fields | {"starts": starts.OpenGround(), "goal": goal, "preset": "buildings"}
    goal = goals.Goal(spare_cells)
    return fields | {"starts": starts.TileCorners(), "goal": goal, "preset": "dungeons"}


def _explorer(fields: Fields) -> Fields:
    """An explorer held the configuration of a game, and the state of version 1 of its file."""
    if "_config" not in fields:
        return fields
    explorer = find("robots.explorer:Explorer")
    upgraded = vars(explorer(fields["_planner"], *fields["_config"].lengths, fields["_seed"]))
    state = find("robots.state_file:state_of")(vars(fields["_past"]) | {"version": 1})
    return upgraded | {"_state": state}


def _plan(new: Callable) -> Callable:
    """A plan had no heading, and said only whether it was finished."""

    @functools.wraps(new)
    def upgrading(kind: type, *fields: Any, **named: Any) -> Any:
        if len(fields) == 3 and not named:
            goal, path, finished = fields
            fields = goal, path, "finished" if finished else "driving", 0.0
        return new(kind, *fields, **named)

    return upgrading


def _env(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name in ("config", "env_id")}


def _results(fields: Fields) -> Fields:
    """Upgrade results.

    Curves were kept beside the rows, and the runs of an aggregate in lists of their own.
    """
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
    """Upgrade a rover that drew its own slips, and queued its own delayed rewards."""
    import numpy as np

    if "seed" not in fields:
        chance = fields.pop("_chance")
        pending = fields.pop("_pending")
        fields["seed"] = chance.getrandbits(63) if chance else 0
        fields["game"] = find("text.rover:compiled_part")(fields["config"])
        delayed = np.array(pending, np.float64) if pending else None
        fields["state"] = fields["state"].replace(pending_rewards=delayed)
    return fields


def _trainer(fields: Fields) -> Fields:
    """Upgrade a trainer that could hold a game and no env, and left the general defaults out."""
    predates_residual = "residual" not in vars(fields["settings"])
    fields["settings"] = fields["settings"].filled()
    if "game" in fields:
        game = fields.pop("game")
        if not fields.get("env"):
            env: Any = object.__new__(find("env:MarsExplorer"))
            env.__dict__.update(game=game, default_params=fields["params"])
            fields["env"] = env
        fields.pop("warns_past_end", None)
    if predates_residual and fields["env"].game.encoder == "graph":
        fields["settings"] = _as_trained_on_graphs(fields)
    return fields


def _as_trained_on_graphs(trainer: Fields) -> Any:
    """A trainer's settings, with what version 7 of the checkpoints adds to a run's."""
    settings = trainer["settings"]
    if trainer["teacher"] is None:
        settings = settings.replace(imitation=0)
    is_default = trainer["network"] is None and trainer["features"] is None
    reads_graph = settings.view == "map" and not settings.history
    return settings.replace(residual=OLD_RESIDUAL) if is_default and reads_graph else settings


def _policy(policy: Any, fields: Fields) -> None:
    """Upgrade a policy.

    Networks had policy classes of their own, and one class had a flag for every other kind.
    """
    policies = find("core.policy")
    if "weights" in fields:
        read = fields.get("features")
        if "reader" not in fields and read is None:
            encoder = upgrade_encoder({"view": fields["network"].view})
            read = find("agents.networks.encoders:ENCODERS")[encoder.pop("name")](**encoder)
        reader = fields.get("reader") or find("agents.networks.reader:Reader")(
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


def _agent(agent: Any, fields: Fields) -> None:
    """Upgrade a waypoint planner from when it was joined to its namesake on the grid."""
    if isinstance(fields["build"], functools.partial) and fields["build"].func is two_agents:
        _, on_graphs = fields["build"].args
        now = find("agents.dispatch:shipped")(_name_of(on_graphs))
        object.__setattr__(agent, "__class__", type(now))
        fields = vars(now)
    vars(agent).update(fields)


def _name_of(on_graphs: Any) -> str:
    if isinstance(on_graphs, find("core.policy:Agent")):
        return "scout"
    if on_graphs.memory:
        return "tour"
    (function,) = on_graphs.step.args
    return function.__name__


def _has_built_in_fallback(memory: Any) -> bool:
    """Whether a memory has a fallback's state after its own, as a waypoint network's once did."""
    if type(memory) is not tuple or len(memory) != 2:
        return False
    return isinstance(memory[1], find("agents.waypoints.fallback:Watch"))


def _encoder(encoder: Any, fields: Fields) -> None:
    is_old = encoder.name == "plain" and "mask" in fields
    if is_old:
        fields = upgrade_encoder(fields)
        kind = find("agents.networks.encoders:ENCODERS")[fields.pop("name")]
        object.__setattr__(encoder, "__class__", kind)
    vars(encoder).update(with_residual(fields) if encoder.name == "graph" else fields)


def _view(fields: Fields) -> Fields:
    """Upgrade a view from when its palette's length told whether it had more than five kinds."""
    return {"has_more_kinds": len(fields["colors"]) > 5} | fields


def _vector_env(env: Any, fields: Fields) -> None:
    vars(env).update(fields)
    if "_streams" not in fields:  # It had one generator for all its episodes.
        vars(env)["_cut_off"] = None
        env.start_counting(env.np_random.integers(2**63, size=env.num_envs))


def _upgrading(upgrade: Callable[[Fields], Fields]) -> Callable[[Any, Fields], None]:
    return lambda instance, fields: vars(instance).update(upgrade(fields))


SETSTATE: dict[str, dict[str, Callable]] = {
    "adapters.gym_vector": {"GymVectorEnv": _vector_env},
    "agents.learner.ppo": {"PPO": _upgrading(_trainer)},
    "core.contract": {"BaseGame": _upgrading(_game)},
    "core.level": {"Level": _upgrading(_level)},
    "core.policy": {"Agent": _agent, "Policy": _policy},
    "core.observations": {"View": _upgrading(_view)},
    "agents.networks.encoders": {"Encoder": _encoder},
    "core.state": {"EnvState": set_state},
    "env": {"MarsExplorer": _upgrading(_env)},
    "evaluation.results": {"Results": _upgrading(_results)},
    "robots.explorer": {"Explorer": _upgrading(_explorer)},
    "text.rover": {"Rover": _upgrading(_rover)},
    "variants.waypoints.game": {"WaypointGame": _upgrading(_waypoint_game)},
}
NEW: dict[str, dict[str, Callable]] = {"robots.explorer": {"Plan": _plan}}


def upgrade_episode(fields: Fields) -> Fields:
    """A text episode worked its protocol out for each row."""
    if "protocol" in fields["_columns"]:
        return fields
    protocol = vars(fields["_wording"]) | {"reward": fields["_rover"].config.reward}
    return fields | {"_columns": fields["_columns"] | {"protocol": protocol}}
