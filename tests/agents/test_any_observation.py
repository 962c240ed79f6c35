"""What agents take for an observation: only ours when called directly, and any pytree in a game."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from helpers import KEY, SMALL

import mars_jax
from mars_jax import agents, registry, wrappers
from mars_jax.agents.learner.presets import default_settings
from mars_jax.agents.networks.actor_critic import Features
from mars_jax.agents.networks.encoders import Encoder
from mars_jax.agents.settings import GENERAL
from mars_jax.core.contract import BaseGame
from mars_jax.core.rules import decode_action, report
from mars_jax.core.spaces import Box
from mars_jax.core.state import GameState, Outcome
from mars_jax.core.terrain import Rectangles
from mars_jax.variants.config import Config

GRID = np.ones((11, 11), np.uint8)
GRID[0, 0] = mars_jax.Cell.ROVER
NOT_OBSERVATIONS = {
    "floats": GRID.astype(np.float32),
    "booleans": GRID == 1,
    "no rover": np.eye(11, dtype=np.uint8),
    "two rovers": np.maximum(GRID, GRID[::-1]),
    "an occupancy grid": np.where(GRID == 1, 100, -1).astype(np.int8),
    "noise": np.random.default_rng(0).random((11, 11, 3)),
    "a vector": GRID.ravel(),
    "a list": GRID.tolist(),
}


@pytest.mark.parametrize("name", ["frontier", "utility", "ppo", "scout", "minpos", "coordinated"])
@pytest.mark.parametrize("kind", NOT_OBSERVATIONS)
def test_what_is_no_observation_is_refused(name, kind):
    agent = getattr(agents, name)
    given = NOT_OBSERVATIONS[kind]
    if agent.drives_team and kind != "a list":
        given = np.stack([given, given])
    with pytest.raises(ValueError, match="observation"):
        agent(KEY, given)


def test_floats_are_refused_under_jit_and_behind_a_wrapper():
    with pytest.raises(ValueError, match="float32"):
        jax.jit(agents.frontier)(KEY, NOT_OBSERVATIONS["floats"])
    env = wrappers.FlattenObservation(mars_jax.make(SMALL))
    with pytest.raises(ValueError, match="not of one exploring rover"):
        mars_jax.evaluate(agents.frontier, env=env, episodes=1)


class Sight(NamedTuple):
    place: jax.Array
    goal: dict


@struct.dataclass
class WalkState(GameState):
    position: jax.Array
    time: jax.Array
    outcome: jax.Array


@dataclasses.dataclass(frozen=True)
class Halved(Encoder):
    name = "halved"

    @classmethod
    def of(cls, game, request):
        return Encoder.of(game, request) if request.view == "raw" else cls("flat")

    def of_one(self, observation, identity, size=None):
        return Features(observation.place / 2, jnp.array([False, False, True, True]))


@dataclasses.dataclass(frozen=True)
class Walk(BaseGame):
    """Each step to the right pays 1."""

    encoder: str = "plain"
    shape = (5, 5)
    terrain = Rectangles(0, (1, 1))

    def begin(self, obstacles, position, key=None):
        return WalkState(position, jnp.int32(0), jnp.int32(Outcome.RUNNING))

    def move(self, state, action, params, key=None):
        direction, valid = decode_action(action)
        outcome = jnp.int32(jnp.where(state.time == 3, Outcome.MAX_STEPS, Outcome.RUNNING))
        state = WalkState(state.position + direction, state.time + 1, outcome)
        return state, jnp.float32(direction[0]), report(state, 0, valid)

    def observe(self, state):
        return Sight(state.position, {"left": jnp.float32(4 - state.time)})

    def observation_space(self):
        return Sight(Box(-4, 4, (2,), np.int32), {"left": Box(0, 4, (), np.float32)})

    def training_defaults(self, on_cpu, own_network):
        small = {"total_steps": 3200, "num_envs": 8, "rollout_steps": 8, "hidden": (8,)}
        return small | {"learning_rate": 0.02, "reward_scale": 1}


@dataclasses.dataclass(frozen=True, kw_only=True)
class WalkConfig(Config):
    encoder: str = "plain"

    def game(self):
        return Walk(self.encoder)


class ReadsSight(nn.Module):
    @nn.compact
    def __call__(self, seen):
        x = nn.Dense(5)(jnp.append(seen.place, seen.goal["left"]))
        return x[:4], x[4]


@pytest.fixture
def walk(monkeypatch):
    monkeypatch.setattr(registry, "ENV_CONFIGS", dict(registry.ENV_CONFIGS))
    registry.register("Walk-v0", WalkConfig())
    return mars_jax.make("Walk-v0")


def test_a_pytree_goes_through_collect_evaluate_and_the_spaces(walk):
    def right_at_first(key, seen):
        return jnp.where(seen.goal["left"] > 1, 3, 0)

    steps = mars_jax.collect(right_at_first, walk, KEY, num_envs=2, steps=5)
    assert steps.obs.place[:, 0, 0].tolist() == [0, 1, 2, 3, 0]
    assert steps.next_obs.goal["left"][:, 0].tolist() == [3, 2, 1, 0, 3]
    for policy in right_at_first, mars_jax.PythonPolicy(lambda seen: 3 * (seen.place[0] < 3)):
        assert mars_jax.evaluate(policy, env=walk, episodes=1).rows()[0]["return"] == 3
    assert walk.observation_space().spaces["place"].shape == (2,)
    assert wrappers.FlattenObservation(walk).observation_space().shape == (3,)
    assert wrappers.ActionAndReward(walk).reset(KEY)[0].shape == (3 + 8,)

    single = gymnasium.make("Walk-v0")
    assert single.reset(seed=0)[0] in single.observation_space
    batch = gymnasium.make_vec("Walk-v0", 2, autoreset_mode="SameStep")
    batch.reset(seed=0)
    for _ in range(4):
        seen, *_, info = batch.step(np.array([3, 2]))
    assert seen in batch.observation_space
    assert info["final_obs"][1]["place"].tolist() == [-4, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "network"),
    [("plain", None), ("halved", None), ("plain", ReadsSight()), ("plain", agents.GRUNetwork(8))],
)
def test_a_game_with_its_own_encoder_and_defaults_trains_and_saves(
    walk, tmp_path, encoder, network
):
    env = mars_jax.make("Walk-v0", encoder=encoder)
    ppo = agents.PPO(env, network=network)
    assert (ppo.settings.num_envs, ppo.reader.read.name) == (8, encoder)
    agents.save(tmp_path / "policy.npz", ppo.policy(ppo.train(KEY)[0]))
    loaded = agents.load(tmp_path / "policy.npz", network)
    assert mars_jax.evaluate(loaded, env=env).summary()["Walk-v0"]["return"].mean > 3.5


def test_a_games_own_defaults_go_over_its_preset_or_else_over_the_general_ones():
    def defaults_of(values):
        class Own(Walk):
            def training_defaults(self, on_cpu, own_network):
                return values

        return default_settings(Own("plain"))

    assert defaults_of({"epochs": 7}) == GENERAL.replace(epochs=7)
    life = defaults_of({"preset": "life", "epochs": 7})
    assert (life.epochs, life.num_envs) == (7, 1)
    with pytest.raises(ValueError, match="unknown preset 'lives'"):
        defaults_of({"preset": "lives"})
