"""The baseline: the same rules as one would first write them in JAX.

Maps are boolean, the LIDAR gathers along its rays and scatters what they reach, and each step
builds a reset and selects, as gymnax does. Each ray lists a cell once, not once per sample.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

MOVES = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)], np.int32)


class State(NamedTuple):
    obstacles: jax.Array
    explored: jax.Array
    position: jax.Array
    time: jax.Array


def ray_offsets(reach: int, rays: int) -> np.ndarray:
    """int32[rays, cells, 2]. A short ray repeats its last cell."""
    paths = []
    for ray in range(rays):
        cos, sin = math.cos(2 * math.pi * ray / rays), math.sin(2 * math.pi * ray / rays)
        samples = ((round(i / 15 * cos), round(i / 15 * sin)) for i in range(15 * reach + 1))
        paths.append(list(dict.fromkeys(samples)))
    longest = max(map(len, paths))
    return np.array([path + path[-1:] * (longest - len(path)) for path in paths], np.int32)


class Plain:
    def __init__(self, spec: dict) -> None:
        self.spec = spec
        self.height, self.width = spec["grid_size"]
        self.offsets = ray_offsets(spec["lidar_range"], spec["lidar_channels"])

    def inside(self, x: jax.Array, y: jax.Array) -> jax.Array:
        return (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)

    def scan(self, state: State) -> State:
        x, y = jnp.moveaxis(state.position + self.offsets, -1, 0)
        blocked = state.obstacles[y, x]
        reached = self.inside(x, y) & (jnp.cumsum(blocked, axis=-1) - blocked == 0)
        rows = jnp.where(reached, y, self.height)
        return state._replace(explored=state.explored.at[rows, x].set(True, mode="drop"))

    def observe(self, state: State) -> jax.Array:
        grid = (state.explored * (1 + state.obstacles)).astype(jnp.uint8)
        return grid.at[state.position[1], state.position[0]].set(3)

    def begin(self, obstacles: jax.Array) -> State:
        return self.scan(
            State(obstacles, jnp.zeros_like(obstacles), jnp.zeros(2, jnp.int32), jnp.int32(0))
        )

    def reset(self, key: jax.Array) -> tuple[jax.Array, State]:
        low, high = self.spec["obstacle_size"]
        lows = jnp.array([1, 1, low, low])
        highs = jnp.array([self.width - 1, self.height - 1, high + 1, high + 1])
        boxes = jax.random.randint(key, (self.spec["num_obstacles"], 4), lows, highs)
        x, y, tall, wide = boxes.T[:, :, None, None]
        rows, columns = np.ogrid[: self.height, : self.width]
        state = self.begin(
            ((rows >= y) & (rows < y + tall) & (columns >= x) & (columns < x + wide)).any(0)
        )
        return self.observe(state), state

    def action_mask(self, state: State) -> jax.Array:
        x, y = (state.position + MOVES).T
        return self.inside(x, y) & ~state.obstacles[y, x]

    def step(self, key: jax.Array, state: State, action: jax.Array) -> tuple:
        crashed = ~self.action_mask(state)[action]
        position = state.position + jnp.asarray(MOVES)[action]
        moved = self.scan(state._replace(position=position, time=state.time + 1))
        seen = moved.explored.sum()
        complete = 20 * seen >= 19 * self.height * self.width
        reward = jnp.where(
            crashed, -400.0, jnp.where(complete, 400.0, seen - state.explored.sum() - 0.2)
        )
        done = crashed | complete | (moved.time >= self.spec["max_steps"])
        state = jax.tree.map(lambda new, old: jnp.where(done, new, old), self.reset(key)[1], moved)
        return self.observe(state), state, reward, done
