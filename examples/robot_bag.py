"""Read maps and poses from a ROS bag, plan on a few of the maps, and draw that to plans.png.

It needs `pip install rosbags`, and no ROS. Without a bag it first writes a short one of its own.
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import jax
import numpy as np
from matplotlib.transforms import Affine2D
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

import mars_jax
from mars_jax.render import plots

TYPES = get_typestore(Stores.ROS2_JAZZY)
MOST_PANELS = 8


def maps_and_positions(bag: Path, map_topic: str, pose_topic: str) -> Iterator[tuple]:
    """Each map, with the last position before it. The poses must be in the map's frame."""
    with AnyReader([bag], default_typestore=TYPES) as reader:
        if missing := {map_topic, pose_topic} - reader.topics.keys():
            raise click.UsageError(
                f"the bag has no {min(missing)}, only {', '.join(reader.topics)}"
            )
        wanted = [x for x in reader.connections if x.topic in (map_topic, pose_topic)]
        position = None
        for connection, _, data in reader.messages(wanted):
            message = reader.deserialize(data, connection.msgtype)
            if connection.topic == pose_topic:
                pose = getattr(message.pose, "pose", message.pose)  # With a covariance or without.
                position = pose.position.x, pose.position.y
            elif position is not None:
                yield mars_jax.OccupancyGrid.from_message(message), position


def draw(panel: Any, grid: mars_jax.OccupancyGrid, plan: Any) -> None:
    x, y, yaw = grid.origin
    to_metres = Affine2D().translate(0.5, 0.5).scale(grid.resolution).rotate(yaw).translate(x, y)
    greys = np.where(grid.values < 0, 0.75, grid.values < 50)
    panel.imshow(greys, "gray", vmin=0, vmax=1, transform=to_metres + panel.transData)
    height, width = grid.values.shape
    corners = to_metres.transform([(0, 0), (width, 0), (0, height), (width, height)])
    low, high = corners.min(0), corners.max(0)
    panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="metres")
    panel.plot(*plan.path.T, "-", color=plots.COLORS[1])
    panel.plot(*plan.path[0], "o", color=plots.COLORS[0], markersize=4)
    goal = "goal ({:.1f}, {:.1f})".format(*plan.goal)
    panel.set_title(goal if plan.status == "driving" else plan.status)


def write_bag(bag: Path) -> None:
    """The first moves of the game, as a robot would publish them."""

    def make(kind: str, *fields: Any) -> Any:
        package, name = kind.split("/")
        return TYPES.types[f"{package}/msg/{name}"](*fields)

    def pose(x: float, y: float) -> Any:
        upright = make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        return make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, 0.0), upright)

    env = mars_jax.make("MarsWaypoints-v0", grid_size=(96, 132), lidar_range_m=4)
    key = jax.random.key(0)
    graph, state = env.reset_level(env.sample_level(key))
    with Writer(bag, version=9) as writer:
        poses = writer.add_connection("/pose", "geometry_msgs/msg/PoseStamped", typestore=TYPES)
        maps = writer.add_connection("/map", "nav_msgs/msg/OccupancyGrid", typestore=TYPES)
        for second in range(8):
            time = make("builtin_interfaces/Time", second, 0)
            header = make("std_msgs/Header", time, "map")
            values = np.int8([-1, 0, 100])[np.asarray(env.known_map(state))]
            info = make("nav_msgs/MapMetaData", time, 0.1, *values.shape[::-1], pose(0.0, 0.0))
            place = pose(*(0.1 * (np.asarray(state.position) + 0.5)).tolist())
            messages = [
                (poses, make("geometry_msgs/PoseStamped", header, place)),
                (maps, make("nav_msgs/OccupancyGrid", header, info, values.ravel())),
            ]
            for order, (connection, message) in enumerate(messages):
                data = TYPES.serialize_cdr(message, connection.msgtype)
                writer.write(connection, second * 10**9 + order, data)
            graph, state, *_ = env.step_env(key, state, mars_jax.agents.utility(key, graph))


@click.command(help=__doc__)
@click.argument("bag", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--map-topic", default="/map")
@click.option("--pose-topic", default="/pose")
@click.option("--lidar-range-m", default=4.0)
def main(bag: Path | None, map_topic: str, pose_topic: str, lidar_range_m: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if bag is None:
            write_bag(bag := Path(folder, "bag"))
        recorded = list(maps_and_positions(bag, map_topic, pose_topic))
    if not recorded:
        raise click.UsageError("the bag has no map that comes after a pose")
    shown = recorded[:: math.ceil(len(recorded) / MOST_PANELS)]
    with plots.panels(len(shown)) as (figure, panels):
        for panel, (grid, position) in zip(panels, shown, strict=True):
            # The recorded robot follows none of our goals, so each map gets a new explorer.
            explorer = mars_jax.Explorer(mars_jax.agents.utility, lidar_range_m=lidar_range_m)
            draw(panel, grid, explorer.plan(grid, position))
    plots.save(figure, "plans.png")
    print("Wrote plans.png")


if __name__ == "__main__":
    main(standalone_mode=False)
