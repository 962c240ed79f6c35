"""The registry builds an environment from its id."""

import functools
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mars_jax.host import checks
from mars_jax.variants.config import BaseConfig
from mars_jax.variants.forager.foragax import FORAGAX_IDS
from mars_jax.variants.ids import BUILT_IN

if TYPE_CHECKING:
    from mars_jax.env import MarsExplorer

ENV_CONFIGS: dict[str, BaseConfig] = dict(BUILT_IN)


def configure(env_id: str, /, **overrides: Any) -> BaseConfig:
    """The checked configuration of an id, with some keywords changed."""
    if isinstance(env_id, str) and env_id in FORAGAX_IDS and env_id not in ENV_CONFIGS:
        raise ValueError(f"{env_id} is Foragax's id; that world is {FORAGAX_IDS[env_id]!r} here")
    return ENV_CONFIGS[checks.choice("environment id", env_id, ENV_CONFIGS)].replace(**overrides)


def make(env_id: str, **overrides: Any) -> "MarsExplorer":
    """Build an environment. A bad id, keyword or value raises `ValueError`."""
    config = configure(env_id, **overrides)
    config.game()  # Some limits are only known once it is built.
    # gymnax loads seaborn and matplotlib, seconds that `evaluate` and the text tool can spare.
    from mars_jax.env import MarsExplorer

    return MarsExplorer(config, env_id)


def register(
    env_id: str,
    config: BaseConfig | str | Mapping[str, Any] = "MarsExplorer-Medium-v0",
    **overrides: Any,
) -> None:
    """Add an id: a configuration or another id, with some keywords changed.

    A mapping counts as keywords. Registering an id again replaces it, so that a notebook cell
    can be rerun, but the ids that ship with mars-jax never change.
    """
    if not isinstance(env_id, str) or not re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", env_id):
        raise ValueError(f"an environment id looks like 'MyMars-v0', not {checks.brief(env_id)}")
    if isinstance(config, Mapping):
        return register(env_id, **{**config, **overrides})
    config = (
        config.replace(**overrides)
        if isinstance(config, BaseConfig)
        else configure(config, **overrides)
    )
    if env_id in BUILT_IN and config != ENV_CONFIGS[env_id]:
        raise ValueError(f"{env_id} is built in and cannot change; give the new one its own id")
    ENV_CONFIGS[env_id] = config
    for name, share in ("gymnax", share_with_gymnax), ("gymnasium", share_with_gymnasium):
        if name in sys.modules:
            share(sys.modules[name])


def share_with_gymnax(gymnax: Any) -> None:
    """Let `gymnax.make` build every id, with the six values that its wrappers expect."""
    if not hasattr(gymnax, "register"):
        return  # Foragax needs gymnax 0.0.9, and its import must not fail on our account.
    for env_id in ENV_CONFIGS:
        if env_id not in gymnax.registered_envs:
            gymnax.register(
                env_id, functools.partial(make, env_id, step_api="terminated_truncated")
            )


def share_with_gymnasium(gymnasium: Any) -> None:
    """Let `gymnasium.make` and `gymnasium.make_vec` build every id."""
    for env_id in ENV_CONFIGS:
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="mars_jax.adapters.gym:GymEnv",
                vector_entry_point="mars_jax.adapters.gym:GymVectorEnv",
                kwargs={"env_id": env_id},
            )
