"""Follows a launch to its end."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from sweep.control.jobs import live_jobs
from sweep.control.start import Started
from sweep.core.errors import SweepError
from sweep.core.row import Row
from sweep.core.run_folder import LatestRows
from sweep.worker.prebuild.progress import BuildProgress, progress_file, read_progress

LOCAL_POLL_S = 0.1
SCHEDULER_POLL_S = (1.0, 30.0)  # the first pause and the longest: squeue loads the controller
SCHEDULER_PATIENCE_S = 600.0


def follow(
    started: Started, on_build: Callable[[BuildProgress, BuildProgress], None] = lambda *_: None
) -> Iterator[Row]:
    """Yields each awaited row as it is written, until the run has no job left.

    `on_build` is given the kernels' build before and after each change.
    """
    awaited, build = started.awaited, BuildProgress()
    rows = LatestRows(started.run)
    lives = partial(live_jobs, started.run, started.plan)
    for _ in ticks_while(lives, on_scheduler=started.launcher.detached):
        news = rows.news()  # First, so that the build's end is told before a row that follows it.
        if started.launch is not None and not build.is_over:
            before, build = build, read_progress(progress_file(started.run, started.launch.number))
            if build != before:
                on_build(before, build)
        for row in news:
            if row["attempt"] >= awaited.get(row["point_id"], row["attempt"] + 1):
                del awaited[row["point_id"]]
                yield row


def ticks_while(lives: Callable[[], object], *, on_scheduler: bool) -> Iterator[None]:
    """Ticks once more after the last job has gone, for the rows that it wrote last."""
    first, longest = SCHEDULER_POLL_S if on_scheduler else (LOCAL_POLL_S,) * 2
    began = answered = next_look = time.monotonic()
    while True:
        if (now := time.monotonic()) >= next_look:
            next_look = now + min(max(first, (now - began) / 10), longest)
            try:
                if not lives():
                    break
                answered = now
            except SweepError as error:
                if now - answered > SCHEDULER_PATIENCE_S:
                    raise SweepError(f"Stopped waiting; the jobs go on. {error}") from error
        yield
        time.sleep(first)
    yield
