"""What `sweep compare` prints: a line for each point, the runs on each side, and a summary."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from sweep.cli import text
from sweep.core.row import Row
from sweep.core.units import format_ms
from sweep.results.baseline import earlier_runs, members
from sweep.results.compare import Comparison, in_words, rests_on_launches, slower_host
from sweep.results.copies import original_id
from sweep.results.history import changes
from sweep.results.rows import format_point, measured, mixing_notes, point_names
from sweep.results.runs import Run, runs_of


def table(comparisons: Sequence[Comparison], metric: str) -> str:
    names = point_names([comparison.row for comparison in comparisons])
    lines = [["series", "point", f"A {metric}", f"B {metric}", "B/A", "range", "verdict"]]
    counts = ["runs in A"]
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
        counts.append(str(len(_measurements(comparison, metric))))
    if _has_median(comparisons):
        lines = [[*line[:2], count, *line[2:]] for line, count in zip(lines, counts, strict=True)]
    return text.table(lines, right=range(2, len(lines[0]) - 1))


def _has_median(comparisons: Sequence[Comparison]) -> bool:
    return any(len(members(one.a)) > 1 for one in comparisons if one.a)


def _measurements(comparison: Comparison, metric: str) -> list[Row]:
    return [row for row in members(comparison.a) if measured(row, metric)] if comparison.a else []


def sides(
    a: Sequence[Row], b: Sequence[Row], comparisons: Sequence[Comparison], sources: Sequence[str]
) -> list[str]:
    """Names the runs that were compared, and says why others of A were not."""
    rows = [row for one in comparisons if one.a for row in members(one.a)]
    names = [_some_runs(_runs_behind(rows, a, b)), _some_runs(_runs_behind(b, b, a))]
    if names[0] == names[1] and sources[0] != sources[1]:
        names = [f"{name} in {source}" for name, source in zip(names, sources, strict=True)]
    lines = [f"{side}: {name}." for side, name in zip("AB", names, strict=True)]
    if _has_median(comparisons):
        lines[0] += " A time is their median, with their spread as its interval."
    if reasons := list(_left_out(a, b, rows)):
        lines.append(f"Left out of A: {'; '.join(reasons)}.")
    if comparisons and all(_nameless(one.a) == _nameless(one.b) for one in comparisons):
        lines.append("A holds no other run than B, so each row was set against itself.")
    return list(map(text.one_line, lines))


def _runs_behind(used: Sequence[Row], side: Sequence[Row], other: Sequence[Row]) -> list[Run]:
    """Copies of a run share its id, so where both sides have one, each describes its own."""
    own, wanted = ({row["run_id"] for row in rows} for rows in (side, used))
    runs = runs_of([*side, *(row for row in other if row["run_id"] not in own)])
    return [run for run in runs.values() if run.id in wanted]


def _nameless(row: Row | None) -> Row | None:
    """A run that recorded no name has that of the folder that it was read from."""
    return row and row | {"run_name": None}


def _some_runs(runs: Sequence[Run]) -> str:
    if len(runs) > 1:
        return f"{len(runs)} runs, from {runs[0].heading} to {runs[-1].heading}"
    return runs[0].heading if runs else "no run"


def _left_out(a: Sequence[Row], b: Sequence[Row], used: Sequence[Row]) -> Iterator[str]:
    unused = {row["run_id"] for row in a} - {row["run_id"] for row in used}
    ids, earlier = {original_id(row["run_id"]) for row in b}, earlier_runs(a, b).keys()
    if ours := {run_id for run_id in unused if original_id(run_id) in ids}:
        yield "B itself"
    if later := unused - ours - earlier:
        yield text.plural(len(later), "later run")
    unused &= set(earlier)
    cards = {row.get("device") for row in used} | {None}
    others = [row for row in a if row["run_id"] in unused and row.get("device") not in cards]
    if elsewhere := {row["run_id"] for row in others}:
        names = ", ".join(sorted({row["device"] for row in others}))
        yield f"{text.plural(len(elsewhere), 'run')} on {names}"
    if rest := unused - elsewhere:
        yield f"{text.plural(len(rest), 'run')} with no new measurement that is comparable"


def summary(comparisons: Sequence[Comparison], metric: str, least: float) -> list[str]:
    verdicts = Counter(comparison.verdict for comparison in comparisons)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    lines = [f"B against A: {counts or 'no points'}. The least difference is {100 * least:g}%."]
    others = Counter(item for comparison in comparisons for item in comparison.changed.items())
    since = " since A's last run" * _has_median(comparisons)
    lines += [
        text.one_line(f"Also changed{since}: {in_words(name, *values)}, at {count} of the points")
        for (name, values), count in others.items()
    ]
    rows = (side for one in comparisons for side in (one.a, one.b) if side)
    lines += map(text.one_line, mixing_notes(rows))
    hosts = [found for comparison in comparisons if (found := comparison.host_ratio)]
    host = statistics.median(hosts) if hosts and metric == "ms" else 1.0
    if max(host, 1 / host) > 1 + least:
        lines.append(f"At the median point, {slower_host(host)}. No time is corrected for that.")
    unsettled = [one for one in comparisons if one.ratio and one.verdict != "same"]
    if any(rests_on_launches(one.a, one.b, metric) for one in unsettled):
        lines.append(
            "Where a point is launch-bound, ms is the time of Python on that host. "
            "To compare the kernels, use --metric device_ms."
        )
    mixed = {
        id(one)
        for one in unsettled
        if any(change.lasted for change in changes(_measurements(one, metric), metric, least))
    }
    if mixed:
        lines.append(
            f"{text.plural(len(mixed), 'point')} had already changed within A, whose median is "
            "that of all its runs. To see when: sweep report A --history"
        )
    inconclusive = (c for c in comparisons if c.verdict == "inconclusive" and id(c) not in mixed)
    if doubtful := [row for one in inconclusive for row in (one.a, one.b) if row]:
        advice = (
            "To settle the inconclusive points, measure on a quieter host, or raise "
            "measure.repeats or measure.budget_s."
        )
        if any(row.get("cpu_threads", 1) > 1 for row in doubtful):
            advice += " One thread is steadier: unset OMP_NUM_THREADS and MKL_NUM_THREADS."
        lines.append(advice)
    if any(one.a for one in comparisons) and not any(one.a and one.b for one in comparisons):
        lines.append("No point is in both. To pair series of different names, use --series.")
    return lines
