"""Measure how sequence mixers and low-precision kernels scale.

Names resolve on first use, so that importing the package imports neither torch nor pyarrow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep import layers, lowering, ops
    from sweep.results.collate import load

__all__ = ["layers", "load", "lowering", "ops"]


def __getattr__(name: str) -> Any:
    if name == "load":
        return import_module("sweep.results.collate").load
    if name in __all__:
        return import_module(f"sweep.{name}")
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")
