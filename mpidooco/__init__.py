"""Decentralized online convex optimization in changing environments, over MPI.

Every name in ``__init__.pyi`` is imported on first use, so this loads neither numpy nor MPI.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "testing"]  # it is for tests, not for `import *`
