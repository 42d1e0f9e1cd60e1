"""Turns what a point raised into its row's outcome."""

import re
from collections.abc import Iterator

from sweep.backends import NEEDS_GPU, BackendError
from sweep.core.row import Row
from sweep.core.status import Status

LONGEST_DETAIL = 1000
ASKS_FOR_GPU = f"its code {NEEDS_GPU}"

# The CPU allocator and CUDA's libraries raise plain RuntimeErrors.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|cannot allocate memory|not enough memory|bad_alloc"
    r"|_ALLOC(ATION)?_FAILED|cudaErrorMemoryAllocation",
    re.IGNORECASE,
)
# What Triton and torch say to a layer that asks for a GPU on a machine without one.
_NO_GPU = re.compile(
    r"\b0 active drivers|not compiled with CUDA enabled|no NVIDIA driver|No CUDA GPUs are available"
)


def outcome_of(error: BaseException) -> Row:
    chain = list(_chain(error))
    # A step of a layer may have a backend of its own, as Hyena's short convolution does.
    if refusal := next((one for one in chain if isinstance(one, BackendError)), None):
        return {"status": refusal.status, "detail": str(refusal)[:LONGEST_DETAIL]}
    shortage = next((one for one in chain if _is_out_of_memory(one)), None)
    # Hydra's own messages say only that the user's module could not be made.
    shown = shortage or (chain[-1] if type(error).__module__.startswith("hydra") else error)
    detail = _one_line(f"{type(shown).__name__}: {shown}")
    if shortage is not None:
        return {"status": Status.OOM, "detail": detail}
    if _NO_GPU.search(detail):
        return {"status": Status.UNSUPPORTED, "detail": f"{ASKS_FOR_GPU} ({detail})"}
    if notes := getattr(error, "__notes__", None):
        detail = f"{detail.rstrip('.')}. {_one_line(notes[-1])}"
    return {"status": Status.ERROR, "detail": detail}


def _one_line(text: str) -> str:
    return " ".join(text.split())[:LONGEST_DETAIL]


def _is_out_of_memory(error: BaseException) -> bool:
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or (
        isinstance(error, RuntimeError | OSError) and bool(_OUT_OF_MEMORY.search(str(error)))
    )


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Hydra and torch.compile wrap what the layer raised."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
