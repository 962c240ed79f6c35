"""Draw the levels that scout trains on: `python -m training.scout_levels FILE.npz`.

All come from generators, with seeds that no task and no `eval --env` uses.
"""

import sys
from collections.abc import Iterator

import jax
import numpy as np
from scipy import ndimage

import mars_jax
from mars_jax.variants.families import Caves, Maze, Rooms

SETS = {"middle": (44, 24_000), "big": (96, 6_000), "tiny": (14, 6_000), "modest": (26, 6_000)}
"""Each set's longest side, and its number of levels."""

random = np.random.default_rng(2026)


def from_terrain(terrain: object, side: int, count: int) -> np.ndarray:
    env = mars_jax.make("MarsExplorer-Large-v0", terrain=terrain, grid_size=side)
    keys = jax.random.split(jax.random.key(random.integers(2**30, 2**31)), count)
    return jax.device_get(jax.jit(jax.vmap(env.sample_level))(keys)).obstacles


def scattered(side: int) -> np.ndarray:
    """Blocks, from specks to buildings."""
    longest, share = random.choice([1, 1, 2, 3, 6, 12, 20]), random.uniform(0.05, 0.35)
    walls = np.zeros((side + longest, side + longest), bool)
    for _ in range(round(share * walls.size / ((longest + 1) / 2) ** 2)):
        (y, x), (tall, wide) = (
            random.integers(side + longest, size=2),
            random.integers(1, longest + 1, 2),
        )
        walls[y : y + tall, x : x + wide] = True
    return walls[longest:, longest:]


def repeating(side: int) -> np.ndarray:
    """Shelves with aisles, or a grid of rooms with narrow doors."""
    y, x = np.indices((side, side)) + random.integers(20, size=(2, 1, 1))
    if random.random() < 0.4:
        deep, long, aisle = random.integers(1, 4), random.integers(4, 16), random.integers(1, 4)
        return (y % (deep + aisle) < deep) & (x % (long + aisle) < long)
    pitch = random.integers(5, 15)
    places = random.integers(1, pitch * 5 // 4 + 1, (2, side, side))[:, y // pitch, x // pitch]
    return (y % pitch == 0) & (x % pitch != places[0]) | (x % pitch == 0) & (y % pitch != places[1])


def blobs(side: int) -> np.ndarray:
    field = ndimage.gaussian_filter(random.normal(size=(side, side)), random.uniform(1.5, 6))
    return field > np.quantile(field, random.uniform(0.45, 0.8))


def varied(side: int, count: int) -> Iterator[np.ndarray]:
    """Cut to any size, turned, and at times walled in."""
    terrains = [
        Maze(1, 0.05),
        Maze(2, 0),
        Maze(4, 0.1),
        Rooms(7, 2, 0),
        Rooms(20, 3, 0.3),
        Caves(0.48, 6),
    ]
    maps = [each for terrain in terrains for each in from_terrain(terrain, side, count // 14)]
    makers = [scattered, scattered, repeating, blobs]
    maps += [makers[i % len(makers)](side) for i in range(count - len(maps))]
    for walls in maps:
        height, width = random.integers(side // 2, side + 1, 2)
        walls = np.rot90(walls, random.integers(4))[:height, :width]
        yield np.pad(walls[1:-1, 1:-1], 1, constant_values=True) if random.random() < 0.3 else walls


def levels(maps: list[np.ndarray]) -> Iterator[mars_jax.Level]:
    """Each map's largest region alone, entered at its first cell, as a file's is, or anywhere."""
    for walls in maps:
        regions = ndimage.label(~walls)[0]
        free = np.argwhere(
            region := regions == 1 + np.bincount(regions.ravel(), minlength=2)[1:].argmax()
        )
        if len(free) > walls.size / 5:
            y, x = free[0 if random.random() < 0.3 else random.integers(len(free))]
            yield mars_jax.Level(~region, (x, y))


def main(path: str) -> None:
    arrays = {}
    for name, (side, count) in SETS.items():
        usual = list(from_terrain("mixed", 41, count // 2)) if name == "middle" else []
        stacked = mars_jax.stack_levels(levels([*usual, *varied(side, count - len(usual))]))
        arrays |= {f"{name}.{part}": getattr(stacked, part) for part in ("bits", "start", "size")}
    np.savez_compressed(path, **arrays)


if __name__ == "__main__":
    main(sys.argv[1])
