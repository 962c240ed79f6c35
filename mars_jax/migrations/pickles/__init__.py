"""Opening old pickles.

A pickle names each class by its module, so the old names are served from the tables in `names`.
The classes whose attributes have changed get a `__setstate__` from `attributes` as they load.
"""

import functools
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

import wrapt

from mars_jax.migrations.pickles.attributes import NEW, SETSTATE
from mars_jax.migrations.pickles.names import MOVED_MODULES, MOVED_NAMES, find


class _OldModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        moved = name.startswith("mars_jax.") and name.removeprefix("mars_jax.") in MOVED_MODULES
        return importlib.machinery.ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        home = MOVED_MODULES[module.__name__.removeprefix("mars_jax.")]
        sys.modules[module.__name__] = importlib.import_module(f"mars_jax.{home}")


def _prepare(name: str, module: ModuleType) -> None:
    def find_moved(attribute: str) -> Any:
        if attribute not in MOVED_NAMES[name]:
            raise AttributeError(f"module {module.__name__!r} has no attribute {attribute!r}")
        return find(MOVED_NAMES[name][attribute])

    if name in MOVED_NAMES:
        vars(module)["__getattr__"] = find_moved
    for cls, setstate in SETSTATE.get(name, {}).items():
        getattr(module, cls).__setstate__ = setstate
    for cls, upgraded in NEW.get(name, {}).items():
        kind = getattr(module, cls)
        kind.__new__ = upgraded(kind.__new__)


def install() -> None:
    sys.meta_path.append(_OldModules())
    for name in MOVED_NAMES.keys() | SETSTATE.keys() | NEW.keys():
        wrapt.register_post_import_hook(functools.partial(_prepare, name), f"mars_jax.{name}")
