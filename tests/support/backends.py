"""Puts a stand-in in the place of a backend's code."""

from sweep.ops.dispatch import selection
from sweep.ops.long_conv import op


def implement(patch, workload, backend, stand_in):
    """For as long as the MonkeyPatch `patch` lasts."""
    earlier = selection._implementation

    def implementation(*key):
        return stand_in if key == (workload, backend) else earlier(*key)

    patch.setattr(selection, "_implementation", implementation)
    patch.setattr(op, "_loaded", getattr(op._loaded, "__wrapped__", op._loaded))
