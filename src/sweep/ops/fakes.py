"""What the compiled ops do to shapes, for tracing without a device."""

import torch

# These ops write into tensors that the caller allocates. An allocation that fails on the far side
# of the stable ABI would lose its type, and no longer count as running out of memory.
WRITING_OPS = {
    "hyena": (
        "hyena_filter",
        "hyena_gate",
        "hyena_output_gate",
        "hyena_project_gate",
        "hyena_output_project",
        "cufft",
        "spectral_product",
    ),
}


def register_fakes(library: str) -> None:
    """Give each op of a library that has just been loaded its fake."""
    for name in WRITING_OPS[library]:
        torch.library.register_fake(f"seqsweep::{name}", _returns_nothing)


def _returns_nothing(*_arguments: object) -> None:
    return None
