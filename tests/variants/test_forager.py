import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, RIGHT, SMALL, read_jsonl, walk
from scipy import stats

import mars_jax
from mars_jax import agents, render
from mars_jax.variants.forager import CONFIGS, Biome, Delay, Kind, Sine, Zones

TWO_BIOME = "MarsForager-TwoBiome-v0"
RED = (200, 0, 0)


def world(*rows, kinds=None, **overrides):
    """A drawn map on which each letter is a one-cell biome of `kinds[letter]`."""
    symbols = np.array([list(row) for row in rows])
    places = {
        symbol: np.argwhere(symbols == symbol)[:, ::-1].tolist() for symbol in np.unique(symbols)
    }
    biomes = [
        Biome((x, y), (x + 1, y + 1), {kind: 1})
        for s, kind in (kinds or {}).items()
        for x, y in places[s]
    ]
    env = mars_jax.make(
        TWO_BIOME,
        **{"grid_size": symbols.shape, "biomes": biomes, "observation_type": "grid"} | overrides,
    )
    return env, env.reset_map(symbols == "#", start=places["@"][0])[1]


def present(env, state, moves):
    """How many objects are on the map after each move."""
    return [int(((state := walk(env, state, move)[0]).objects > 0).sum()) for move in moves]


def test_collecting_and_respawning():
    env, state = world("@a", "..", kinds={"a": Kind("a", reward=3, respawn=4)})
    assert walk(env, state, "RLRLLR")[1] == [3, 0, 0, 0, 0, 3]
    assert present(env, state, "RLLLLL") == [0, 0, 0, 0, 1, 1]
    assert present(env, state, "RRRRRRD") == [0] * 6 + [1]  # It waits for the rover to leave.


def test_what_is_not_collectable_pays_on_each_entry():
    env, state = world("@a", "..", kinds={"a": Kind("a", reward=-1, collectable=False)})
    assert walk(env, state, "RRLR")[1] == [-1, 0, 0, -1]


def test_walls_rocks_and_edges_block_but_time_passes():
    env, state = world("@w.", "#..", kinds={"w": Kind("w", blocking=True)})
    after, rewards, infos = walk(env, state, "RDLU")
    assert (after.position.tolist(), int(after.time), rewards) == ([0, 0], 4, [0] * 4)
    assert not any(info["terminated"] or info["truncated"] for info in infos)
    assert not env.action_mask(state).any()


def test_expiry_takes_an_object_away_for_a_while():
    env, state = world("@.w", "...", kinds={"w": Kind("w", blocking=True, expiry=3, respawn=2)})
    assert present(env, state, "UUUUUUUU") == [1, 1, 0, 0, 1, 1, 1, 0]
    assert [walk(env, state, moves)[0].position[0] for moves in ("RR", "UURR")] == [1, 2]


@pytest.mark.slow
def test_digestion_and_reward_delay_add_up():
    kinds = {"a": Kind("a", reward=5, digestion=2), "b": Kind("b", reward=1)}
    assert walk(*world("@ab", "...", kinds=kinds), "RRUU")[1] == [0, 1, 5, 0]
    assert walk(*world("@ab", "...", kinds=kinds, reward_delay=1), "RRUU")[1] == [0, 0, 1, 5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "row"),
    [
        ({}, [4, 4, 3, 2, 0]),
        ({"occlusion": False}, [4, 4, 3, 2, 5]),
        ({"wrap": True}, [0, 2, 3, 2, 0]),
        ({"wrap": True, "occlusion": False}, [1, 2, 3, 2, 5]),
    ],
)
def test_sight_is_blocked_unless_turned_off_and_can_wrap(overrides, row):
    env, state = world("@#a.#", ".....", ".....", kinds={"a": Kind("a")}, **overrides)
    assert env.get_obs(state)[2].tolist() == row
    assert walk(env, state, "U")[0].position.tolist() == [0, 2 if overrides.get("wrap") else 0]


@pytest.mark.slow
def test_on_open_ground_the_whole_aperture_is_in_sight():
    for side in 3, 5, 11, 21:
        env = mars_jax.make(TWO_BIOME, num_obstacles=0, aperture_size=side, observation_type="grid")
        assert env.reset(KEY)[0].all()


def test_colour_hides_what_object_shows():
    kinds = {"a": Kind("a", RED, 1), "b": Kind("b", RED, -1)}
    for kind, alike in ("color", True), ("object", False):
        env, state = world("a@b", "...", kinds=kinds, observation_type=kind)
        observation = env.get_obs(state)
        assert np.array_equal(observation[2, 1], observation[2, 3]) == alike
        assert (observation.sum(-1) == 1).all()


def collect_once(kind, stop, count=4000):
    """States just after collecting the one object of a biome from (1, 0) to `stop`."""
    env = mars_jax.make(
        TWO_BIOME,
        grid_size=4,
        num_obstacles=0,
        start=(0, 0),
        biomes=[Biome((1, 0), stop, {kind: 0})],
    )

    def collect(key):
        _, state = env.reset(key)
        return env.step(key, state.replace(homes=state.homes.at[0, 1].set(1)), RIGHT)[1]

    return jax.device_get(jax.jit(jax.vmap(collect))(jax.random.split(KEY, count)))


@pytest.mark.slow
def test_delays_and_places_have_their_distributions():
    states = collect_once(Kind("a", respawn=Delay.uniform(5, 9), anywhere=True), (4, 2))
    delays, counts = np.unique(states.timers.max((1, 2)), return_counts=True)
    assert delays.tolist() == [5, 6, 7, 8, 9] and stats.chisquare(counts).pvalue > 1e-3
    homes = states.homes.sum(0)
    assert (
        homes[:2, 1:].sum() == homes.sum() == 4000
        and stats.chisquare(homes[:2, 1:].ravel()).pvalue > 1e-3
    )
    delays = collect_once(Kind("a", respawn=Delay.normal(3000, 300)), (2, 1)).timers[:, 0, 1]
    assert stats.kstest(delays, stats.norm(3000, 300).cdf).pvalue > 1e-3


@pytest.mark.slow
def test_frequencies_and_the_random_shift():
    biome = Biome((0, 0), (5, 10), {Kind("a"): 0.1, Kind("b"): 0.5, Kind("c"): 0.2})
    env = mars_jax.make(TWO_BIOME, num_obstacles=0, biomes=[biome], random_shift_max_steps=3)
    states = jax.vmap(env.reset)(jax.random.split(KEY, 400))[1]
    counts = np.bincount(np.ravel(states.objects[:, :10, :5]))
    assert stats.chisquare(counts, 20_000 * np.array([0.2, 0.1, 0.5, 0.2])).pvalue > 1e-3
    assert (states.objects > 0).sum() == counts[1:].sum()
    assert np.unique(states.clock).tolist() == [0, 1, 2, 3] and not states.time.any()


@pytest.mark.slow
def test_biomes_as_the_terrain_of_an_exploration_env():
    rock = Kind("rock", blocking=True)
    zones = Zones([Biome((0, 0), (11, 5), {rock: 0.4}), Biome((0, 5), (11, 11), {rock: 0.05})])
    density = jax.vmap(mars_jax.make(SMALL, terrain=zones).reset)(jax.random.split(KEY, 500))[
        1
    ].obstacles.mean(0)
    assert (density[2:5].mean(), density[5:].mean()) == pytest.approx((0.4, 0.05), abs=0.015)
    assert not density[[0, 0, 1], [0, 1, 0]].any()


def test_the_clock_is_exact_past_float32():
    env, state = world("@a", "..", kinds={"a": Kind("a", reward=Sine(period=4), collectable=False)})
    after, rewards, _ = walk(env, state.replace(clock=jnp.int32(2**30 + 1)), "RLR")
    assert rewards == pytest.approx([1, 0, -1]) and after.clock == 2**30 + 4


@pytest.mark.slow
def test_a_million_steps_lose_no_object_in_constant_memory():
    env = mars_jax.make(TWO_BIOME, wrap=True, occlusion=False)
    _, first = env.reset(KEY)
    moves = np.random.default_rng(0).integers(4, size=1000)

    def run(steps):
        def step(i, carry):
            _, state, _, _, info = env.step(
                KEY, carry[0], jnp.asarray(moves)[(i + i // 1000) % 1000]
            )
            return state, carry[1] + (info["object"] > 0)

        return (
            jax.jit(lambda state: jax.lax.fori_loop(0, steps, step, (state, 0)))
            .lower(first)
            .compile()
        )

    short, long = run(1000), run(10**6)
    assert short.memory_analysis().temp_size_in_bytes == long.memory_analysis().temp_size_in_bytes
    last, collected = long(first)
    assert last.time == 10**6 and collected > 10_000 and not np.array_equal(last.homes, first.homes)
    biomes = env.game.zones.index(env.game.shape)
    assert sorted(np.ravel(last.homes + 10 * biomes)) == sorted(np.ravel(first.homes + 10 * biomes))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", CONFIGS)
@pytest.mark.in_ci("TwoBiome")
def test_every_render_mode(env_id):
    env = mars_jax.make(env_id)
    _, state = env.reset(KEY)
    pictures = {
        mode: env.render(state, render_mode=mode, scale=4)
        for mode in render.picture_modes(env.game)
    }
    assert {"world_reward", "aperture_reward"} < set(pictures)
    for mode, picture in pictures.items():
        height, width = (5, 5) if mode.startswith("aperture") else env.game.shape
        assert (picture.shape, picture.dtype) == ((4 * height, 4 * width, 3), np.uint8)
    # Without occlusion there is no fog for `world_true` to lift.
    assert len({picture.tobytes() for picture in pictures.values()}) == 4 + env.config.occlusion
    assert env.game.zones.kinds[0].name in env.render(state)


def test_reward_pictures_follow_the_schedule():
    env = mars_jax.make("MarsForager-SquareWave-v0")
    _, state = env.reset(KEY)
    y, x = np.argwhere(np.asarray(state.objects) == 1)[0]
    early, late = (
        env.render(state.replace(clock=jnp.int32(clock)), render_mode="world_reward", scale=8)[
            8 * y, 8 * x
        ]
        for clock in (0, 1000)
    )
    assert early[2] > early[0] and late[0] > late[2]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [name for name in CONFIGS if CONFIGS[name].timing == "own"])
@pytest.mark.in_ci("SquareWave")
def test_greedy_beats_random(env_id):
    greedy, random = (
        mars_jax.evaluate(agent, env_id=env_id, episodes=16, max_steps=2000).summary()[env_id][
            "reward_per_step"
        ]
        for agent in (agents.greedy, agents.random)
    )
    assert greedy.low > max(random.high, 0)


@pytest.mark.slow
def test_train_and_eval_report_reward_per_step(cli, mistake, tmp_path):
    status, out, _ = cli(
        "train", "--env", TWO_BIOME, "--steps", 8192, "--ppo", "hidden=8", "--out", tmp_path / "run"
    )
    assert status == 0 and "reward per step" in out
    command = ["eval", "--env", TWO_BIOME, "--episodes", 2, "--agent", tmp_path / "run"]
    status, out, _ = cli(*command, "--out", tmp_path / "rows.jsonl")
    row = read_jsonl(tmp_path / "rows.jsonl")[0]
    assert (
        status == 0 and "reward_per_step" in out and row["reward_per_step"] == row["return"] / 1000
    )
    assert "not trained on observations of shape" in mistake(*command, "--set", "aperture_size=3")
    assert "greedy plays the MarsForager ids" in mistake("eval", "--agent", "greedy")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: mars_jax.make(TWO_BIOME, grid_size=10), "is off the 10×10 map"),
        (
            lambda: Biome((0, 0), (2, 2), {Kind("a"): 0.6, Kind("b"): 0.5}),
            "sum to 1 at most, not 1.1",
        ),
        (lambda: Biome((2, 0), (2, 2)), "has no cells"),
        (lambda: Kind("a", color="red"), "color must be"),
        (lambda: Delay.uniform(9, 3), "high must be from 9"),
    ],
)
def test_mistakes_are_named(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
