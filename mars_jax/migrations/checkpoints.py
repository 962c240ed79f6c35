"""Upgrading the headers and the arrays of old checkpoints."""

import re
from typing import Any

from mars_jax.migrations.states import Fields, set_state

OLD_RESIDUAL = 0.8

_OF_THE_GRID = ("observation_type", "aperture_size", "reward_delay", "slip", "obstacle_share")
_SURVEY = re.compile(r"\.survey\.(?=graph\.|spans$)")


def upgrade_header(header: Fields) -> Fields:
    """Bring a checkpoint's header of any version up to the newest."""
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
    """Upgrade a header to version 7.

    No game had a default teacher, and the waypoint games' own network was always residual.

    Those games also took the grid's keywords, as long as they had their default values, and
    played a user's maps at their own size.
    """
    settings = header["settings"] | ({} if header["teacher"] else {"imitation": 0})
    encoder = header["encoder"]
    if encoder["name"] == "graph":
        encoder = with_residual(encoder)
        settings["residual"] = encoder["residual"]
    if str(header["env_id"]).startswith("MarsWaypoints"):
        kept = {name: x for name, x in header["overrides"].items() if name not in _OF_THE_GRID}
        if header["env_id"] == "MarsWaypoints-v0" and header["levels"] == "maps":
            kept.setdefault("grid_size", header["map_shape"])
        header = header | {"overrides": kept}
    return header | {"settings": settings, "encoder": encoder}


def with_residual(encoder: Fields) -> Fields:
    return {"residual": OLD_RESIDUAL if encoder["view"] == "map" else 0.0} | encoder


def _header_5(header: Fields) -> Fields:
    """Upgrade a header to version 5.

    The rules for maps were stored as the large tier's id, and the keywords that they came to.
    """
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


def upgrade_encoder(fields: Fields) -> Fields:
    """Upgrade an encoder from when one class had the fields of all three."""
    if fields.get("aperture"):
        name = "forager"
    elif fields["view"] == "map" or any(map(fields.get, ["mask", "heading", "scale"])):
        name = "map"
    else:
        name = "plain"
    own = {"forager": ["aperture", "ground"], "map": ["mask", "heading", "scale"], "plain": []}
    kept = ["view", "actions", "agents", *own[name]]
    return {"name": name} | {field: fields[field] for field in kept if field in fields}


def upgrade_states(arrays: Fields, like: Any) -> Fields:
    """A run's arrays, with the fields that its game's states, which are `like` this, gained."""
    arrays = {_SURVEY.sub(".cache.", name): array for name, array in arrays.items()}
    explored = [name for name in arrays if name.endswith(".explored_bits")]
    if not explored:
        return arrays
    prefix = explored[0].removesuffix("explored_bits")
    stored = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
    state = object.__new__(type(like))
    set_state(state, stored | {"width": like.width})
    return arrays | {prefix + name: getattr(state, name) for name in ("size", "level", "tally")}
