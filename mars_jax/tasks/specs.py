"""Task specs: the JSON form in which the hosted environment describes an episode."""

from collections.abc import Mapping
from typing import Any

from mars_jax import tasks
from mars_jax.host import checks
from mars_jax.variants.hosted import HostedConfig

SPEC_KEYS = tuple(tasks.Task("small", 0).spec)
_LABELS = ("id", "seed", "difficulty")


def read_spec(spec: Mapping[str, Any]) -> tuple[str, int, HostedConfig]:
    """Check a task spec, and return its name, seed and rules.

    A key that is left out comes from the task that `id` names, else from the tier that
    `difficulty` names, else from the medium tier. Only a known task supplies a seed.
    """
    if not isinstance(spec, Mapping):
        raise ValueError(f"a task is an id or a spec (a JSON object), not {checks.brief(spec)}")
    for key in spec:
        checks.choice("spec key", key, SPEC_KEYS)
    name = spec.get("id", "custom")
    tier = spec.get("difficulty", "")
    for key, label in ("id", name), ("difficulty", tier):
        if not isinstance(label, str) or len(label) > 200:
            raise ValueError(
                f"{key} must be a string of at most 200 characters, not {checks.brief(label)}"
            )
    if task := tasks.by_id().get(name.strip().lower()):
        spec = {**task.spec, **spec}
    if "seed" not in spec:
        raise ValueError("the spec needs a seed, or the id of a task")
    tier = tier.strip().lower()
    if tier and tier not in tasks.TIERS and set(SPEC_KEYS) - set(spec) - set(_LABELS):
        checks.refuse_unused(
            f"the difficulty {checks.brief(tier)}", "it is no tier, so medium fills in"
        )
    base = tasks.CONFIGS.get(tier, tasks.CONFIGS["medium"])
    config = base.replace(**{key: value for key, value in spec.items() if key not in _LABELS})
    return name, checks.integer("seed", spec["seed"], 0, 2**32 - 1), config
