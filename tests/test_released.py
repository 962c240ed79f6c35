"""What has been released keeps working: names, dynamics and pickles."""

import dataclasses
import enum
import importlib
import inspect
import json
import pickle

import click
import jax
import numpy as np
import pytest
from flax import serialization
from helpers import DATA, SMALL, recordings
from trajectories import fingerprint

import mars_jax

NAMES = [
    entry
    for path in DATA.glob("released_names*.json")
    for entry in json.loads(path.read_text()).items()
]
EXTRAS = {"guard": "starlette", "ors": "openreward", "mcp_server": "mcp"}
EXTRAS["inspect_task"] = "inspect_ai"


def assert_holds(thing, path, then):
    for part in filter(None, path.split(".")):
        if dataclasses.is_dataclass(thing) and part in thing.__dataclass_fields__:
            return
        thing = getattr(thing, part)
    if isinstance(thing, click.Command):
        assert set(then["options"]) <= {flag for option in thing.params for flag in option.opts}
    elif isinstance(thing, enum.EnumType):  # Its signature is Python's, and differs by version.
        assert [thing(value=member.value) for member in thing] == list(thing)
    elif then.get("parameters"):
        positional, keywords, required = then["parameters"]
        now = inspect.signature(thing).parameters.values()
        named = [p for p in now if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        ordered = [p.name for p in named if p.kind != p.KEYWORD_ONLY]
        assert ordered[: len(positional)] == positional, path
        assert set(keywords) <= {p.name for p in named}, path
        assert {p.name for p in named if p.default is p.empty} <= set(required), path


@pytest.mark.parametrize("module", sorted({name.partition(":")[0] for name, _ in NAMES}))
def test_released_names_import_and_take_their_arguments(module):
    if needed := EXTRAS.get(module.removeprefix("mars_jax.adapters.")):
        pytest.importorskip(needed)
    for name, then in NAMES:
        if name.startswith(f"{module}:"):
            assert_holds(importlib.import_module(module), name.partition(":")[2], then)


def test_an_old_path_gives_the_same_objects():
    from mars_jax import config, films, state

    assert films is mars_jax.evaluation.films and state.EnvState is mars_jax.EnvState
    assert isinstance(mars_jax.make(SMALL).config, config.HostedConfig) and config.MAX_SIDE == 1024


@pytest.mark.slow
@pytest.mark.parametrize("then", recordings("trajectories"), ids=lambda then: then["id"])
def test_released_ids_give_the_same_trajectories(then):
    now = fingerprint(then["id"], **then["overrides"])
    assert now["digest"] == then["digest"]
    assert now["sums"] == pytest.approx(then["sums"], rel=1e-5)


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((DATA / "pickles_v1.pkl").read_bytes())


@pytest.mark.parametrize("env_id", [SMALL, "MarsExplorer-Classic-v0", "MarsForager-TwoBiome-v0"])
def test_pickled_envs_params_and_states_go_on(stored, env_id):
    then, key = stored[env_id], jax.random.key(1)
    assert then["env"] == mars_jax.make(env_id, **then["overrides"])
    obs, _, reward, *_ = then["env"].step(key, then["state"], 1, then["params"])
    np.testing.assert_array_equal(obs, then["next_observation"])
    assert reward == then["next_reward"] == then["game"].move(then["state"], 1, then["params"])[1]


def test_other_pickles_open(stored):
    then = stored["others"]
    obs, *_ = then["wrapped"].step(jax.random.key(1), then["wrapped_state"], 3)
    assert obs.shape == (121,) and then["map"].start == (1, 0)
    np.testing.assert_array_equal(then["scenario"].first_state().obstacles, then["task"].obstacles)
    assert then["results"].summary()["small"]["success"].mean == 1


@pytest.fixture(scope="module")
def stored_v2():
    return pickle.loads((DATA / "pickles_v2.pkl").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["set", "big", "plain", "family", "forager"])
def test_pickled_sets_big_states_and_levels_go_on(stored_v2, name):
    then, key = stored_v2[name], jax.random.key(1)
    env, first = then["env"], then["env"].reset(key)[1]
    for state in then["state"], serialization.from_bytes(first, then["flax"]):
        assert jax.tree.structure(state) == jax.tree.structure(first)
        assert state.coverage == pytest.approx(then["coverage"])
        obs, _, reward, *_ = env.step(key, state, 1, then["params"])
        np.testing.assert_array_equal(obs, then["next_observation"])
        assert reward == then["next_reward"]
    assert then["game"] == env.game
    np.testing.assert_array_equal(env.reset_level(then["level"])[1].position, first.position)


def test_pickled_maps_text_episodes_and_gymnasium_envs_go_on(stored_v2):
    then = stored_v2["others"]
    assert then["map"].start == (1, 0) and then["map"].obstacles.sum() == 1
    assert repr(then["stack"][0]) == repr(then["level"])
    assert then["episode"].move("down").text == then["next_text"]
    np.testing.assert_array_equal(then["gym"].step(3)[0], then["gym_next"])
    np.testing.assert_array_equal(then["vector"].step([3, 1])[0], then["vector_next"])
