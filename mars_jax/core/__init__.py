"""The rules of the game, as pure jittable functions.

`bitmap` packs and unpacks the maps that a sensor or a game of your own works on.
"""

from mars_jax.kernels import bitmap

__all__ = ["bitmap"]
