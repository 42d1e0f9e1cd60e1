"""`sweep compare`: point by point, is B faster or slower than A?"""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from typing import Any

from sweep.cli import compare_text
from sweep.cli.selection import add_where, select
from sweep.core.errors import InputError
from sweep.core.row import METRICS, Row
from sweep.results.baseline import members
from sweep.results.collate import collate_named
from sweep.results.compare import Comparison, compare, pair_points, pair_series
from sweep.results.ratio import LEAST_DIFFERENCE
from sweep.results.reading.sources import KINDS, only_run
from sweep.results.rows import module_axes, parameters, to_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a", metavar="A", help=f"the baseline: {KINDS}. Of several runs, the median counts"
    )
    parser.add_argument("b", metavar="B", help="what to judge against it")
    parser.add_argument(
        "--series",
        nargs=2,
        metavar=("IN_A", "IN_B"),
        help="pair these two series, instead of each with its namesake",
    )
    add_where(parser)
    parser.add_argument("--metric", choices=METRICS, help="default: the run's own, else ms")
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
        print(compare_text.table(comparisons, metric), end="\n\n")
        print(*compare_text.sides(a, b, comparisons, (args.a, args.b)), sep="\n")
        print(*compare_text.summary(comparisons, metric, args.threshold), sep="\n")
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
    table = collate_named([source])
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
        "sides": {
            name: side and _side_as_json(side, metric)
            for name, side in (("a", comparison.a), ("b", comparison.b))
        },
    }


def _side_as_json(row: Row, metric: str) -> dict[str, Any]:
    found = {key: row.get(key) for key in ("run_id", "point_id", "series", "status", metric)}
    if len(members(row)) > 1:
        found |= {
            "run_id": None,
            "run_ids": [one["run_id"] for one in members(row) if metric in one],
        }
    return found
