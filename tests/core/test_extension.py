"""The seams that the manual offers: games and sensors of a user's own, and overridden methods."""

import ast
import copy
import dataclasses
import pickle
import runpy

import chex
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization
from gymnasium.utils.env_checker import check_env
from helpers import KEY, LARGE, ROOT, SMALL

import mars_jax
from mars_jax import agents, registry
from mars_jax.core.rules import Game
from mars_jax.kernels import bitmap


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(registry, "ENV_CONFIGS", dict(registry.ENV_CONFIGS))

    def run(name):
        path = ROOT / "examples" / f"{name}.py"
        assert len(path.read_text().splitlines()) < 60
        names = [getattr(node, "attr", "") for node in ast.walk(ast.parse(path.read_text()))]
        assert not any(name.startswith("_") for name in names) and "._" not in path.read_text()
        runpy.run_path(str(path))

    yield run
    for env_id in "Drilling-v0", "MarsDrone-v0":
        gymnasium.registry.pop(env_id, None)


def trained_against_random(env_id, tmp_path, reward_scale):
    env = mars_jax.make(env_id)
    settings = agents.Settings(
        total_steps=30_000, num_envs=32, hidden=32, reward_scale=reward_scale, learning_rate=5e-3
    )
    ppo = agents.PPO(env, settings)
    policies = {
        "a.csv": lambda key, obs: jax.random.randint(key, (), 0, env.num_actions),
        "b.jsonl": ppo.policy(jax.jit(ppo.train)(KEY)[0]),
    }
    for name, policy in policies.items():
        results = mars_jax.evaluate(policy, env_id=env_id, episodes=16, record_moves=True)
        results.save(tmp_path / name)
        assert mars_jax.Results.load(tmp_path / name).rows() == results.rows()
    check_env(gymnasium.make(env_id).unwrapped, skip_render_check=True)
    return mars_jax.compare(*(tmp_path / name for name in policies)).summary()[env_id]


@pytest.mark.slow
def test_a_new_game_runs_everywhere(example, tmp_path, capsys):
    example("own_game")
    assert "cores" in capsys.readouterr().out
    gained = trained_against_random("Drilling-v0", tmp_path, 0.1)
    assert list(gained) == ["return", "cores"] and gained["cores"].low > 0
    assert gymnasium.make_vec("Drilling-v0", 2).single_action_space.n == 5


@pytest.mark.slow
def test_a_new_sensor_runs_everywhere(example, tmp_path):
    example("own_sensor")
    assert mars_jax.make("MarsDrone-v0").reset(KEY)[1].explored.sum() == 16
    assert trained_against_random("MarsDrone-v0", tmp_path, 0.01)["coverage"].low > 0


def subclassed(cls):
    env = mars_jax.make(SMALL, max_steps=1)
    return cls(**vars(env.game)), env.default_params


def test_begin_and_move_can_be_overridden():
    class Late(Game):
        def begin(self, obstacles, position, key=None):
            return super().begin(obstacles, position, key).replace(time=jnp.int32(7))

        def move(self, state, action, params, key=None):
            state, reward, info = super().move(state, action, params, key)
            return state, reward + 1000, info

    game, params = subclassed(Late)
    state = game.reset(KEY)
    assert state.time == game.reset_level(mars_jax.tasks.Task("small", 0).level).time == 7
    moved = game.step(KEY, state, 3, params)
    assert moved.reward > 999 and (moved.last.time, moved.state.time) == (8, 7)


def test_reset_can_be_overridden():
    class Late(Game):
        def reset(self, key, params=None):
            return super().reset(key, params).replace(time=jnp.int32(7))

    game, params = subclassed(Late)
    assert game.step(KEY, game.reset(KEY), 3, params).state.time == 7


def test_no_way_of_making_a_state_leaves_its_coverage_stale():
    env = mars_jax.make(LARGE, grid_size=128)
    state = env.reset(KEY)[1]
    whole = bitmap.pack(jnp.ones((128, 128), bool))
    made = [
        dataclasses.replace(state, explored_bits=whole),
        state.replace(explored_bits=whole),
        mars_jax.EnvState(**vars(state) | {"explored_bits": whole}),
    ]
    for each in [*made, copy.copy(made[0]), pickle.loads(pickle.dumps(made[0]))]:
        assert each.coverage == 1 and env.step_env(KEY, each, 3)[2] == 400
    mapped = jax.tree.map(lambda leaf: whole if leaf is state.explored_bits else leaf, state)
    assert mapped.coverage == 1


def test_every_level_has_one_structure(tmp_path):
    env = mars_jax.make(SMALL)
    (tmp_path / "map.txt").write_text("\n".join(["." * 11] * 11))
    drawn, loaded = env.sample_level(KEY), mars_jax.load_map(tmp_path / "map.txt")
    levels = mars_jax.stack_levels([drawn, loaded])
    kinds = [drawn, loaded, levels, mars_jax.Level(np.zeros((11, 11), bool)), levels[0]]
    kinds.append(env.sample_level(KEY, env.default_params.replace(levels=levels)))
    assert len({jax.tree.structure(level) for level in kinds}) == 1
    for level in kinds:
        chex.assert_trees_all_equal(
            serialization.from_bytes(level, serialization.to_bytes(level)), level
        )
        assert np.all(level.attainable_coverage() > 0.9)
    written = jax.jit(lambda levels, i: levels.at[i].set(drawn))(levels, 1)
    np.testing.assert_array_equal(written[1].obstacles, drawn.obstacles)
    small = levels.at[0].set(mars_jax.Level(np.eye(3, dtype=bool), (1, 0)))[0]
    assert repr(small) == "#@.\n.#.\n..#"
