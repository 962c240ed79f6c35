"""Playing policies on episodes, which gives the rows that the folder above reports on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["films", "replay", "throughput"])
