"""Interleaves the samples of short points that a gate compares by `ms`, before each is measured.

A host's speed changes from one point to the next by more than such a gate allows.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from sweep.core.gate import Gate
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.worker.child_process import Died, Failed, PersistentChild

EAGER_COLUMNS = ("ms", "tokens_per_s")
# A longer call is little moved by a GPU's host, and may need the device's memory to itself.
LONGEST_MS = 10.0
MOST_POINTS = 6


def rival_groups(gates: Sequence[Gate], points: Sequence[Point]) -> list[list[Point]]:
    """Not a user's module, which needs a process of its own, nor what is slow to build twice."""
    by_series = defaultdict(list)
    for point in points:
        if not (point.module or point.params.get("compile") or point.params.get("decode")):
            by_series[point.series].append(point)
    groups: dict[str, list[Point]] = {}
    for gate in gates:
        judged = gate.series or [name for name in by_series if name not in gate.relative_to]
        for ours, theirs in itertools.product(judged, gate.relative_to):
            if gate.column in EAGER_COLUMNS:
                for one, other in _at_the_same_point(by_series[ours], by_series[theirs]):
                    first, second = groups.get(one.id, [one]), groups.get(other.id, [other])
                    if first != second and len(joined := first + second) <= MOST_POINTS:
                        groups |= {point.id: joined for point in joined}
    return [group for key, group in groups.items() if key == group[0].id]


def _at_the_same_point(
    ours: Sequence[Point], theirs: Sequence[Point]
) -> Iterator[tuple[Point, Point]]:
    """A parameter of which the two series share no value is their own, and does not count."""
    values = [{item for point in side for item in point.params.items()} for side in (ours, theirs)]
    names = ["seq_len", *{name for name, _ in values[0] & values[1]}]
    index = defaultdict(list)
    for other in theirs:
        index[tuple(map(other.params.get, names))].append(other)
    return ((one, other) for one in ours for other in index[tuple(map(one.params.get, names))])


class Rivals:
    """`known_of` gives the columns that are known of a point before it is measured."""

    def __init__(
        self,
        groups: Sequence[Sequence[Point]],
        child: PersistentChild,
        known_of: Callable[[Point], Row],
    ) -> None:
        self._child = child
        self._known_of = known_of
        self._untimed = {point.id: group for group in groups for point in group}
        self._times: dict[tuple[str, str], Row] = {}

    def interleaved_time(self, point: Point, known: Row) -> Row | None:
        """Its `eager` time and its `setup_s`, unless it is to be timed alone."""
        group = self._untimed.pop(point.id, ())
        if _is_short(known):
            rivals = [other for other in group if self._untimed.pop(other.id, None)]
            try:
                self._interleave(point, known["backend"], rivals)
            except (Failed, Died) as error:  # Alone, each will show whose fault that was.
                print(f"{point.id}: interleaving it with its rivals failed: {error}", flush=True)
        return self._times.get((point.id, known["backend"]))

    def _interleave(self, point: Point, backend: str, rivals: Sequence[Point]) -> None:
        chosen, loading_s = [(point, backend)], [0.0]
        for rival in rivals:
            began = time.monotonic()
            if _is_short(known := self._known_of(rival)):
                chosen.append((rival, known["backend"]))
                loading_s.append(time.monotonic() - began)
        if len(chosen) > 1:
            times = self._child.ask_for_times("interleave", chosen, self._child.settings)
            others = ", ".join(rival.series for rival, _ in chosen[1:])
            print(f"{point.id}: it was interleaved with {others}", flush=True)
            for (one, name), timed, seconds in zip(chosen, times, loading_s, strict=True):
                self._times[one.id, name] = timed | {"setup_s": timed["setup_s"] + seconds}


def _is_short(known: Row) -> bool:
    return known["status"] is None and 0 < (known["predicted_ms"] or 0) <= LONGEST_MS
