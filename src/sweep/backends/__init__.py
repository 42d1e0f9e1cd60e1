"""Each backend's limits, the chains, and resolve(). Standard library only."""

from sweep.backends.backend import Backend, Family
from sweep.backends.catalog import FAMILIES
from sweep.backends.resolution import Rejection, Resolution, candidates, resolve

__all__ = ["FAMILIES", "Backend", "Family", "Rejection", "Resolution", "candidates", "resolve"]
