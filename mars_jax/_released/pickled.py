"""Earlier names that pickled games hold."""

from mars_jax.core.scoring import crash_first
from mars_jax.variants.families import Entered

_crash_first, _Entered = crash_first, Entered
