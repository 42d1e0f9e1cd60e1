"""Keeps a generated filter for as long as the weights that made it stay the same."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class _Entry:
    key: Hashable
    weights: Tensor
    value: Tensor


class FilterCache:
    """The latest filter, with a copy of its weights."""

    def __init__(self) -> None:
        self._entry: _Entry | None = None
        # A CUDA graph holds only the address of the filter that it was captured with.
        self._captured: dict[int, Tensor] = {}

    def __reduce__(self) -> tuple[type["FilterCache"], tuple[()]]:
        """A copied or saved layer starts with no filter."""
        return FilterCache, ()

    def get(
        self, key: Hashable, weights: Sequence[Tensor], generate: Callable[[], Tensor]
    ) -> Tensor:
        """The filter for `key`, generated again if any of the weights has changed.

        On a GPU the comparison waits for the device. A CUDA graph cannot make it, so capture again
        after changing the weights.
        """
        first = weights[0]
        versions = tuple(0 if weight.is_inference() else weight._version for weight in weights)
        key = (key, first.device, first.dtype, torch.is_inference_mode_enabled(), versions)
        entry = self._entry if self._entry is not None and self._entry.key == key else None
        if first.is_cuda and torch.cuda.is_current_stream_capturing():
            if entry is None:
                return generate()
            return self._captured.setdefault(id(entry.value), entry.value)
        # A write through `.data` leaves the version as it was, so only the values can tell.
        values = torch.cat([weight.detach().flatten() for weight in weights])
        if entry is None or not torch.equal(entry.weights, values):
            entry = self._entry = None  # Frees the old filter before the new one is allocated.
            entry = self._entry = _Entry(key, values, generate())
        return entry.value
