"""Earlier names that pickled games hold."""

from mars_jax.core.rules import reachable
from mars_jax.core.scoring import crash_first
from mars_jax.variants.families import Entered

_crash_first, _Entered, _reachable = crash_first, Entered, reachable
