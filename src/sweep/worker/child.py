"""A child's main loop: one request from the supervisor, one answer.

A request is the name of a method of `Requests` and its arguments. The replies are JSON, so that
nothing of torch can reach the supervisor: any number of `phase`, then `answer` or `raised`.
A request without a name only has the class imported, and gets no `answer`.
"""

import faulthandler
import gc
import json
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sweep.worker.failure import outcome_of
from sweep.worker.interrupts import Interrupts, restore_defaults


def main(descriptor: int, requests_class: str) -> None:
    # A scheduler signals every process of a job. Stopping this one is the supervisor's task.
    Interrupts()
    os.register_at_fork(after_in_child=restore_defaults)  # A pool ends its workers by SIGTERM.
    faulthandler.enable()
    with suppress(OSError):  # If the kernel must kill, let it spare the supervisor.
        Path("/proc/self/oom_score_adj").write_text("1000")
    supervisor = Connection(descriptor)

    def reply(kind: str, content: Any) -> None:
        supervisor.send_bytes(json.dumps([kind, content]).encode())

    requests = None
    while True:
        name, arguments = supervisor.recv()
        try:
            if requests is None:
                requests = _requests(requests_class, lambda phase: reply("phase", phase))
            if name is not None:
                reply("answer", getattr(requests, name)(*arguments))
        except BaseException as error:  # A layer may raise anything, SystemExit included.
            traceback.print_exc()
            sys.stderr.flush()
            reply("raised", outcome_of(error))


def _requests(name: str, enter: Callable[[str], None]) -> object:
    """Imports torch, within a request so that a broken one is reported like any failure."""
    gc.disable()  # Collecting would take a sixth of the import's time, and find next to nothing.
    try:
        requests = resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()
    return requests(enter)


if __name__ == "__main__":
    with suppress(EOFError):
        main(int(sys.argv[1]), sys.argv[2])
