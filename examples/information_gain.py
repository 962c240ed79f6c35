"""A planner in NumPy that heads for the most unknown ground in sight, for the distance to it.

It plays the game beside `utility`, and then drives a robot, with no change.

python information_gain.py [EPISODES]
mars-jax eval --env MarsWaypoints-v0 --agent information_gain.py:planner
"""

import sys

import jax
import numpy as np

import mars_jax
from mars_jax import Cell, agents

CELL_M = 0.1
RANGE_M = 4


def rays(walls, centres, reach, count):
    """Cast rays from int[n, 2] cells over bool[H, W] walls.

    Returns:
        The x and the y of each step of each ray, and whether the ray gets there: [n, count, reach].
    """
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None]
    steps = np.arange(reach)
    x = centres[:, 0, None, None] + np.rint(steps * np.cos(angles)).astype(int)
    y = centres[:, 1, None, None] + np.rint(steps * np.sin(angles)).astype(int)
    height, width = walls.shape
    on_map = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    is_wall = walls[y, x]
    walls_before = is_wall.cumsum(-1) - is_wall
    return x, y, on_map & (walls_before == 0)


def most_information(graph):
    """Choose a slot. Unknown ground is taken to be free."""
    cells = graph.known_map()
    distances = graph.distances()
    viewpoints = np.flatnonzero((graph.utility > 0) & np.isfinite(distances))
    if not len(viewpoints):
        return graph.towards(graph.current)

    reach = int(graph.lidar_range)
    x, y, in_sight = rays(cells == Cell.OBSTACLE, graph.nodes[viewpoints], reach, count=48)
    # Rays spread out, so a step stands for more ground the further off it is.
    gains = (in_sight & (cells[y, x] == Cell.UNEXPLORED)).sum(1) @ np.arange(reach)
    return graph.towards(viewpoints[np.argmax((1 + gains) / distances[viewpoints])])


planner = mars_jax.PythonPolicy(most_information)


def drive_robot(level):
    """Explore a level with a robot that arrives exactly, and whose SLAM makes no mistakes."""
    walls = np.asarray(level.obstacles)
    values = np.full(walls.shape, -1, np.int8)
    position = (np.asarray(level.start) + 0.5) * CELL_M
    explorer = mars_jax.Explorer(planner, lidar_range_m=RANGE_M)
    metres = 0
    for second in range(1000):
        cell = (position / CELL_M).astype(int)
        x, y, in_sight = rays(walls, cell[None], round(RANGE_M / CELL_M), count=720)
        values[y[in_sight], x[in_sight]] = 100 * walls[y[in_sight], x[in_sight]]
        plan = explorer.plan(mars_jax.OccupancyGrid(values, CELL_M), position, time=second)
        if plan.status in ("finished", "blocked"):
            break
        metres += np.linalg.norm(np.diff(plan.path, axis=0), axis=1).sum()
        position = np.array(plan.goal)
    mapped = (values[~walls] == 0).mean()
    print(f"The robot drove {metres:.1f} m, mapped {mapped:.1%}, and is {plan.status}.")


if __name__ == "__main__":
    episodes = int(sys.argv[1]) if len(sys.argv) > 1 else 16
    env = mars_jax.make("MarsWaypoints-v0", grid_size=(96, 132), lidar_range_m=RANGE_M)
    planners = {"information gain": planner, "utility": agents.utility}
    results = {
        name: mars_jax.evaluate(policy, env=env, episodes=episodes)
        for name, policy in planners.items()
    }
    print(mars_jax.table(results))
    drive_robot(env.sample_level(jax.random.key(0)))
