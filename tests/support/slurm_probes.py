"""A user's layer that tells what it finds on the node. Its working directory is the run folder."""

import json
import os
import time
from importlib import import_module
from pathlib import Path

import torch


class Probe(torch.nn.Module):
    """The acts `wait1`, `wait2` and so on hold their worker until the file `go-ACT` exists."""

    def __init__(self, act, look_at=(), imports=()):
        super().__init__()
        self.act = act
        seen = {
            "env": dict(os.environ),
            "file": __file__,
            "writable": {p: os.access(p, os.W_OK) for p in look_at if Path(p).exists()},
            "imported": {name: import_module(name).__file__ for name in imports},
            "kernels": _kernels() if act == "kernels" else None,
        }
        Path(f"seen-{act}.json").write_text(json.dumps(seen))

    def forward(self, x):
        if self.act.startswith("wait") and not Path(f"go-{self.act}").exists():
            Path("waiting.tmp").write_text(str(os.getpid()))
            Path("waiting.tmp").rename("waiting")
            while not Path(f"go-{self.act}").exists():
                time.sleep(0.05)
        return x * 2


def _kernels():
    """Finds the binary as the loader would on a Hopper card."""
    from sweep.core.resources import bundled
    from sweep.ops.library import Library, library_names
    from sweep.ops.loader import locate
    from sweep.ops.toolchain import find_toolchain

    csrc = bundled("csrc")
    path, origin = locate(Library(csrc, library_names(csrc)[0], ("90a",), find_toolchain()))
    return {"origin": origin, "edited": b"an edited kernel" in path.read_bytes()}
