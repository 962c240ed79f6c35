"""Keeps every released module path importable, for old programs and for pickles."""

import functools
import importlib
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

import wrapt

MOVED = {
    "batching": ["core.batching"],
    "bitmap": ["core.bitmap"],
    "checks": ["_host.checks"],
    "comparison": ["evaluation.comparison"],
    "config": ["variants.config", "variants.hosted"],
    "devices": ["_host.devices"],
    "files": ["_host.files"],
    "films": ["evaluation.films"],
    "lidar": ["core.lidar"],
    "maps": ["tasks.maps"],
    "observations": ["core.observations"],
    "reading": ["_host.reading", "_released.tables"],
    "replay": ["evaluation.replay", "_released.episodes"],
    "results": ["evaluation.results"],
    "rollout": ["core.policy", "_released.episodes"],
    "rules": ["core.rules", "core.contract"],
    "scenarios": ["tasks.specs", "_released.games"],
    "scoring": ["core.scoring", "_released.games"],
    "starts": ["_released.games"],
    "state": ["core.state"],
    "terrain": ["core.terrain"],
    "throughput": ["evaluation.throughput"],
}
"""A released module -> the modules that hold its names now."""

THINNED = {
    "adapters.gym": {"_Shared": "_released.gym"},
    "adapters.text_episode": {"transcript": "adapters.transcripts"},
    "core.scoring": {"_crash_first": "_released.pickled"},
    "variants.families": {"_Entered": "_released.pickled"},
    "core.bitmap": dict.fromkeys(["count_blocks", "only_cell"], "agents._bits"),
    "core.lidar": dict.fromkeys(["sweep_by_cell", "count_in_sight"], "_released.sweeps"),
    "core.rules": {"_reachable": "_released.pickled"},
    "evaluation": dict.fromkeys(["Suite", "scenario_suite", "rows_of"], "_released.episodes"),
    "variants.forager.game": {"ForagerGame": "_released.games"},
}
"""A module that is still there -> where each name that it has lost is now."""


def _forward(lost: dict[str, str], module: ModuleType) -> None:
    def find(attribute: str) -> Any:
        if attribute in lost:
            return getattr(importlib.import_module(f"mars_jax.{lost[attribute]}"), attribute)
        raise AttributeError(f"module {module.__name__!r} has no attribute {attribute!r}")

    vars(module)["__getattr__"] = find


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        package, _dot, module = name.partition(".")
        moved = package == "mars_jax" and module in MOVED
        return importlib.machinery.ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        paths = MOVED[module.__name__.partition(".")[2]]
        homes = [importlib.import_module(f"mars_jax.{path}") for path in paths]
        if len(homes) == 1:  # The same module, so that patching either path has its effect.
            sys.modules[module.__name__] = homes[0]
            return
        for home in reversed(homes):
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("_")})


def install() -> None:
    sys.meta_path.append(_Finder())
    for name, lost in THINNED.items():
        wrapt.register_post_import_hook(functools.partial(_forward, lost), f"mars_jax.{name}")
