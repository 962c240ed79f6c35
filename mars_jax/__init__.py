"""MarsExplorer in JAX: a rover with a LIDAR uncovers an unknown grid.

Names load on first use, so that `mars-jax --help` need not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

from mars_jax import _released

if TYPE_CHECKING:
    from mars_jax import agents, registry, tasks, wrappers
    from mars_jax.adapters.text_episode import TextEpisode
    from mars_jax.core.level import Level, stack_levels
    from mars_jax.core.observations import Cell
    from mars_jax.core.policy import PythonPolicy, Recurrent
    from mars_jax.core.state import Action, EnvParams, EnvState, Outcome
    from mars_jax.env import MarsExplorer
    from mars_jax.evaluation import collect, evaluate
    from mars_jax.evaluation.comparison import aggregate, compare
    from mars_jax.evaluation.plotting import plot
    from mars_jax.evaluation.results import Results
    from mars_jax.registry import make
    from mars_jax.tasks.maps import load_map, load_maps

__all__ = [
    "Action",
    "Cell",
    "EnvParams",
    "EnvState",
    "Level",
    "MarsExplorer",
    "Outcome",
    "PythonPolicy",
    "Recurrent",
    "Results",
    "TextEpisode",
    "agents",
    "aggregate",
    "collect",
    "compare",
    "evaluate",
    "load_map",
    "load_maps",
    "make",
    "plot",
    "registry",
    "stack_levels",
    "tasks",
    "wrappers",
]

_HOMES = {
    "Action": "core.state",
    "Cell": "core.observations",
    "EnvParams": "core.state",
    "EnvState": "core.state",
    "Level": "core.level",
    "MarsExplorer": "env",
    "Outcome": "core.state",
    "PythonPolicy": "core.policy",
    "plot": "evaluation.plotting",
    "Recurrent": "core.policy",
    "Results": "evaluation.results",
    "TextEpisode": "adapters.text_episode",
    "aggregate": "evaluation.comparison",
    "collect": "evaluation",
    "compare": "evaluation.comparison",
    "load_maps": "tasks.maps",
    "evaluate": "evaluation",
    "load_map": "tasks.maps",
    "make": "registry",
    "stack_levels": "core.level",
}
_FOLDERS = ("adapters", "core", "env", "evaluation", "render", "variants")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"mars_jax.{_HOMES[name]}"), name)
    if name in __all__ or name in _released.MOVED or name in _FOLDERS:
        return importlib.import_module(f"mars_jax.{name}")
    raise AttributeError(f"module 'mars_jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_FOLDERS])


_released.install()
# Each runs at once if its package is loaded already, and otherwise when it is.
wrapt.register_post_import_hook("mars_jax.registry:share_with_gymnax", "gymnax")
wrapt.register_post_import_hook("mars_jax.registry:share_with_gymnasium", "gymnasium")
