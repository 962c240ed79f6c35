"""A second plain call of a public function compiles nothing, as a notebook needs."""

import contextlib
import functools

import jax
import numpy as np
import pytest
from helpers import KEY, SMALL

import mars_jax
from mars_jax import agents, wrappers
from mars_jax.agents import planners
from mars_jax.agents.learner.recipe import Recipe
from mars_jax.agents.learner.runs import Run
from mars_jax.agents.networks import actor_critic
from mars_jax.core.policy import Reads
from mars_jax.variants import families

FORAGER = "MarsForager-TwoBiome-v0"
OPEN = np.zeros((11, 11), bool)


@contextlib.contextmanager
def compilations():
    """Yields the list of the programs that are lowered meanwhile."""
    names = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def make(env_id=SMALL, **keywords):
    """Each call below makes its env anew, as a notebook's cell does."""
    return mars_jax.make(env_id, **keywords)


def seen(**keywords):
    return make(**keywords).reset(KEY)[0]


def state(**keywords):
    return make(**keywords).reset(KEY)[1]


def towards_a_frontier():
    known = planners.read_map(seen())
    return planners.step_towards(known.frontiers, known)


def move_of(agent, **keywords):
    """Through `build`, for the agents that have to know the game."""
    env = make(**keywords)
    policy, (observation, first) = agent.build(env.game), env.reset(KEY)
    return policy.step(KEY, first if policy.reads is Reads.STATE else observation, policy.memory)


@functools.cache
def trainer():
    settings = agents.Settings(total_steps=64, num_envs=4, rollout_steps=8, hidden=(8,))
    return agents.PPO(make(), settings)


QUICK = {
    "step": lambda: make().step(KEY, state(), 1),
    "step_env": lambda: make().step_env(KEY, state(), 1),
    "reset_task": lambda: make().reset_task(3),
    "reset_map": lambda: make().reset_map(OPEN),
    "random start": lambda: make(start="random").reset_map(OPEN),
    "reset_level": lambda: make().reset_level(make().sample_level(KEY)),
    "action_mask": lambda: make().action_mask(state()),
    "state_from": lambda: make().state_from(seen()),
    "frontier": lambda: agents.frontier(KEY, seen()),
    "random": lambda: agents.random(KEY, seen()),
    "step_towards": towards_a_frontier,
}
THOROUGH = {
    "thinned task": lambda: make(obstacle_share=0.5).reset_task(3),
    "task with a random start": lambda: make(start="random").reset_task(3),
    "task of a team": lambda: make(num_rovers=2, spread=True).reset_task(3),
    "game's step": lambda: make().game.step(KEY, state(), 1, make().default_params),
    "terrain": lambda: make().game.terrain(KEY, (11, 11)),
    "maze": lambda: families.Maze()(KEY, (11, 11)),
    "rooms": lambda: families.Rooms()(KEY, (21, 21)),
    "caves": lambda: families.Caves()(KEY, (21, 21)),
    "mixed": lambda: make("MarsExplorer-Mixed-v0", grid_size=21).game.terrain(KEY, (21, 21)),
    "classic terrain": lambda: make("MarsExplorer-Classic-v0").game.terrain(KEY, (21, 21)),
    "sensor": lambda: make().game.sensor(state().obstacle_bits, state().position, (11, 11)),
    "view": lambda: make().game.view(state()),
    "views of a batch": lambda: jax.vmap(make().get_obs)(jax.vmap(make().reset)(KEY[None])[1]),
    "picture": lambda: make().render(state(), render_mode="world"),
    "picture of a level": lambda: make().render(make().sample_level(KEY), render_mode="world"),
    "wrapper": lambda: (env := wrappers.EpisodeStatistics(make())).step(KEY, env.reset(KEY)[1], 1),
    "map_features": lambda: actor_critic.map_features(seen()),
    "utility": lambda: agents.utility(KEY, seen()),
    "ppo": lambda: agents.ppo(KEY, seen()),
    "scout": lambda: agents.scout(KEY, seen()),
    "built scout": lambda: move_of(agents.scout),
    "built frontier on images": lambda: move_of(agents.frontier, observation_type="image"),
    "each": lambda: agents.each(agents.frontier)(KEY, seen(num_rovers=2)),
    "minpos": lambda: agents.minpos(KEY, seen(num_rovers=2)),
    "coordinated": lambda: agents.coordinated(KEY, seen(num_rovers=2)),
    "greedy": lambda: move_of(agents.greedy, env_id=FORAGER),
    "search": lambda: move_of(agents.search_oracle, env_id=FORAGER),
    "evaluate": lambda: mars_jax.evaluate(agents.frontier, env=make(), episodes=2),
    "evaluate a team": lambda: mars_jax.evaluate(
        agents.each(agents.frontier), env=make(num_rovers=2), episodes=2
    ),
    "evaluate greedy": lambda: mars_jax.evaluate(agents.greedy, env_id=FORAGER, episodes=1),
    "collect": lambda: mars_jax.collect(agents.frontier, make(), KEY, 2, 3),
    "train": lambda: trainer().train(KEY),
    "init and run": lambda: trainer().run(trainer().init(KEY), 1),
    "trained policy": lambda: trainer().policy(trainer().init(KEY))(KEY, seen()),
}


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in THOROUGH)]
)
def test_a_second_call_compiles_nothing(name):
    call = (QUICK | THOROUGH)[name]
    call()
    with compilations() as programs:
        call()
    assert programs == []


@pytest.mark.slow
def test_a_run_compiles_once_though_its_last_report_is_shorter(tmp_path):
    settings = agents.Settings(total_steps=101 * 64, num_envs=8, rollout_steps=8, hidden=(8,))
    run = Run.start(tmp_path, Recipe(SMALL, {}, settings))
    run.advance()
    with compilations() as programs:
        while run.reports_left:
            run.advance()
    assert np.diff([row["steps"] for row in run.metrics[-3:]]).tolist() == [128, 64]
    assert programs == []


def test_the_count_notices_a_compilation():
    with compilations() as programs:
        jax.jit(lambda x: x + 1)(0)
    assert len(programs) == 1
