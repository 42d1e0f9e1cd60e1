"""Tells where the series of an experiment do not see the same tokens."""

from collections import defaultdict
from collections.abc import Iterable

from sweep.core.point import Point
from sweep.workloads.catalog import SPECS


def causality_note(points: Iterable[Point]) -> str | None:
    """None unless two series differ in it within one case. Of a user's layer nothing is known."""
    groups: dict[tuple[str | None, int], dict[str, set[bool]]] = defaultdict(dict)
    for point in points:
        if SPECS[point.workload].mixer is not None:
            group = groups[point.case_name, point.params["data_dim"]]
            group.setdefault(point.series, set()).add(point.params["causal"])
    sentences = dict.fromkeys(
        f"In {data_dim}D, {_in_words(group)}."
        for (_, data_dim), group in groups.items()
        if len({frozenset(values) for values in group.values()}) > 1
    )
    if not sentences:
        return None
    advice = "Set params.causal to compare like with like."
    return " ".join(["The series differ in causality.", *sentences, advice])


def _in_words(group: dict[str, set[bool]]) -> str:
    kinds = {
        "causal": {True},
        "seeing both directions": {False},
        "measured both ways": {True, False},
    }
    named = {kind: [s for s in group if group[s] == values] for kind, values in kinds.items()}
    return "; ".join(f"{kind}: {', '.join(series)}" for kind, series in named.items() if series)
