"""`sweep compare`: point by point, is B faster or slower than A?"""

import argparse
import json
import math
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sweep.cli import text
from sweep.cli.selection import add_options, select
from sweep.core.errors import InputError
from sweep.core.row import Row
from sweep.core.units import format_ms
from sweep.results.collate import collate
from sweep.results.compare import Comparison, compare, pair_points, pair_series, slower_host
from sweep.results.ratio import LEAST_DIFFERENCE
from sweep.results.reading.sources import KINDS, only_run
from sweep.results.rows import (
    format_point,
    measured,
    mixing_notes,
    module_axes,
    parameters,
    point_names,
    to_rows,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help=f"the baseline: {KINDS}")
    parser.add_argument("b", metavar="B", help="what to judge against it")
    parser.add_argument(
        "--series",
        nargs=2,
        metavar=("IN_A", "IN_B"),
        help="pair these two series, instead of each with its namesake",
    )
    add_options(parser)
    parser.add_argument(
        "--threshold",
        type=_percent,
        default=LEAST_DIFFERENCE,
        metavar="PERCENT",
        help=f"the least difference that counts (default: {100 * LEAST_DIFFERENCE:g})",
    )
    parser.add_argument(
        "--fail-on-slower",
        action="store_true",
        help="exit 1 if a point is slower in B or fails only there, or if none can be compared",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace) -> int:
    a, b = (_rows(source, args.where) for source in (args.a, args.b))
    metric = args.metric or _default_metric((args.b, args.a), (a, b))
    pairs = pair_series(a, b, *args.series) if args.series else pair_points(a, b)
    comparisons = compare(pairs, metric, args.threshold)
    if args.json:
        print(json.dumps([_as_json(comparison, metric) for comparison in comparisons], indent=2))
    else:
        summary = _summary(comparisons, metric, args.threshold)
        print("\n".join([_table(comparisons, metric), "", *summary]))
    if args.fail_on_slower and (regression := _regression(comparisons)):
        print(f"--fail-on-slower: {regression}", file=sys.stderr)
        return 1
    return 0


def _percent(given: str) -> float:
    try:
        value = float(given.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{given!r} is not a percentage, such as 5")
    return value / 100


def _rows(source: str, conditions: Sequence[str]) -> list[Row]:
    table = collate([source])
    try:
        return to_rows(select(table, conditions))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _default_metric(sources: Sequence[str], sides: Sequence[Sequence[Row]]) -> str:
    """The first run's own, if both sides have it: a CPU's and imported rows lack device_ms."""
    runs = (folder for source in sources if (folder := only_run([source])))
    metric = next((folder.read_plan().metric for folder in runs), "ms")
    return metric if all(any(metric in row for row in side) for side in sides) else "ms"


def _regression(comparisons: Sequence[Comparison]) -> str | None:
    slower = sum(comparison.verdict == "slower" for comparison in comparisons)
    broke = sum(comparison.broke for comparison in comparisons)
    if slower or broke:
        return f"of {len(comparisons)} points, {slower} slower in B and {broke} failing only in B"
    return None if any(c.ratio for c in comparisons) else "no point could be compared"


def _as_json(comparison: Comparison, metric: str) -> dict[str, Any]:
    row, ratio = comparison.row, comparison.ratio
    sides = {
        name: side
        and {key: side.get(key) for key in ("run_id", "point_id", "series", "status", metric)}
        for name, side in (("a", comparison.a), ("b", comparison.b))
    }
    return {
        **{key: row.get(key) for key in ("series", "workload", "case_name")},
        **parameters(row),
        "module_axes": module_axes(row),  # One may be named like a key below.
        "metric": metric,
        "ratio": ratio and ratio.value,
        "ratio_low": ratio.low if ratio and ratio.has_intervals else None,
        "ratio_high": ratio.high if ratio and ratio.has_intervals else None,
        "host_ratio": comparison.host_ratio,
        "verdict": comparison.verdict,
        "note": comparison.note,
        "changed": comparison.changed,
        "sides": sides,
    }


def _table(comparisons: Sequence[Comparison], metric: str) -> str:
    names = point_names([comparison.row for comparison in comparisons])
    lines = [["series", "point", f"A {metric}", f"B {metric}", "B/A", "range", "verdict"]]
    for comparison in comparisons:
        row, ratio = comparison.row, comparison.ratio
        times = (side and measured(side, metric) for side in (comparison.a, comparison.b))
        lines.append(
            [
                row["series"],
                format_point(row, names),
                *(format_ms(time) if time else "-" for time in times),
                f"{ratio.value:#.3g}".removesuffix(".") if ratio else "-",
                f"{ratio.low:.3g} to {ratio.high:.3g}" if ratio and ratio.has_intervals else "-",
                comparison.verdict + (f" ({comparison.note})" if comparison.note else ""),
            ]
        )
    return text.table(lines, right=range(2, 6))


def _from_to(old: object, new: object) -> str:
    return f"from {'unset' if old is None else old} to {'unset' if new is None else new}"


def _summary(comparisons: Sequence[Comparison], metric: str, least: float) -> list[str]:
    verdicts = Counter(comparison.verdict for comparison in comparisons)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    lines = [f"B against A: {counts or 'no points'}. The least difference is {100 * least:g}%."]
    changes = Counter(item for comparison in comparisons for item in comparison.changed.items())
    lines += [
        text.one_line(f"Also changed: {name}, {_from_to(*sides)}, at {count} of the points")
        for (name, sides), count in changes.items()
    ]
    rows = (side for one in comparisons for side in (one.a, one.b) if side)
    lines += map(text.one_line, mixing_notes(rows))
    hosts = [found for comparison in comparisons if (found := comparison.host_ratio)]
    host = statistics.median(hosts) if hosts and metric == "ms" else 1.0
    if max(host, 1 / host) > 1 + least:
        lines.append(f"At the median point, {slower_host(host)}. No time is corrected for that.")
    if doubtful := [one.row for one in comparisons if one.verdict == "inconclusive"]:
        kernels = metric == "ms" and any("device_ms" in row for row in doubtful)
        lines.append(
            "To settle the inconclusive points, measure on a quieter host, or raise "
            f"measure.repeats or measure.budget_s.{' Or use --metric device_ms.' * kernels}"
        )
    if comparisons and not any(comparison.a and comparison.b for comparison in comparisons):
        lines.append("No point is in both. To pair series of different names, use --series.")
    return lines
