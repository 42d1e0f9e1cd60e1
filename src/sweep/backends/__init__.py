"""One file for each workload: its backends' limits and costs, and where their code is.

Only the standard library is imported here.
"""

from sweep.backends.shared.backend import Backend, Family
from sweep.backends.shared.catalog import FAMILIES
from sweep.backends.shared.choice import (
    NEEDS_GPU,
    BackendError,
    Chains,
    Choice,
    Rejection,
    candidates,
    choose_backend,
)

__all__ = [
    "FAMILIES",
    "NEEDS_GPU",
    "Backend",
    "BackendError",
    "Chains",
    "Choice",
    "Family",
    "Rejection",
    "candidates",
    "choose_backend",
]
