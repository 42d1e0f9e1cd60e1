"""What curves say of scaling: the exponent of one, and where one overtakes another."""

import math
from dataclasses import dataclass
from statistics import fmean, linear_regression

from sweep.core.student import student_t
from sweep.results.curves import position
from sweep.results.ratio import Ratio, interval, ratio
from sweep.results.report.panels import Curve

# Short points time the launch, not the layer. So the fit takes only the points within this factor
# of the longest, but at least three.
FIT_SPAN = 16
FIT_POINTS = 3
# With a wider margin, an exponent cannot tell linear from quadratic.
WIDEST_MARGIN = 0.5


@dataclass(frozen=True)
class Exponent:
    value: float
    scatter: float | None  # the margin that the fit's residuals give; two points give none
    doubt: float  # the margin that the points' own intervals give
    first: float
    last: float

    @property
    def margin(self) -> float | None:
        """Of a 95% interval."""
        return None if self.scatter is None else max(self.scatter, self.doubt)

    @property
    def objection(self) -> str | None:
        """Why the points do not support it, if they do not."""
        if self.scatter is None:
            return "only two points"
        if self.scatter > WIDEST_MARGIN:
            return "the points lie on no one slope"
        return "the points' intervals are too wide" if self.doubt > WIDEST_MARGIN else None


@dataclass(frozen=True)
class Crossover:
    winner: Curve
    loser: Curve
    near: float  # interpolated between two measured positions
    behind_at: float  # the last position at which the winner is clearly slower
    ahead_from: float  # the position from which it stays clearly faster
    has_intervals: bool


def exponent(curve: Curve, metric: str) -> Exponent | None:
    """The slope of the curve's long end on logarithmic axes."""
    rows = [row for row in curve.with_value(metric) if position(row) > 0 and not curve.level]
    near = [row for row in rows if position(row) * FIT_SPAN >= position(rows[-1])]
    rows = rows[-max(len(near), FIT_POINTS) :]
    if len({position(row) for row in rows}) < 2:
        return None
    xs, ys = [math.log(position(row)) for row in rows], [math.log(row[metric]) for row in rows]
    slope, intercept = linear_regression(xs, ys)
    centre = fmean(xs)
    spread = sum((x - centre) ** 2 for x in xs)
    scatter = None
    if (freedom := len(rows) - 2) > 0:
        residual = sum((y - intercept - slope * x) ** 2 for x, y in zip(xs, ys, strict=True))
        scatter = student_t(freedom) * math.sqrt(residual / freedom / spread)
    pulls = (
        (x - centre) * math.log(span[1] / span[0]) / 2
        for x, row in zip(xs, rows, strict=True)
        if (span := interval(row, metric))
    )
    doubt = math.hypot(*pulls) / spread
    return Exponent(slope, scatter, doubt, position(rows[0]), position(rows[-1]))


def comparable(one: Curve, other: Curve) -> bool:
    """A ratio across both series and devices would not say which of the two made it."""
    return one.series == other.series or one.rows[0].get("device") == other.rows[0].get("device")


def ratios(top: Curve, bottom: Curve, metric: str) -> dict[float, Ratio]:
    """At each position that both have measured, from left to right."""
    below = {position(row): row for row in bottom.rows}
    found = {
        position(r): ratio(r, below[position(r)], metric) for r in top.rows if position(r) in below
    }
    return {size: value for size, value in found.items() if value is not None}


def crossover(one: Curve, other: Curve, metric: str) -> Crossover | None:
    """The last change of lead. None unless each curve is clearly ahead somewhere."""
    return _overtaking(one, other, metric) or _overtaking(other, one, metric)


def _overtaking(winner: Curve, loser: Curve, metric: str) -> Crossover | None:
    found = ratios(winner, loser, metric)
    sizes = list(found)
    behind = [size for size in sizes if found[size].above_one()]
    if not behind or not found[sizes[-1]].below_one():
        return None
    ahead_from = sizes[sizes.index(max(s for s in sizes if not found[s].below_one())) + 1]
    before = max(size for size in sizes if found[size].value >= 1)
    after = sizes[sizes.index(before) + 1]
    rise, fall = math.log(found[before].value), -math.log(found[after].value)
    share = rise / (rise + fall)
    estimate = (
        before * (after / before) ** share if before > 0 else before + (after - before) * share
    )
    has_intervals = found[behind[-1]].has_intervals and found[ahead_from].has_intervals
    return Crossover(winner, loser, estimate, behind[-1], ahead_from, has_intervals)
