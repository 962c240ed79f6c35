"""Compare generated buildings with real ones: `python -m benchmarks.floor_plans FOLDER ...`.

Each folder holds maps with a scale. A room is the floor round a place that is wider than any door,
a door is where two rooms meet, and a corridor is a room that is long for its width.
"""

import sys
from pathlib import Path

import jax
import numpy as np
from scipy import ndimage

import mars_jax

NARROWEST_DOOR_M = 0.5
WIDEST_DOOR_M = 1.3
WIDTHS_IN_A_CORRIDOR = 8
GENERATED = 20
SHAPE = 300, 700
COLUMNS = "rooms, m²", "doors, m", "corridors, m"


def rooms_of(free: np.ndarray, is_wide: np.ndarray) -> np.ndarray:
    """Label each wide place, and let the labels spread over the floor."""
    labels, _ = ndimage.label(is_wide)
    while (added := ndimage.grey_dilation(labels, 3) * (free & (labels == 0))).any():
        labels += added
    return labels


def measured(level: mars_jax.Level) -> tuple[list, list, list]:
    metres = float(level.cell_metres[0])
    free = np.pad(~np.asarray(level.obstacles), 1)
    widths = (2 * ndimage.distance_transform_edt(free) - 1) * metres
    labels = rooms_of(free, widths > WIDEST_DOOR_M)

    is_midway = widths == ndimage.maximum_filter(widths, 3)
    rooms = []
    corridors = []
    for label in range(1, labels.max() + 1):
        floor = labels == label
        area = floor.sum() * metres**2
        width = np.median(widths[floor & (is_midway | (widths == widths[floor].max()))])
        is_corridor = width > WIDEST_DOOR_M and area > WIDTHS_IN_A_CORRIDOR * width**2
        if is_corridor:
            corridors.append(width)
        else:
            rooms.append(area)

    meets_another = (labels > 0) & (ndimage.grey_dilation(labels, 3) > labels)
    thresholds, count = ndimage.label(meets_another, np.ones((3, 3)))
    doors = ndimage.maximum(widths, thresholds, np.arange(1, count + 1))
    return rooms, list(doors[doors >= NARROWEST_DOOR_M]), corridors


def line(name: str, levels: list[mars_jax.Level]) -> str:
    pooled = (np.concatenate(each) for each in zip(*map(measured, levels), strict=True))
    cells = ["{1:.1f} ({0:.1f} to {2:.1f})".format(*np.percentile(x, [10, 50, 90])) for x in pooled]
    return " | ".join(["", name, *cells, ""]).strip()


def main(folders: list[str]) -> None:
    print(" | ".join(["| maps", *COLUMNS]), "|\n|---|---|---|---|")
    for folder in map(Path, folders):
        paths = sorted(folder.glob("*.yaml"))
        print(line(folder.name, [mars_jax.load_map(path, max_side=2048) for path in paths]))
    for terrain in "offices", "rooms":
        env = mars_jax.make("MarsWaypoints-v0", terrain=terrain, grid_size=SHAPE)
        print(line(terrain, [env.sample_level(jax.random.key(i)) for i in range(GENERATED)]))


if __name__ == "__main__":
    main(sys.argv[1:])
