"""The report's opening: for each case, which series is best where, and by how much.

It rests on measurements alone. A series leads only where it is clearly ahead of every other one,
by the rule that `compare` follows.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from sweep.core.row import METRICS, Row
from sweep.results.curves import LENGTH, position
from sweep.results.ratio import Ratio, format_ratio
from sweep.results.report.caption import gaps, is_checked
from sweep.results.report.panels import Curve, Panel, one_per_label
from sweep.results.report.quantity import HIGHER, Quantity, times_for
from sweep.results.report.x_axis import format_position, length_unit, shapes_along
from sweep.results.rows import group_by, has_warning, mixing_faults

MOST_STRETCHES = 3
MOST_TIES = 2
LEAST_CASES_TO_COUNT = 4

_WARNINGS = {
    "fallback": "On plain PyTorch, as a faster backend did not load",
    "shared_gpu": "Measured while other processes used the GPU",
    "throttled": "Measured while the GPU was throttled",
    "slow_node": "Measured on a slow node",
    "wide_interval": "With an interval too wide to trust",
    "inexact": "Past the usual limit of error",
}


@dataclass(frozen=True)
class Answer:
    case: str
    sentences: Sequence[str]
    caveats: str  # what a reader must know before she quotes them

    @property
    def text(self) -> str:
        return " ".join(filter(None, (f"{self.case}:", *self.sentences, self.caveats)))


@dataclass(frozen=True)
class _Behind:
    curve: Curve
    lead: Ratio | None  # of the best over it, unless the best is zero


@dataclass(frozen=True)
class _Standing:
    """How the curves that were measured at one position stand there."""

    at: float
    value: float  # the best
    leaders: Sequence[Curve]  # the best, and those that it is not clearly ahead of
    rest: Sequence[_Behind]  # from the best to the worst

    @property
    def next(self) -> _Behind | None:
        return self.rest[0] if self.rest else None

    @property
    def next_series(self) -> _Behind | None:
        """The next curve may be a leader's own series, at another setting or from another run."""
        leading = {curve.series for curve in self.leaders}
        return next((one for one in self.rest if one.curve.series not in leading), None)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(curve.label for curve in one_per_label(self.leaders))


def answers(panels: Sequence[Panel], quantities: Sequence[Quantity]) -> list[Answer]:
    """A case without a measurement gets none. Series on different devices are not ranked."""
    found = []
    for panel in panels:
        sentences = [
            text
            for quantity in quantities
            for curves in _by_device(panel)
            for times in [times_for((row for c in curves for row in c.rows), quantity)]
            for one in times
            if (text := _sentence(panel, curves, one, len(times) > 1))
        ]
        if sentences:
            found.append(Answer(panel.heading, sentences, " ".join(_caveats(panel, quantities))))
    bars = [panel for panel in panels if not panel.has_x_axis]
    return [*_tally(bars, quantities[0]), *found]


def _by_device(panel: Panel) -> list[list[Curve]]:
    return list(group_by(panel.curves, lambda curve: curve.rows[0].get("device")).values())


def _tally(bars: Sequence[Panel], quantity: Quantity) -> list[Answer]:
    """Many cases of one point each are first summed up."""
    contests = [curves for panel in bars for curves in _by_device(panel)]
    times = times_for((row for panel in bars for row in panel.rows), quantity)
    sentences = []
    for one in times:
        found = [
            s for curves in contests for s in _standings(curves, one) if s.next or s.labels[1:]
        ]
        led = [s for s in found if s.next]
        if _has_many_ties(led):
            led = [s for s in led if not s.labels[1:]]
        wins = Counter(_listed(one_per_label(s.leaders), "or") for s in led).most_common()
        if wins and len(found) >= LEAST_CASES_TO_COUNT:
            parts = [f"{leaders} {_superlative(one)} in {count}" for leaders, count in wins]
            if ties := len(found) - sum(count for _, count in wins):
                parts.append(f"no series is clearly ahead in {ties}")
            opening = f"For {one.of}, of" if len(times) > 1 else "Of"
            sentences.append(f"{opening} {len(found)} cases with a rival, {'; '.join(parts)}.")
    return [Answer("In all", sentences, "")] if sentences else []


def _has_many_ties(standings: Sequence[_Standing]) -> bool:
    """Noise makes many different ties, and they are then told as one."""
    return len({one.labels for one in standings if len(one.labels) > 1}) > MOST_TIES


def _standings(curves: Sequence[Curve], quantity: Quantity) -> Iterator[_Standing]:
    entries = [
        (value, curve, row)
        for curve in curves
        for row in curve.rows
        if (value := quantity.at(row)) is not None
    ]
    entries.sort(key=lambda entry: entry[0], reverse=quantity.better == HIGHER)
    for at, there in sorted(group_by(entries, lambda entry: position(entry[2])).items()):
        (value, best, top), *others = there
        leaders, rest = [best], []
        for other_value, curve, row in others:
            lead = quantity.advantage(top, row)
            if lead.above_one() if lead else other_value != value:
                rest.append(_Behind(curve, lead))
            else:
                leaders.append(curve)
        yield _Standing(at, value, leaders, rest)


def _sentence(panel: Panel, curves: Sequence[Curve], quantity: Quantity, twice: bool) -> str:
    standings = list(_standings(curves, quantity))
    if not standings:
        return ""
    many = _has_many_ties(standings)
    alike = group_by(
        standings, lambda one: None if many and len(one.labels) > 1 else (one.labels, not one.next)
    )
    text = "; ".join(_clause(panel, some, quantity) for some in alike.values())
    if twice:
        return f"For {quantity.of}, {text}."
    # A label keeps its case, so only our own words get a capital.
    return f"{text}." if text.startswith(standings[0].labels) else f"{text[0].upper()}{text[1:]}."


def _clause(panel: Panel, standings: Sequence[_Standing], quantity: Quantity) -> str:
    where, first = _where(panel, [one.at for one in standings]), standings[0]
    leaders = one_per_label(curve for one in standings for curve in one.leaders)
    names = _listed(leaders, "and")
    aspect = "" if quantity.time else f" in {quantity.column}"
    if len({(one.labels, not one.next) for one in standings}) > 1:
        return f"no series is clearly ahead{aspect}{where} (those in the running are {names})"
    if first.next:
        claim = f"{_listed(leaders, 'or')} {_superlative(quantity)}{where}"
        tie = " (no clear difference between them)" if len(leaders) > 1 else ""
        return f"{claim}{tie}{_margins(standings, quantity)}"
    if len(leaders) > 1:
        return f"there is no clear difference{aspect} between {names}{where}"
    ends = dict.fromkeys(quantity.format(one.value) for one in (first, standings[-1]))
    what = "" if quantity.column in METRICS else f"{quantity.title.lower()}: "
    return f"only {names} was measured{where} ({what}{' to '.join(ends)})"


def _superlative(quantity: Quantity) -> str:
    if quantity.time:
        return "is fastest"
    return f"has the {'highest' if quantity.better == HIGHER else 'lowest'} {quantity.column}"


def _margins(standings: Sequence[_Standing], quantity: Quantity) -> str:
    """Of several leaders, only the best is known to be ahead by so much."""
    curves, series = [one.next for one in standings], [one.next_series for one in standings]
    if not (margin := _margin(curves, quantity, "the next")):
        return ""
    further = _margin(series, quantity, "the best other series") if series != curves else ""
    best = "the best of them " * (len(standings[0].leaders) > 1)
    return f", {best}{' and '.join(filter(None, (margin, further)))}"


def _margin(behind: Sequence[_Behind | None], quantity: Quantity, whom: str) -> str:
    leads = [one.lead for one in behind if one and one.lead]
    if len(leads) < len(behind):
        return ""
    values = [lead.value for lead in leads]
    span = " to ".join(dict.fromkeys(map(format_ratio, (min(values), max(values)))))
    rivals = _listed(one_per_label(one.curve for one in behind if one), "or")
    rests_on_intervals = quantity.time and not all(lead.has_intervals for lead in leads)
    words = "as high as" if quantity.better == HIGHER else "lower than"
    words = "as fast as" if quantity.time else words
    return f"{span} {words} {whom} ({rivals}{'; no intervals' if rests_on_intervals else ''})"


def _where(panel: Panel, positions: Sequence[float]) -> str:
    """Such as ` from 16 to 4K and at 1M tokens`. Empty for bars."""
    if not panel.has_x_axis:
        return ""
    shapes = shapes_along(panel.x, panel.rows)
    names = {at: shapes.get(at) or format_position(panel.x, at) for at in positions}
    stretches = [
        list(dict.fromkeys((names[some[0]], names[some[-1]])))
        for among, run in groupby(panel.positions, positions.__contains__)
        if among and (some := list(run))
    ]
    if panel.x != LENGTH:
        stretches[0][0] = f"{panel.x}={stretches[0][0]}"
    if len(stretches) > MOST_STRETCHES:
        text = f"at {len(positions)} points between {stretches[0][0]} and {stretches[-1][-1]}"
    else:
        spans = (f"from {s[0]} to {s[1]}" if len(s) > 1 else f"at {s[0]}" for s in stretches)
        text = " and ".join(spans)
    return f" {text} {length_unit(panel.rows)}" if panel.x == LENGTH else f" {text}"


def _listed(curves: Sequence[Curve], word: str) -> str:
    *first, last = (curve.label for curve in curves)
    return f"{', '.join(first)} {word} {last}" if first else last


def _caveats(panel: Panel, quantities: Sequence[Quantity]) -> Iterator[str]:
    if missing := [f"{c.label} ({text})" for c in panel.curves if (text := gaps(c))]:
        yield f"Not measured: {', '.join(missing)}."
    columns = [one for quantity in quantities for one in times_for(panel.rows, quantity)]
    doubts: dict[str, Callable[[Row], bool]] = {
        **{f"Points without {one.time or one.column}": _lacking(one) for one in columns},
        "Not checked against a reference": lambda row: not is_checked(row),
        **{words: partial(has_warning, kind=kind) for kind, words in _WARNINGS.items()},
    }
    for words, applies in doubts.items():
        if curves := [c for c in panel.curves if any(map(applies, c.with_value("ms")))]:
            is_all = len(curves) == len(panel.curves) > 2
            yield f"{words}: {'every series' if is_all else _listed(curves, 'and')}."
    for curve in panel.curves:
        if faults := mixing_faults(curve.rows):
            yield f"{curve.label} {' and '.join(faults)}."


def _lacking(quantity: Quantity) -> Callable[[Row], bool]:
    return lambda row: quantity.at(row) is None
