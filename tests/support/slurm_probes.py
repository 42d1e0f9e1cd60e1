"""A user's layer that tells what it finds on the node, through files in the run folder."""

import json
import os
import time
from importlib import import_module
from pathlib import Path

import torch

RUN = Path(__file__).parents[1]


class Probe(torch.nn.Module):
    """The acts `wait1`, `wait2` and so on hold their worker until the file `go-ACT` exists."""

    def __init__(self, act, look_at=(), imports=()):
        super().__init__()
        self.act = act
        seen = {
            "env": dict(os.environ),
            "file": __file__,
            "cwd": str(Path.cwd()),
            "writable": {p: os.access(p, os.W_OK) for p in look_at if Path(p).exists()},
            "imported": {name: import_module(name).__file__ for name in imports},
            "kernels": _kernels() if act == "kernels" else None,
        }
        (RUN / f"seen-{act}.json").write_text(json.dumps(seen))

    def forward(self, x):
        if self.act.startswith("wait") and not (RUN / f"go-{self.act}").exists():
            (RUN / "waiting.tmp").write_text(str(os.getpid()))
            (RUN / "waiting.tmp").rename(RUN / "waiting")
            while not (RUN / f"go-{self.act}").exists():
                time.sleep(0.05)
        return x * 2


def _kernels():
    """Finds the binary as the loader would on a Hopper card."""
    from sweep.core.resources import bundled
    from sweep.ops.loading.library import Library, library_names
    from sweep.ops.loading.loader import locate
    from sweep.ops.loading.toolchain import find_toolchain

    csrc = bundled("csrc")
    path, origin = locate(Library(csrc, library_names(csrc)[0], ("90a",), find_toolchain()))
    return {"origin": origin, "edited": b"an edited kernel" in path.read_bytes()}
