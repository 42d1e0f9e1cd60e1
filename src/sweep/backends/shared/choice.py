"""Chooses a point's backend. The plan, the worker and the layers all call this one function."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sweep.backends.shared.backend import Backend, Family, Limit
from sweep.backends.shared.catalog import FAMILIES
from sweep.core.device import Device
from sweep.core.errors import InputError, suggest
from sweep.core.point import Params
from sweep.core.row import Row
from sweep.core.status import Status

# Says why a backend does not load, or None if it does.
Load = Callable[[Backend], str | None]
Chains = Mapping[str, Sequence[str]]

NEEDS_GPU = "needs an NVIDIA GPU"
_INSTALL = re.compile("; install it with `([^`]*)`")  # what `join_install` adds


class BackendError(RuntimeError):
    """No backend of those asked for can run a call of a layer or an op."""

    def __init__(self, message: str, status: Status | None = None) -> None:
        super().__init__(message)
        self.status = status or Status.UNSUPPORTED  # of a row that meets it


@dataclass(frozen=True, slots=True)
class Rejection:
    backend: str
    reason: str
    status: Status  # UNSUPPORTED or UNAVAILABLE


@dataclass(frozen=True, slots=True)
class Choice:
    backend: str | None
    rejected: tuple[Rejection, ...] = ()
    fallback: str | None = None  # set where a GPU is left with plain PyTorch for want of a package

    @property
    def status(self) -> Status | None:
        """The row's status if there is no backend to run."""
        if self.backend is not None:
            return None
        installable = any(r.status is Status.UNAVAILABLE for r in self.rejected)
        return Status.UNAVAILABLE if installable else Status.UNSUPPORTED

    @property
    def detail(self) -> str:
        return "; ".join(f"{r.backend}: {r.reason}" for r in self.rejected)

    def columns(self) -> Row:
        return {
            "backend": self.backend,
            "rejected": [{"backend": r.backend, "reason": r.reason} for r in self.rejected],
            "status": self.status,
            "detail": self.detail if self.backend is None else None,
            "warnings": [{"kind": "fallback", "message": self.fallback}] if self.fallback else [],
        }


def candidates(workload: str, requested: str, chains: Chains | None = None) -> list[Backend]:
    """The backends that a name stands for, in order. `chains` are the user's own."""
    family = FAMILIES[workload]
    known = {**family.chains, **(chains or {})}
    names = known.get(requested, (requested,))
    for name in names:
        if name not in family.by_name:
            choices = family.names if requested in known else [*family.names, *known]
            raise InputError(f"{workload} has no backend {name!r}. {suggest(name, choices)}")
    return [family[name] for name in names]


def choose_backend(
    workload: str,
    requested: str,
    params: Params,
    device: Device,
    load: Load,
    chains: Chains | None = None,
) -> Choice:
    """The first candidate that supports the point and loads."""
    family = FAMILIES[workload]
    rejected: list[Rejection] = []
    for backend in candidates(workload, requested, chains):
        chained = backend.chain_limits if backend.name != requested else ()
        limits = (*family.limits, *chained, *backend.limits)
        rejection = _reject(backend, limits, params, device, load)
        if rejection is None:
            if backend.is_pytorch:
                rejected = _with_install(family, rejected, device)
            return Choice(backend.name, tuple(rejected), _fallback(backend, rejected, device))
        rejected.append(rejection)
    return Choice(None, tuple(_with_install(family, rejected, device)))


def join_install(reason: str, command: str) -> str:
    return f"{reason}; install it with `{command}`"


def split_install(reason: str) -> tuple[str, str | None]:
    """A rejection's reason or a row's detail without its install command, and that command."""
    found = _INSTALL.search(reason)
    return _INSTALL.sub("", reason), found[1] if found else None


def _reject(
    backend: Backend, limits: Sequence[Limit], params: Params, device: Device, load: Load
) -> Rejection | None:
    for limit in limits:
        if not limit.holds(params, device):
            return Rejection(backend.name, limit.reason, Status.UNSUPPORTED)
    lacks_gpu = backend.gpu_only and device.kind != "cuda"
    # Without a GPU nothing is built, but a missing package is still worth telling of.
    failure = None if lacks_gpu and not backend.imports else load(backend)
    if failure is not None:
        reason = f"{NEEDS_GPU}; also, {failure}" if lacks_gpu else failure
        return Rejection(backend.name, reason, Status.UNAVAILABLE)
    return Rejection(backend.name, NEEDS_GPU, Status.UNSUPPORTED) if lacks_gpu else None


def _with_install(family: Family, rejected: list[Rejection], device: Device) -> list[Rejection]:
    """Gives its command to the one backend that would be chosen here once it is installed."""
    for index, rejection in enumerate(rejected):
        if rejection.status is not Status.UNAVAILABLE:
            continue
        backend = family[rejection.backend]
        if backend.install and (device.kind == "cuda" or not backend.gpu_only):
            reason = join_install(rejection.reason, backend.install)
            return [*rejected[:index], replace(rejection, reason=reason), *rejected[index + 1 :]]
    return rejected


def _fallback(backend: Backend, rejected: Sequence[Rejection], device: Device) -> str | None:
    missing = [r for r in rejected if r.status is Status.UNAVAILABLE]
    if not (backend.is_pytorch and missing and device.kind == "cuda"):
        return None
    causes = "; ".join(f"{r.backend} does not load ({r.reason})" for r in missing)
    return f"Plain PyTorch ({backend.name}) was timed because {causes}"
