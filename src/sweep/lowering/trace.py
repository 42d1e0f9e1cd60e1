"""Reads and edits a graph as Dynamo records it.

Such a graph has the user's own spelling of each call. It may write in place and switch the
gradient mode, so the order of its nodes matters.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from sweep.lowering.tally import Skip

CASTS = {"to", "type", "type_as", "bfloat16", "half", "float", "double"}
PRODUCTS = {"mul", "multiply"}

_VALUE = "example_value"
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
# These change the very object that earlier nodes hold as their value.
_RESHAPING_IN_PLACE = {
    *("as_strided_", "resize_", "resize_as_", "set_", "squeeze_", "unsqueeze_"),
    *("swapaxes_", "swapdims_", "t_", "transpose_"),
}


def name_of(node: object) -> str | None:
    """The operation of torch's that a node calls, be it as a method, a function or an operator."""
    if not isinstance(node, Node):
        return None
    if node.op == "call_method":
        return str(node.target)
    name = getattr(node.target, "__name__", "").removeprefix("fft_")
    homes = (operator, torch, torch.fft, Tensor)
    return name if any(getattr(home, name, None) is node.target for home in homes) else None


def arguments(node: Node, *names: str) -> list[Any]:
    """A call's arguments under these names, in the order of its signature. None where left out."""
    given = dict(zip(names, node.args, strict=False))
    given |= {_NUMPY_NAMES.get(name, name): value for name, value in node.kwargs.items()}
    if len(node.args) > len(names) or given.keys() - set(names):
        raise Skip("a call has an argument that the pass does not know")
    return [given.get(name) for name in names]


def input_of(node: Node) -> Any:
    return node.args[0] if node.args else node.kwargs.get("input")


def tensor_inputs(node: Node) -> list[Node]:
    return [one for one in node.all_input_nodes if isinstance(one.meta.get(_VALUE), Tensor)]


def number(argument: Any) -> Any:
    """An argument's int or SymInt."""
    value = argument.meta.get(_VALUE) if isinstance(argument, Node) else argument
    if not isinstance(value, int | torch.SymInt):
        raise Skip("a size or an axis is not a whole number")
    return value


def numbers(argument: Any) -> list[Any]:
    """The same of an argument that is one number or several."""
    value = argument.meta.get(_VALUE) if isinstance(argument, Node) else argument
    return [number(item) for item in (value if isinstance(value, list | tuple) else [value])]


def holds(condition: Any) -> bool:
    """On symbolic sizes the answer becomes a guard, so that other sizes compile again."""
    return bool(guard_or_false(condition))


def example_size(size: int | torch.SymInt) -> int:
    """The size in the call that is being compiled. It adds no guard."""
    example = size if isinstance(size, int) else size.node.hint
    if example is None:
        raise Skip("a size depends on data")
    return int(example)


def axis_order(value: Tensor) -> tuple[int, ...]:
    """From the outermost in memory. A later `view` may rely on it."""
    strides = [example_size(stride) for stride in value.stride()]
    return tuple(sorted(range(value.ndim), key=lambda axis: -strides[axis]))


class Trace:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        calls = [(name_of(node), node) for node in graph.nodes]
        self._reshaped = [
            node.meta.get(_VALUE) for name, node in calls if name in _RESHAPING_IN_PLACE
        ]
        self._has_duals = any(node.target is torch._C._enter_dual_level for node in graph.nodes)

    def tensor(self, node: object) -> Tensor:
        """The fake tensor that stands for a node's value."""
        value = node.meta.get(_VALUE) if isinstance(node, Node) else None
        if type(value) is not FakeTensor or value.layout != torch.strided:
            raise Skip("an operand is not a plain tensor")
        if self._has_duals:
            raise Skip("the graph has forward-mode gradients")
        if any(value is reshaped for reshaped in self._reshaped):
            raise Skip("a tensor is reshaped in place")
        if 0 in map(example_size, value.shape):
            raise Skip("a tensor is empty")
        return value

    def check_chain(self, nodes: Collection[Node], result: Node) -> None:
        """These nodes and `result` must serve only `result`, and all run in one gradient mode."""
        members = {*nodes, result}
        if any(user not in members for node in nodes for user in node.users):
            raise Skip("an intermediate result is also used elsewhere")
        self.check_uninterrupted(min(members), max(members))

    def check_uninterrupted(self, first: Node, last: Node) -> None:
        """A node without a value is there for its effect."""
        while (first := first.next) < last:
            if first.op != "get_attr" and _VALUE not in first.meta:
                raise Skip("a change of mode or a write lies within it")

    def add(self, before: Node, like: Node, function: Callable[..., Any], *operands: Any) -> Node:
        """A new call with the value and the annotations of `like`."""
        with self.graph.inserting_before(before):
            node = self.graph.call_function(function, operands)
        node.meta = dict(like.meta)
        return node

    def replace(self, result: Node, replacement: Node, nodes: Sequence[Node]) -> None:
        """Also removes those of `nodes` that are then unused."""
        result.replace_all_uses_with(replacement)
        for node in sorted({*nodes, result}, reverse=True):
            if not node.users:
                self.graph.erase_node(node)
