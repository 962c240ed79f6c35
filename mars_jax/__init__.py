"""MarsExplorer in JAX: a rover with a LIDAR uncovers an unknown grid.

The names in `__init__.pyi` load on first use, so that `mars-jax --help` need not wait for JAX.
"""

import lazy_loader
import wrapt

from mars_jax.migrations import pickles as _pickles

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_pickles.install()
# Each runs at once if its package is loaded already, and otherwise when it is.
wrapt.register_post_import_hook("mars_jax.registry:share_with_gymnax", "gymnax")
wrapt.register_post_import_hook("mars_jax.registry:share_with_gymnasium", "gymnasium")
