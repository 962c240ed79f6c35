"""The name that pickled Gymnasium environments hold."""

from mars_jax.adapters._gym_base import Base

_Shared = Base
