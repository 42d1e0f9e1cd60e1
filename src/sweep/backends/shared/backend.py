"""What is known of an implementation without importing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sweep.backends.shared.costs import Estimator
from sweep.backends.shared.look import Look
from sweep.core.device import Device
from sweep.core.point import Params


@dataclass(frozen=True)
class Limit:
    reason: str  # reads after the backend's name: "needs a head size of 16 or more"
    holds: Callable[[Params, Device], bool]
    of_the_card: bool = False  # it reads no parameter, so it holds for all points or for none


@dataclass(frozen=True)
class Backend:
    """One way to compute a workload. Its code is named as "module:object", and loaded on use."""

    name: str
    summary: str
    implementation: str | None = None  # what a layer or an op calls; None if only a sweep runs it
    estimate: Estimator | None = None
    bench: str | None = None  # its own `Bench`, where the family's does not serve
    limits: Sequence[Limit] = ()
    chain_limits: Sequence[Limit] = ()  # where a chain picks it, but not where it is named
    gpu_only: bool = False
    imports: Sequence[str] = ()  # modules from outside sweep and torch
    distributions: Sequence[str] = ()  # their packages, for the row's `versions`
    install: str | None = None  # how to get them
    library: str | None = None  # the folder of csrc/ that it needs built
    triton: bool = False  # its kernels are our own, in Triton
    compiles: bool = False  # its first call at a shape compiles or autotunes
    is_pytorch: bool = False  # PyTorch with no kernel made for the task
    mixer: str | None = None  # its name in nvSubquadratic's results, if not the workload's
    look: Look = field(default_factory=Look)

    @property
    def is_ours(self) -> bool:
        """Whether it runs sweep's own kernels."""
        return self.library is not None or self.triton


@dataclass(frozen=True)
class Family:
    """One workload's backends and chains."""

    bench: str  # the subclass of `Bench` that times and checks a point
    backends: Sequence[Backend]
    chains: Mapping[str, Sequence[str]]
    limits: Sequence[Limit] = ()  # shared by all of its backends
    colour: str | None = None  # of its series in a report, and first of all of `auto`
    by_name: Mapping[str, Backend] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "by_name", {backend.name: backend for backend in self.backends})

    def __getitem__(self, name: str) -> Backend:
        return self.by_name[name]

    @property
    def names(self) -> list[str]:
        return list(self.by_name)

    def having(self, limit: Limit) -> frozenset[str]:
        """The names of the backends that have this limit."""
        return frozenset(backend.name for backend in self.backends if limit in backend.limits)


NEEDS_CAPABILITY = "needs compute capability"

CAUSAL_IN_1D = Limit(
    "is causal in 1D only", lambda p, _: not p.get("causal") or p.get("data_dim", 1) == 1
)
UP_TO_FP32 = Limit("needs bf16, fp16 or fp32", lambda p, _: p["dtype"] in ("bf16", "fp16", "fp32"))
HALF_PRECISION = Limit("needs bf16 or fp16", lambda p, _: p["dtype"] in ("bf16", "fp16"))
FORWARD_ONLY = Limit("has no backward pass", lambda p, _: not p.get("backward"))


def capability_from(major: int) -> Limit:
    return Limit(
        f"{NEEDS_CAPABILITY} {major}.0 or later",
        lambda _, device: device.capability is None or device.capability[0] >= major,
        of_the_card=True,
    )
