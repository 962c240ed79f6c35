"""Reports from rows: summaries, tables, comparisons and plots. `playing/` makes the rows.

The names in `__init__.pyi` load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
