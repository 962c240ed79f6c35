"""One table says which planner plays which games."""

import copy
import pickle

import pytest
from helpers import DRONES, DUNGEON, SMALL

import mars_jax
from mars_jax import agents
from mars_jax.agents.table import FAMILIES, PLANNERS
from mars_jax.core.policy import Policy, bind

GAMES = {
    "grid": mars_jax.make(SMALL).game,
    "team": mars_jax.make(SMALL, num_rovers=2).game,
    "forager": mars_jax.make("MarsForager-TwoBiome-v0").game,
    "waypoints": mars_jax.make(DUNGEON).game,
    "waypoint teams": mars_jax.make(DRONES).game,
}


@pytest.mark.parametrize("name", PLANNERS)
def test_a_planner_plays_its_families_and_names_them_to_any_other(name):
    assert GAMES.keys() == FAMILIES.keys()
    agent = getattr(agents, name)
    for family, game in GAMES.items():
        if family in PLANNERS[name]:
            assert isinstance(bind(agent, game), Policy)
            continue
        with pytest.raises(ValueError, match=f"{name} plays") as error:
            bind(agent, game)
        assert all(FAMILIES[own] in str(error.value) for own in PLANNERS[name])


@pytest.mark.parametrize("name", PLANNERS)
def test_a_copy_of_a_planner_is_that_planner(name):
    agent = getattr(agents, name)
    assert copy.deepcopy(agent) is pickle.loads(pickle.dumps(agent)) is agent
