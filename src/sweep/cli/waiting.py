"""Stays with a launch until it ends or the user leaves, and says how it went."""

import shlex
import sys
from collections.abc import Container

from sweep.cli import text
from sweep.cli.progress import show_progress
from sweep.control.jobs import stop_launch
from sweep.control.start import Started
from sweep.core.run_folder import LatestRows


def wait_and_summarise(started: Started, *, wait: bool, advised: Container[str] = ()) -> int:
    """Returns the command's exit status. Without `wait`, a cluster's jobs are left to run.

    `advised` are the install commands that have been printed already.
    """
    print(_opening(started), flush=True)
    if started.launcher.detached and started.awaited and not wait:
        print(f"Follow it with: sweep status {_quoted(started)} --watch")
        print(f"Its last job writes {started.run.results_file}")
        return 0
    if started.awaited:
        await_end(started)

    try:
        # Imported late: a submission that returns at once has no need of pyarrow.
        from sweep.cli.summary import has_failures, summarise
        from sweep.control.finish import finish

        finished = finish(started.run)
    except KeyboardInterrupt:
        advice = f"Finish the results with: sweep resume {_quoted(started)}"
        print(f"\nInterrupted. All rows are kept. {advice}", file=sys.stderr)
        raise
    print(f"\n{summarise(started.plan, finished, advised)}\n")
    print(f"Report:  {finished.report}\nResults: {started.run.results_file}", flush=True)
    return int(stopped_short(started) | has_failures(finished))


def await_end(started: Started, *, quiet: bool = False) -> None:
    """Ctrl-C stops local workers, and leaves a cluster's jobs running."""
    try:
        show_progress(started, quiet=quiet)
    except KeyboardInterrupt:
        if started.launcher.detached:
            advice = f"The jobs go on. End them with: sweep cancel {_quoted(started)}"
        else:
            from sweep.control.finish import write_results

            if started.launch is not None:
                stop_launch(started.run, started.plan, started.launch.number)
            write_results(started.run)
            advice = (
                f"Interrupted. The finished rows are in {started.run.results_file}\n"
                f"Go on with: sweep resume {_quoted(started)}"
            )
        print(f"\n{advice}", file=sys.stderr)
        raise


def stopped_short(started: Started) -> bool:
    """Says why, if some of the awaited rows never came."""
    rows = LatestRows(started.run).refresh()
    missing = sum(rows.get(key, {}).get("attempt", 0) < n for key, n in started.awaited.items())
    if missing:
        faults = started.run.read_faults(started.launch.number) if started.launch else []
        lines = [
            *(
                faults
                or [f"The workers were stopped or lost. Their logs are in {started.run.logs}"]
            ),
            f"{text.plural(missing, 'point')} got no row.",
            f"Go on with: sweep resume {_quoted(started)}",
        ]
        print("\n".join(f"sweep: {line}" for line in lines), file=sys.stderr)
    return missing > 0


def describe_reuse(started: Started) -> list[str]:
    if (reuse := started.reuse) is None:
        return []
    return [
        f"Reusing {text.plural(len(reuse.rows), 'row')} of {reuse.source.root}.",
        *(
            text.one_line(f"Not reusing {text.plural(count, 'row')}: {change}.")
            for change, count in reuse.declined.items()
        ),
    ]


def _opening(started: Started) -> str:
    lines = [f"Run: {started.run.root}", *describe_reuse(started)]
    if started.owned:
        lines.append(
            f"Jobs that are queued or running own {text.plural(len(started.owned), 'point')}."
        )
    if started.launch is None:
        return "\n".join(
            [*lines, "Nothing else to measure." if started.owned else "Nothing to measure."]
        )
    points = text.plural(len(started.awaited) - len(started.owned), "point")
    shards = text.plural(len(started.launch.shards), "shard")
    verb = "Submitted" if started.launcher.detached else "Measuring"
    return "\n".join([*lines, f"{verb} {points} in {shards}."])


def _quoted(started: Started) -> str:
    return shlex.quote(str(started.run.root))
