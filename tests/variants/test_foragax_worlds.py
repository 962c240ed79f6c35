import dataclasses

import gymnasium
import jax
import numpy as np
import pytest
from helpers import KEY

import mars_jax
from mars_jax import agents
from mars_jax.variants.forager import Biome, Kind, RandomFourier, Renewal

slow = pytest.mark.slow
TWO = "MarsForager-TwoBiomeLarge-v0"
RELEARNING = "MarsForager-Relearning-v0"
ASYMMETRIC = "MarsForager-Asymmetric-v0"
UNENDING = "MarsForager-Unending-v0"
# Of continual-foragax 0.55.0, over 200 random lives of 5,000 steps: the reward, the share of
# steps that pay and the share that are blocked, each with its standard error.
FORAGAX = {
    TWO: [(0.647, 0.009), (0.0830, 0.0008), (0, 0)],
    RELEARNING: [(-0.382, 0.008), (0.0768, 0.0006), (0.0879, 0.0006)],
    UNENDING: [(0, 0.0005), (0.0342, 0.0003), (0.1168, 0.0008)],
}


def wander(env, key, steps, keep):
    def step(state, action):
        _, after, reward, _, info = env.step(key, state, action)
        return after, keep(state, after, reward, info)

    moves = jax.random.randint(jax.random.fold_in(key, 1), (steps,), 0, 4)
    return jax.lax.scan(step, env.reset(key)[1], moves)[1]


@pytest.mark.parametrize("env_id", FORAGAX)
def test_a_random_walk_fares_as_in_foragax(env_id):
    def keep(before, after, reward, info):
        return reward, reward != 0, (before.position == after.position).all()

    env = mars_jax.make(env_id)
    lives = jax.jit(jax.vmap(lambda key: wander(env, key, 5000, keep)))(jax.random.split(KEY, 100))
    for found, (mean, error) in zip(lives, FORAGAX[env_id], strict=True):
        each = np.asarray(found).mean(1)
        assert abs(each.mean() - mean) <= 3 * np.hypot(error, each.std() / 10)


@slow
def test_counts_are_fixed_and_rewards_swap():
    env = mars_jax.make(RELEARNING)
    for seed in range(3):
        homes = np.asarray(env.reset(jax.random.key(seed))[1].homes)
        assert np.bincount(homes.ravel())[1:].tolist() == [32, 15, 15, 15, 15]
    assert env.game.rewards(249_999)[2:].tolist() == [4, -2, -8, -14]
    assert env.game.rewards(250_000)[2:].tolist() == [-14, -8, -2, 4]


@slow
@pytest.mark.parametrize(("timing", "times"), [("own", None), ("foragax", 1)])
def test_a_users_world_takes_renewal_centring_and_the_hint(timing, times):
    moss = Kind("moss", reward=RandomFourier(hold=10**6), respawn=3, random_color=True)
    salt = Kind("salt", reward=0.25, respawn=3)
    biomes = [
        Biome((0, 0), (3, 6), counts={moss: 9}, renewal=Renewal(20, times)),
        Biome((4, 0), (6, 6), {salt: 0.9}),
    ]
    parts = {"centred_rewards": True, "hint": (2, 5), "timing": timing, "observation_type": "rgb"}
    env = mars_jax.make(
        "MarsForager-TwoBiome-v0", grid_size=6, num_obstacles=0, biomes=biomes, **parts
    )

    def keep(before, after, reward, info):
        return before, after, reward, info["object"], env.get_obs(after)

    before, after, rewards, met, seen = jax.device_get(wander(env, KEY, 600, keep))
    eaten = (met == 1).cumsum()
    np.testing.assert_array_equal(after.renewals[:, 0], np.minimum(eaten // 20, times or 99))
    renewed = after.renewals[:, 0] > before.renewals[:, 0]
    assert renewed.any() and ((after.homes == 1).sum((1, 2)) == 9).all()
    np.testing.assert_array_equal((after.colors != before.colors).any((1, 2)), renewed)
    np.testing.assert_array_equal((after.waves[0] != before.waves[0]).any(1), renewed)

    def worth(states):
        table = np.full((600, 3), [0, 0, 0.25])
        table[:, 1] = jax.vmap(moss.reward)(states.clock, states.waves[0])
        return table, np.stack([(states.objects == kind).sum((1, 2)) for kind in (1, 2)], 1)

    table, counts = worth(before)
    centred = table[range(600), met] - (table[:, 1:] * counts).sum(1) / counts.sum(1)
    np.testing.assert_allclose(rewards, centred * (met > 0), atol=1e-5)
    table, counts = worth(after)
    hints = np.eye(2)[(table[:, 1:] * (counts > 0)).argmax(1)] * (after.time % 5 < 2)[:, None]
    np.testing.assert_array_equal(seen[:, 0, 0, 3:], hints)
    assert seen.shape[1:] == env.observation_space().shape


@pytest.mark.parametrize(("name", "first_move"), [("search_nearest", 3), ("search_oracle", 2)])
def test_the_searches_see_the_whole_world_and_its_wrap(name, first_move):
    env = mars_jax.make(TWO, aperture_size=1)
    homes = np.zeros((15, 15), np.uint8)
    homes[7, 3], homes[7, 11] = 3, 1  # An oyster two cells to the right, and a morel five left.
    state = dataclasses.replace(env.reset(KEY)[1], homes=homes, position=np.int32([1, 7]))
    assert getattr(agents, name).build(env.game).step(KEY, state, ())[0] == first_move


@slow
def test_long_lives_are_binned_and_plotted(cli, tmp_path):
    results = mars_jax.evaluate(
        agents.search_oracle, env_id=TWO, episodes=2, max_steps=2500, curves=True
    )
    for row in results.rows():
        curve = results.curves[row["task"]]
        assert (results.bin_steps, len(curve)) == (3, 834)
        assert 3 * curve[:-1].sum() + curve[-1] == pytest.approx(row["return"])
    words = "--env", TWO, "--episodes", 2, "--set", "max_steps=2500", "--agent", "search_oracle"
    assert cli("plot", *words, "--out", tmp_path / "a.svg")[0] == 0
    assert "reward per step" in (tmp_path / "a.svg").read_text()


@slow
def test_max_steps_truncates_a_gymnasium_forager():
    single, batch = gymnasium.make(TWO, max_steps=3), gymnasium.make_vec(TWO, 2, max_steps=3)
    for env, action in (single, 0), (batch, np.int32([0, 1])):
        env.reset(seed=0)
        assert [bool(np.all(env.step(action)[3])) for _ in range(3)] == [False, False, True]


def test_a_period_replaces_that_of_every_square_wave():
    game = mars_jax.make(RELEARNING, period=10).game
    assert [float(game.rewards(clock)[2]) for clock in (4, 5, 9, 10)] == [4, -14, -14, 4]
    with pytest.raises(ValueError, match="no reward in this world is a square wave"):
        mars_jax.make(TWO, period=10)


def test_only_one_biome_of_the_asymmetric_world_swaps():
    game = mars_jax.make(ASYMMETRIC).game
    assert game.rewards(99_999)[2:].tolist() == [4, -2, 10]
    assert game.rewards(100_000)[2:].tolist() == [-2, 4, 10]


def test_the_morels_strip_has_only_its_own_four_walls():
    keys = jax.random.split(KEY, 20)
    worlds = jax.vmap(mars_jax.make(ASYMMETRIC).game.reset)(keys)
    assert (worlds.obstacles[:, :, 16:20].sum((1, 2)) == 4).all()


def test_under_foragaxs_timing_what_cannot_be_collected_pays_nothing():
    def reward(timing):
        biome = Biome((0, 0), (3, 3), {Kind("moss", (0, 99, 0), 5, collectable=False): 1.0})
        env = mars_jax.make(TWO, grid_size=3, biomes=[biome], timing=timing)
        return env.step(KEY, env.reset(KEY)[1], 0)[2]

    assert (reward("foragax"), reward("own")) == (0, 5)


def test_the_unending_worlds_foods_share_a_channel():
    env = mars_jax.make(UNENDING, observation_type="object", hint=None)
    assert env.observation_space().shape[-1] == len(mars_jax.Cell) + 2  # Wall, and food.


@slow
def test_the_papers_nearest_search_eats_poison():
    ours, theirs = (
        mars_jax.evaluate(x, env_id=RELEARNING, episodes=2, max_steps=2000).summary()[RELEARNING]
        for x in (agents.search_nearest, agents.search_any)
    )
    assert theirs["reward_per_step"].mean < 0 < ours["reward_per_step"].mean
