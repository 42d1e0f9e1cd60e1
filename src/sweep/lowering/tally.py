"""Counts what the passes rewrote and what they left alone."""

from collections import Counter

REWRITES: Counter[str] = Counter()
SKIPS: Counter[str] = Counter()


class Skip(Exception):
    """A look-alike must stay as it is. The message is the reason that it is counted under."""


def stats() -> dict[str, Counter[str]]:
    """The counts over all graphs that this process has compiled, from a warm cache or not.

    `rewrites` is keyed by the pattern, `matmul` or `fftconv`, and `skips` by `PATTERN: REASON`.
    """
    return {"rewrites": REWRITES.copy(), "skips": SKIPS.copy()}
