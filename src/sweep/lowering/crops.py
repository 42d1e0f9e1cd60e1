"""Follows the slices that are taken of a tensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from sweep.lowering.trace import Trace, arguments, holds, input_of, name_of, number


@dataclass(frozen=True)
class Crop:
    nodes: tuple[Node, ...]
    starts: tuple[Any, ...]  # along each axis; the last node's shape gives the lengths


def crops(trace: Trace, whole: Node) -> Iterator[Crop]:
    """What is left after each of the slices that follow one another from `whole`."""
    crop = Crop((), (0,) * trace.tensor(whole).ndim)
    node = whole
    while step := next((user for user in node.users if _is_slice_of(user, node)), None):
        shape = trace.tensor(node).shape
        starts = list(crop.starts)
        for axis, start in _starts(step, len(shape)).items():
            starts[axis] += start + shape[axis] if holds(start < 0) else start
        node, crop = step, Crop((*crop.nodes, step), tuple(starts))
        yield crop


def _is_slice_of(node: Node, source: Node) -> bool:
    if name_of(node) not in ("narrow", "getitem") or input_of(node) is not source:
        return False
    return name_of(node) == "narrow" or all(
        item is ... or (isinstance(item, slice) and item.step in (None, 1)) for item in _index(node)
    )


def _starts(step: Node, ndim: int) -> dict[int, Any]:
    if name_of(step) == "narrow":
        _, axis, start, _ = arguments(step, "input", "dim", "start", "length")
        return {int(number(axis)): number(start)}
    index, starts, axis = _index(step), {}, 0
    for item in index:
        if item is not ... and item.start is not None:
            starts[axis] = number(item.start)
        axis += ndim - len(index) + 1 if item is ... else 1
    return starts


def _index(step: Node) -> tuple[Any, ...]:
    index = step.args[1]
    return index if isinstance(index, tuple) else (index,)
