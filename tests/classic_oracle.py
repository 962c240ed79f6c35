"""The classic rules in plain NumPy, a ray at a time. It shares no code with mars_jax."""

import numpy as np


def ray_cells(position, angle, length, side):
    """int[200] x and y, rounded half to even and clipped to the map."""
    x, y = position
    xs = np.linspace(x, x + length * np.cos(angle), 200)
    ys = np.linspace(y, y + length * np.sin(angle), 200)
    return (np.clip(np.round(values), 0, side - 1).astype(int) for values in (xs, ys))


def scan(obstacles, position, reach, rays):
    """bool[n, n]: the cells in sight."""
    seen = np.zeros_like(obstacles)
    for angle in 2 * np.pi * np.arange(rays) / rays:
        xs, ys = ray_cells(position, angle, reach, len(obstacles))
        distances = np.hypot(xs - position[0], ys - position[1])[obstacles[ys, xs]]
        nearest = np.floor(distances.min()) if len(distances) else reach
        xs, ys = ray_cells(position, angle, min(nearest + 0.5, reach), len(obstacles))
        seen[ys, xs] = True
    return seen
