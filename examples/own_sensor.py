"""A sensor of your own: a drone overhead, which sees a square and is blocked by nothing."""

import dataclasses

import jax.numpy as jnp

import mars_jax
from mars_jax.core import bitmap
from mars_jax.core.sensor import Sensor
from mars_jax.variants.hosted import HostedConfig


@dataclasses.dataclass(frozen=True)
class Drone(Sensor):
    reach: int
    local = True

    def __call__(self, obstacles, position, shape):
        y, x = jnp.indices(shape)
        return bitmap.pack(jnp.maximum(abs(x - position[0]), abs(y - position[1])) <= self.reach)


class DroneConfig(HostedConfig):
    def sensor(self):
        return Drone(self.lidar_range)


mars_jax.registry.register("MarsDrone-v0", DroneConfig(), lidar_range=3)
print(mars_jax.evaluate(mars_jax.agents.frontier, env_id="MarsDrone-v0"))
