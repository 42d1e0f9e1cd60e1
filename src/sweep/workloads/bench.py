"""What a workload hands to the worker: a call to time, and the values that it should have given.

A bench is built as `Bench(point, backend, device)`, after the worker has seeded torch's generators.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor

from sweep.backends import FAMILIES, Backend
from sweep.core.point import Point
from sweep.core.row import Row

WINDOW = 64
ONE_MORE_CALL = "that takes one more call, and this point's calls are long"


class Spread(Enum):
    """How far the rounding of large values reaches.

    A long convolution's sums cancel here and there, and their rounding errors do not. A window is
    therefore judged by its own magnitude, or by the mean of those that reach it if that is larger.
    """

    NONE = auto()
    FORWARDS = auto()
    EVERYWHERE = auto()


@dataclass(frozen=True)
class Comparison:
    """One result of a call beside its reference."""

    subject: str  # "the output"
    # The result and the reference, both [B, T, C], in consecutive pieces along T.
    pieces: Iterable[tuple[Tensor, Tensor]]
    limit: float  # of each window's relative error
    window: int = WINDOW  # its length along T
    spread: Spread = Spread.NONE
    positions: Tensor | None = None  # of the T that are compared, where they are a sample
    usual_limit: float | None = None  # set where `limit` is a concession; past it, a warning
    axes: tuple[str, str] = ("sample", "tokens")  # what a message calls one of B, and several of T


@dataclass(frozen=True)
class Omission:
    """A part of the check that cannot be made."""

    subject: str
    reason: str


@dataclass(frozen=True)
class Fault:
    """A result that is wrong, whatever its reference would be."""

    detail: str


@dataclass(frozen=True)
class Mixing:
    """Where a change of one token of the input shows in the output."""

    other_tokens: bool  # of its sample. True if there are none
    other_samples: bool
    layout: str  # of the input, in words


Check = Iterator[Comparison | Omission | Fault | Mixing]


class Bench(ABC):
    arithmetic = torch.bfloat16  # whose ceiling bounds the call's flops
    primes = False  # its first call prepares something that later calls reuse
    foreign = False  # nothing is known of it: its first call may compile, or it may hang
    steps: Sequence[Backend] = ()  # the backends of its steps that have one of their own

    def mode(self) -> AbstractContextManager[Any]:
        """Entered once around any number of calls."""
        return torch.inference_mode()

    @abstractmethod
    def call(self) -> Sequence[Tensor]:
        """The work that is timed. It may be captured in a CUDA graph."""

    @abstractmethod
    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        """Comparisons for what a call returned. The first one gives the row its figures.

        Each is consumed before the next is asked for, and nothing is timed afterwards, so a check
        may change the bench. `may_call` says whether further calls are affordable.
        """

    def columns(self) -> Row:
        """The columns that only the workload knows, such as `variant`."""
        return {}


BenchClass = Callable[[Point, Backend, torch.device], Bench]


def bench_class(workload: str, backend: Backend) -> BenchClass:
    """Imports it."""
    found: BenchClass = resolve_name(backend.bench or FAMILIES[workload].bench)
    return found
