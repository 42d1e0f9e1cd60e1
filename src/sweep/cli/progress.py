"""Shows the kernels' build, then rows as they arrive: as lines, and on a terminal with a bar."""

from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from sweep.backends.shared.choice import split_install
from sweep.cli import text
from sweep.control.follow import follow
from sweep.control.start import Started
from sweep.core.row import Row
from sweep.core.units import format_ms
from sweep.worker.prebuild.progress import BuildProgress

LONGEST_DETAIL = 160
BUILD_LINES = 10  # the most that tell of a build's progress where there is no bar


def show_progress(started: Started, *, quiet: bool = False) -> None:
    total = len(started.awaited)
    labels = text.Labels(started.plan.points)
    names = {point.id: labels.full(point) for point in started.plan.points}
    width = max(map(len, names.values()), default=0)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=quiet)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        kernels, points = bar.add_task("", visible=False), bar.add_task("", total=total)

        def show_build(before: BuildProgress, now: BuildProgress) -> None:
            for line in build_lines(before, now, with_steps=not console.is_terminal):
                console.print(line)
            bar.update(kernels, total=now.total, completed=now.ended, visible=now.is_compiling)
            bar.update(points, visible=not now.is_compiling)

        for done, row in enumerate(follow(started, show_build), 1):
            count = f"[{done:>{len(str(total))}}/{total}]"
            console.print(
                text.one_line(f"{count} {names[row['point_id']]:<{width}}  {_outcome(row)}")
            )
            bar.advance(points)


def build_lines(before: BuildProgress, now: BuildProgress, *, with_steps: bool) -> Iterator[str]:
    if not now.total:
        return
    kernels = text.plural(now.total, "kernel")
    if not before.total:
        yield f"Compiling {kernels}."
    step_before, step = (BUILD_LINES * each.ended // now.total for each in (before, now))
    if now.is_over:
        rest = "" if now.built == now.total else " A point that needs another compiles it itself."
        yield f"Compiled {now.built:,} of {kernels}.{rest}"
    elif with_steps and step_before < step < BUILD_LINES:
        yield f"  {now.ended:,} of {now.total:,}"


def _outcome(row: Row) -> str:
    parts = [f"{row['status']:<8}"]
    if row.get("ms") is not None:
        parts += [f"{format_ms(row['ms']):>10}", row["backend"]]
    detail, _ = split_install(row.get("detail") or "")
    if detail:
        parts.append(detail if len(detail) <= LONGEST_DETAIL else f"{detail[:LONGEST_DETAIL]}...")
    return "  ".join(parts)
