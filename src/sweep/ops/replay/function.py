"""`replayed`: a function's launches in one native call.

No tensor outlives a call, and a program holds no address. So a replay is as safe as the function
itself under CUDA graphs, on any stream and thread, and with any new weights. A program of our own
kernels alone is launched as one graph while its tensors' addresses repeat, if Python has no other
thread (csrc/replay/graphs.h).
"""

import enum
import functools
import threading
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from sweep.ops.loading import loader
from sweep.ops.replay.program import Program, program_of
from sweep.ops.replay.recording import Recording, Unrepeatable

LIBRARY = "replay"
# Beyond it the kernels take longer than Python does, and smaller blocks are easier to allocate.
MOST_WORKSPACE_BYTES = 1 << 27
_MOST_RECORDINGS = 4  # for one shape: the operands' dtypes and strides may differ as well

_recording = threading.RLock()  # torch keeps a part of a mode's state for all threads together


class _Outcome(enum.IntEnum):
    DONE = 0
    OTHER_OPERANDS = 1
    FAILED = 2


@dataclass
class _History:
    programs: list[Program] = field(default_factory=list)
    is_new: bool = True
    recordings_left: int = _MOST_RECORDINGS


@functools.lru_cache(maxsize=1024)
def _history(*_: Hashable) -> _History:
    return _History()


def replayed(function: Callable[..., Tensor], operands: list[Tensor], *settings: Any) -> Tensor:
    """`function(operands, *settings)`, where no gradient is needed.

    It must write into no operand. What it launches may depend only on the settings and on the
    operands' device, dtypes, shapes, strides and alignment. The second call at a shape is recorded.

    It may allocate with `new_empty` and `empty_like`, take views and copies, and call `mm(out=)`
    and those of our ops that return nothing. It returns one new tensor. With any other op, or a
    tensor that is no operand, it keeps running in Python.

    A replay holds the result and a workspace for all temporaries at once, so its peak memory can be
    higher by the result's size.
    """
    first = operands[0]
    # A mode or a subclass must see each op.
    if type(first) is not Tensor or torch._C._len_torch_dispatch_stack():
        return function(operands, *settings)
    history = _history(function, loader.period(), first.shape, first.device, *settings)
    for words, serial, shape, dtype, workspace_bytes in history.programs:
        # While a graph is captured, another thread's `torch.cuda.synchronize` would fail.
        if threading.active_count() > 1:
            serial = 0
        result = first.new_empty(shape, dtype=dtype)
        workspace = first.new_empty(workspace_bytes, dtype=torch.uint8)
        outcome = loader.op(LIBRARY, "replay")(result, workspace, operands, words, serial)
        if not outcome:
            return result
        del result, workspace
        if outcome == _Outcome.FAILED:
            result = function(operands, *settings)  # It raises the cause, unless that has passed.
            history.programs, history.recordings_left = [], 0
            warnings.warn(
                "an op failed in a replay but not when called again. The result is right, but at "
                "this shape each kernel is now launched from Python, which is slower",
                stacklevel=1,
            )
            return result
    if history.is_new or history.recordings_left <= 0:
        history.is_new = False
        return function(operands, *settings)
    with _recording, Recording(operands) as recording:
        result = function(operands, *settings)
    history.recordings_left -= 1
    with suppress(Unrepeatable):
        program = program_of(recording, result)
        if program.workspace_bytes <= MOST_WORKSPACE_BYTES:
            history.programs.append(program)
        else:
            history.recordings_left = 0
    return result
