"""Shows rows as they arrive: a line each, and on a terminal a bar below them."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from sweep.cli import text
from sweep.control.follow import follow
from sweep.control.start import Started
from sweep.core.row import Row
from sweep.core.units import format_ms

LONGEST_DETAIL = 160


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
        task = bar.add_task("", total=total)
        for done, row in enumerate(follow(started), 1):
            count = f"[{done:>{len(str(total))}}/{total}]"
            console.print(
                text.one_line(f"{count} {names[row['point_id']]:<{width}}  {_outcome(row)}")
            )
            bar.advance(task)


def _outcome(row: Row) -> str:
    parts = [f"{row['status']:<8}"]
    if row.get("ms") is not None:
        parts += [f"{format_ms(row['ms']):>10}", row["backend"]]
    if detail := row.get("detail"):
        parts.append(detail if len(detail) <= LONGEST_DETAIL else f"{detail[:LONGEST_DETAIL]}...")
    return "  ".join(parts)
