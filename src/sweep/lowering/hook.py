"""Puts the passes into Inductor, ahead of its caches.

They run before the cache is asked, so its key is the rewritten graph. Whatever they decide from the
device or from what is installed is then part of the key, and a warm cache counts as a cold one.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch._inductor import config
from torch.fx import Graph

from sweep.lowering import fftconv, matmul, replacements
from sweep.lowering.tally import REWRITES, SKIPS, Skip
from sweep.lowering.trace import Trace
from sweep.ops.long_conv import op

PATTERNS = {"matmul": matmul, "fftconv": fftconv}


def options() -> dict[str, Any]:
    """For `torch.compile(model, options=...)`. A pre-grad pass that is configured now runs too."""
    functions = (replacements.contract, replacements.convolve)
    cacheable = {f"{f.__module__}.{f.__name__}": _traced_source_hash() for f in functions}
    settings = {
        "pre_grad_custom_pass": _after(config.pre_grad_custom_pass),
        "unsafe_marked_cacheable_functions": config.unsafe_marked_cacheable_functions | cacheable,
    }
    if hasattr(config, "pre_grad_pass_timing"):  # Before torch 2.12 it is always early.
        settings["pre_grad_pass_timing"] = "early"
    return settings


@contextmanager
def enabled() -> Iterator[None]:
    """Lower whatever Inductor compiles inside, which a function does at its first call.

    Dynamo does not compile again because a setting has changed: `torch.compiler.reset()` makes it.
    """
    with config.patch(options()):
        yield


def lower(graph: Graph) -> None:
    """Rewrite a graph of Dynamo's in place."""
    trace = Trace(graph)
    for name, pattern in PATTERNS.items():
        for node in [node for node in graph.nodes if pattern.is_candidate(node)]:
            try:
                pattern.rewrite(trace, node)
            except Skip as skip:
                SKIPS[f"{name}: {skip}"] += 1
            else:
                REWRITES[name] += 1


@dataclass(frozen=True)
class _Pass:
    """Equal settings let Dynamo reuse its code, and torch 2.11 pickles this into a cache key."""

    earlier: tuple[Callable[[Graph], None], ...]

    def __call__(self, graph: Graph) -> None:
        for earlier in self.earlier:
            earlier(graph)
        lower(graph)


def _after(configured: Any) -> _Pass:
    """Inductor's setting holds nothing, one pass or, from torch 2.13, several."""
    if isinstance(configured, _Pass):
        return configured
    if configured is None:
        return _Pass(())
    return _Pass(tuple(configured) if isinstance(configured, list | tuple) else (configured,))


@functools.cache
def _traced_source_hash() -> str:
    """Of the code that a rewritten graph only names, but that ends up in its compiled form."""
    sources = (Path(str(module.__file__)).read_bytes() for module in (replacements, op))
    return hashlib.sha256(b"".join(sources)).hexdigest()
