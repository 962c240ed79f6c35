import jax
import numpy as np
import oracle
import pytest
from helpers import KEY, LARGE, MEDIUM, SMALL, actions, cells, drawn, recordings, termination
from scipy import ndimage
from team_oracle import Team

import mars_jax
from mars_jax import tasks
from mars_jax.variants import rovers

CHOICES = {
    "num_rovers": [1, 2, 3, 5, None],
    "field_of_view": [None, None, 1, 90, 135, 360],
    "radio_range": [None, 0, 1.5, 4],
    "contact": ["pass", "block"],
    "spread": [False, True],
    "crash": ["end", "block", "block"],
    "ray_dropout": [None, None, None, 1],
    "slip": [None, 0.3],
    "coverage_of": ["all", "reachable"],
    "aperture_size": [-1, -1, 5],
    "observation_type": ["grid", "grid", "gray", "object", "rgb", "image"],
    "lidar_range": [1, 3, 5],
    "lidar_channels": [7, 32, 40],
    "grid_size": [(7, 9), (6, 35), (140, 70)],
}


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.slow] * (seed not in (0, 2))) for seed in range(24)],
)
@pytest.mark.in_ci("[1]", "[3]", "[4]", "[5]")
def test_any_mix_of_options_agrees_with_the_oracle(seed):
    random = np.random.default_rng(seed)
    rules = {name: values[random.integers(len(values))] for name, values in CHOICES.items()}
    rules |= {"max_steps": 25, "collision_reward": -7, "out_of_bounds_reward": -3}
    if alone := rules["num_rovers"] is None:
        rules |= {"radio_range": None, "contact": "pass", "spread": False}
    env = mars_jax.make(SMALL, **rules)
    scale, count = env.game.view.scale(env.game.shape), rules["num_rovers"] or 1
    for episode in range(5):
        size = np.array(rules["grid_size"]) - random.integers(3, size=2)
        obstacles, start = random.random(size) < 0.15, random.integers(size)
        obstacles[tuple(start)] = False
        level = mars_jax.Level(obstacles, start[::-1])
        seen, state = env.reset_level(level, key=jax.random.key(episode))
        regions = ndimage.label(~obstacles)[0]
        region = cells(regions == regions[tuple(start)])
        positions = list(map(tuple, np.reshape(state.position, (-1, 2)).tolist()))
        assert positions[0] == tuple(start[::-1]) and set(positions) <= region
        assert rules["spread"] or len(set(positions)) == 1
        counted = region if rules["coverage_of"] == "reachable" else cells(np.ones(size))
        team = Team(cells(obstacles), positions, rules | {"size": size}, counted)
        for step in range(27):
            for i, one in enumerate(seen[None] if alone else seen):
                found = env.game.view.decode(np.asarray(one), scale)
                np.testing.assert_array_equal(found, team.observe(i, env.game.shape))
            masks = np.reshape(env.action_mask(state), (count, -1))
            weights = np.where(masks, 1, 0.02 if rules["crash"] == "end" else 0.5)
            asked = np.int32([random.choice(len(w), p=w / w.sum()) for w in weights])
            key = jax.random.key(100 * episode + step)
            seen, state, reward, _, info = env.step_env(key, state, asked[0] if alone else asked)
            made = np.ravel(info.get("action", asked))
            assert (made[asked == 4] == 4).all()
            expected, each, crashed = team.move(made.tolist())
            assert float(reward) == pytest.approx(expected, abs=1e-4)
            assert (int(state.time), termination(state)) == (team.steps, team.termination)
            assert cells(state.explored) == team.explored
            if not alone:
                assert (info["rover_cells"].tolist(), info["crashed"].tolist()) == (each, crashed)
                assert (info["overlap"], info["imbalance"]) == pytest.approx(
                    team.measures(), abs=1e-5
                )


@pytest.mark.parametrize(
    "name", ["task_episodes", pytest.param("custom_episodes", marks=pytest.mark.slow)]
)
def test_a_team_of_one_is_the_single_rover_on_the_recordings(name):
    for record in recordings(name):
        if spec := dict(record.get("spec", {})):
            seed = spec.pop("seed")
            env = mars_jax.make(SMALL, num_rovers=1, **spec)
            _, state = env.reset_map(env.config.rectangles.from_seed(seed, spec["grid_size"]))
        else:
            task = tasks.get_task(record["task"])
            env = mars_jax.make(task.env_id, num_rovers=1)
            _, state = env.reset_task(task.index)
        rewards = []
        for action in actions(record["moves"]):
            seen, state, reward, *_ = env.step_env(KEY, state, np.int32([action]))
            rewards.append(float(reward))
        np.testing.assert_allclose(rewards, record["rewards"], atol=1e-4)
        assert ["".join("?.#@"[x] for x in row) for row in seen[0].tolist()] == record["final_map"]
        assert (termination(state), state.time) == (record["termination"], record["steps"])


@pytest.mark.slow
def test_each_ray_is_lost_with_its_chance_and_the_first_scan_is_whole():
    env, state = drawn(
        *["." * 11] * 5, "....@......", *["." * 11] * 5, lidar_channels=4, ray_dropout=0.3
    )
    assert cells(state.explored) == oracle.scan(set(), 11, 11, (4, 5), 4, 4)
    after = jax.vmap(lambda key: env.step_env(key, state, 3)[1])(jax.random.split(KEY, 2000))
    up, down = after.explored[:, 1, 5], after.explored[:, 9, 5]
    assert [up.mean(), down.mean(), (up & down).mean()] == pytest.approx([0.7, 0.7, 0.49], abs=0.04)


def test_one_invalid_action_voids_the_step():
    env = mars_jax.make(SMALL, num_rovers=1)
    _, state = env.reset_task(0)
    _, after, reward, _, info = env.step_env(KEY, state, np.int32([5]))
    assert info["invalid_action"] and reward == 0 and after.time == 0
    with pytest.raises(ValueError, match=r"shape \(1,\)"):
        env.step(KEY, state, 1)


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (LARGE, {"num_rovers": 0}, "leave it out"),
        (LARGE, {"num_rovers": 33}, "32"),
        (LARGE, {"radio_range": 3}, "give num_rovers"),
        (LARGE, {"field_of_view": 361}, "360"),
        ("MarsExplorer-Classic-v0", {"num_rovers": 2}, "tiers and the families"),
        ("MarsForager-Big-v0", {"field_of_view": 90}, "tiers and the families"),
    ],
)
def test_refusals_say_what_to_use(env_id, keywords, message):
    with pytest.raises(ValueError, match=message):
        mars_jax.make(env_id, **keywords)


def test_what_takes_one_rover_points_elsewhere():
    import gymnasium

    with pytest.raises(ValueError, match="pettingzoo"):
        gymnasium.make(SMALL, num_rovers=2)
    with pytest.raises(ValueError, match="evaluate"):
        mars_jax.TextEpisode("mars_small_0000", num_rovers=2)


@pytest.mark.slow
def test_pictures_give_each_rover_a_colour_and_show_links():
    def picture(**keywords):
        env = mars_jax.make(MEDIUM, num_rovers=3, spread=True, field_of_view=90, **keywords)
        state = jax.device_get(env.reset_task(0)[1]) if not keywords else first
        if keywords:
            state = state.replace(known_bits=state.own_bits)
        return state, env.render(state, render_mode="world")

    first, plain = picture()
    assert all((plain == color).all(-1).any() for color in rovers.drawing.COLORS[:3])
    assert (picture(radio_range=0)[1] == plain).all() and (
        picture(radio_range=99)[1] != plain
    ).any()
