"""Which planner plays which family of games, and where its code for that family is.

The code is named rather than imported, so that neither a command's help nor one planner has to
wait for all the others. `random` is no entry, since it plays any game.
"""

PLANNERS: dict[str, dict[str, str]] = {
    "frontier": {
        "grid": "planners:frontier_on_grids",
        "waypoints": "waypoints.nearest:frontier",
        "waypoint teams": "waypoint_teams.planners:frontier",
    },
    "utility": {
        "grid": "planners:utility_on_grids",
        "waypoints": "waypoints.nearest:utility",
        "waypoint teams": "waypoint_teams.planners:utility",
    },
    "tour": {"waypoints": "waypoints.tours:POLICY"},
    "ppo": {"grid": "pretrained:ppo_on_grids"},
    "scout": {
        "grid": "scouting:scout_on_grids",
        "waypoints": "waypoints.shipped:SCOUT",
        "waypoint teams": "waypoint_teams.learned.shipped:SCOUT",
    },
    "minpos": {"team": "team_planners:minpos_on_grids"},
    "coordinated": {
        "team": "team_planners:coordinated_on_grids",
        "waypoints": "waypoints.nearest:utility",
        "waypoint teams": "waypoint_teams.planners:coordinated",
    },
    "greedy": {"forager": "greed:by_sight"},
    "search_nearest": {"forager": "searches:to_nearest"},
    "search_oracle": {"forager": "searches:to_best"},
    "search_any": {"forager": "searches:to_any"},
}

FAMILIES = {
    "grid": "one rover on a grid",
    "team": "a team on a grid, if you give num_rovers",
    "forager": "the MarsForager ids",
    "waypoints": "one rover that sees all round in the waypoint games, such as MarsWaypoints-v0",
    "waypoint teams": "teams and cameras on waypoints",
}
"""The values of `BaseGame.family`, as a message describes them."""
