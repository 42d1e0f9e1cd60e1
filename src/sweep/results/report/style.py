"""Gives each series a colour and each backend a marker, the same in every report where it can."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import Literal, Self

from sweep.backends import FAMILIES
from sweep.backends.shared.look import AMBER, BLUE, GREEN, PINK, RED, SLATE, Look
from sweep.core.row import Row
from sweep.results.report.panels import Curve, Panel, one_per_label
from sweep.results.rows import backend_of, group_by

COLOURS = (BLUE, RED, GREEN, AMBER, PINK, "#56b4e9", "#332288", "#882255", "#999933", SLATE)
MARKERS = ("o", "s", "^", "D", "v", "p", "<", ">", "h", "*", "P", "d")
UNKNOWN_BACKEND = "."
# Dots are kept for predictions.
DASHES = ((), (4, 1.6), (7, 1.6, 2, 1.6), (2.2, 1.2), (10, 2))
HATCHES = ("", "////", "xxxx", "\\\\\\\\", "....")

# The colours of Hyena, attention and Mamba are given to other series last.
SPARE_COLOURS = (*COLOURS[3:], *COLOURS[:3])

# A user's series is coloured by what it calls. The arguments may change from point to point.
_CALLEE = re.compile(r'"(?:function|_target_)": "([^"]*)"')


@dataclass(frozen=True)
class Style:
    colours: Mapping[str, str]  # by series
    markers: Mapping[str, str]  # by backend
    variants: Mapping[str, int]  # by label: which of its series' curves it is

    @classmethod
    def of(cls, panels: Sequence[Panel], colours: Mapping[str, str] | None = None) -> Self:
        curves = [curve for panel in panels for curve in panel.curves]
        backends = (row["backend"] for curve in curves for row in curve.rows if "backend" in row)
        return cls(
            colours or series_colours([curve.rows[0] for curve in one_per_label(curves)], {}),
            _assign({name: _markers_for(name) for name in sorted(set(backends))}, MARKERS, {}),
            _variants(curves),
        )

    def marker(self, row: Row) -> str:
        return self.markers[row["backend"]] if "backend" in row else UNKNOWN_BACKEND

    def linestyle(self, curve: Curve) -> Literal["solid"] | tuple[int, tuple[float, ...]]:
        dashes = DASHES[self.variants[curve.label] % len(DASHES)]
        return (0, dashes) if dashes else "solid"

    def hatch(self, curve: Curve) -> str:
        return HATCHES[self.variants[curve.label] % len(HATCHES)]


def series_colours(rows: Sequence[Row], chosen: Mapping[str, str]) -> dict[str, str]:
    """`rows` has one of each series, in their order. A label has no say in its colour."""
    wishes = {row["series"]: _colours_for(row) for row in rows}
    return _assign(wishes, SPARE_COLOURS, {n: hue for n, hue in chosen.items() if n in wishes})


def _colours_for(row: Row) -> list[str | None]:
    """By what a series runs: its backend, then its workload, then its backend's second colour."""
    family, requested = FAMILIES.get(row["workload"]), row.get("requested", "")
    shared = family.colour if family else None
    if requested == "auto":
        usual = [shared, shared, BLUE]
    else:
        backend = backend_of(row["workload"], requested)
        seconds = (look.second_colour for look in _looks_of(requested))
        usual = [
            backend.look.colour if backend else None,
            shared,
            next(filter(None, seconds), None),
        ]
    callee = _CALLEE.search(row.get("module", ""))
    return [*usual, _by_hash(callee[1], COLOURS[3:]) if callee else None]


def _markers_for(backend: str) -> list[str | None]:
    markers = (look.marker for look in _looks_of(backend))
    return [next(filter(None, markers), None), _by_hash(backend, MARKERS)]


def _looks_of(backend: str) -> list[Look]:
    """In every workload that has a backend of this name."""
    return [family[backend].look for family in FAMILIES.values() if backend in family.by_name]


def _by_hash(name: str, options: Sequence[str]) -> str:
    return options[zlib.crc32(name.encode()) % len(options)]


def _assign(
    wishes: Mapping[str, Sequence[str | None]], spare: Sequence[str], given: Mapping[str, str]
) -> dict[str, str]:
    """All first wishes go before any second one, and among equals the earlier name's."""
    chosen = dict(given)
    for same_rank in zip(*wishes.values(), strict=True):
        for name, wish in zip(wishes, same_rank, strict=True):
            if wish and name not in chosen and wish not in chosen.values():
                chosen[name] = wish
    free = chain([option for option in spare if option not in chosen.values()], cycle(spare))
    return {name: chosen.get(name) or next(free) for name in wishes}


def _variants(curves: Sequence[Curve]) -> dict[str, int]:
    """While the dashes last, one kind means one thing in all series. Imported rows come last."""
    ordered = sorted(curves, key=lambda curve: "code_hash" not in curve.rows[0])
    few = len({curve.qualifier for curve in curves}) <= len(DASHES)
    variants: dict[str, int] = {}
    for alike in group_by(ordered, lambda curve: "" if few else curve.series).values():
        qualifiers = sorted(dict.fromkeys(curve.qualifier for curve in alike), key=bool)
        variants |= {curve.label: qualifiers.index(curve.qualifier) for curve in alike}
    return variants
