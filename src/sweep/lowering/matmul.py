"""Finds a sum over a product of two broadcast tensors, and makes it a matrix product.

The match is on the operands' shapes, so it does not matter how they got their axes of size 1.
Each axis of the product has a role, named as in `bmk,bkn->bmn`:

    b  both operands have it    m  only the left one has it     1  neither has it
    k  the same, and summed     n  only the right one has it
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from sweep.lowering.replacements import contract
from sweep.lowering.tally import Skip
from sweep.lowering.trace import (
    CASTS,
    PRODUCTS,
    Trace,
    arguments,
    axis_order,
    holds,
    input_of,
    name_of,
    numbers,
    tensor_inputs,
)

_REDUCTIONS = {"sum", "nansum", "mean", "prod", "amax", "amin", "max", "min", "logsumexp"}
_KEEPING_VALUES = CASTS | {"contiguous", "squeeze", "unsqueeze"}
_EXPANSIONS = {"expand", "expand_as", "broadcast_to"}
_FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def is_candidate(node: Node) -> bool:
    """A reduction of a product of two tensors, or of what is computed from that product alone."""
    if name_of(node) not in _REDUCTIONS:
        return False
    product = _steps_to(node)[0]
    return name_of(product) in PRODUCTS and len(tensor_inputs(product)) == 2


def rewrite(trace: Trace, total: Node) -> None:
    if name_of(total) != "sum":
        raise Skip("the reduction is not a sum")
    steps = _steps_to(total)
    if any(name_of(step) not in _KEEPING_VALUES for step in steps[1:]):
        raise Skip("another operation lies between the product and the sum")
    values = [trace.tensor(node) for node in (*steps, total)]
    product, result = values[0], values[-1]
    left, right = (_expansions(factor) for factor in arguments(steps[0], "input", "other"))
    x, y = trace.tensor(left[0]), trace.tensor(right[0])

    roles = _roles(x, y, product, _summed_axes(total, values[-2], product))
    if not all(role in roles for role in "mkn"):
        raise Skip("it is not a matrix product")
    if roles.index("n") < roles.index("m"):  # Swapped, the result needs no transposition.
        left, right, roles = right, left, roles.translate(str.maketrans("mn", "nm"))
    if not x.device == y.device == result.device:
        raise Skip("it spans devices")
    _check_dtypes([value.dtype for value in values])
    trace.check_chain(steps, total)
    expansions = [*left[1:], *right[1:]]
    trace.check_uninterrupted(min([*expansions, steps[0]]), total)

    units = tuple(axis for axis, size in enumerate(result.shape) if holds(size == 1))
    settings = (roles, result.dtype, units, axis_order(result))
    # In the product's place it reads the operands before any later write to them.
    replacement = trace.add(steps[0], total, contract, left[0], right[0], *settings)
    trace.replace(total, replacement, [*steps, *expansions])


def _steps_to(total: Node) -> list[Any]:
    """What is reduced, from before the operations on it alone, and then those."""
    steps = [input_of(total)]
    while (name := name_of(steps[0])) and name not in _REDUCTIONS:
        sources = [input_of(steps[0])] if name in CASTS else tensor_inputs(steps[0])
        if len(sources) != 1:
            break
        steps.insert(0, sources[0])
    return steps


def _expansions(factor: Node) -> list[Node]:
    """A factor from before it was expanded, and then its expansions."""
    nodes = [factor]
    while name_of(nodes[0]) in _EXPANSIONS:
        nodes.insert(0, input_of(nodes[0]))
    return nodes


def _summed_axes(total: Node, summand: Tensor, product: Tensor) -> set[int]:
    """As axes of the product, which differs from the summand only in axes of size 1."""
    _, dim, _, _ = arguments(total, "input", "dim", "keepdim", "dtype")
    given = [] if dim is None else numbers(dim)
    summed = {int(axis) % max(summand.ndim, 1) for axis in given} or range(summand.ndim)
    pairs = zip(_long_axes(summand), _long_axes(product), strict=True)
    return {of_product for of_summand, of_product in pairs if of_summand in summed}


def _long_axes(value: Tensor) -> list[int]:
    """Those whose size is not 1."""
    return [axis for axis, size in enumerate(value.shape) if not holds(size == 1)]


def _roles(x: Tensor, y: Tensor, product: Tensor, summed: set[int]) -> str:
    of_x, of_y = ({axis + product.ndim - t.ndim for axis in _long_axes(t)} for t in (x, y))
    if of_x | of_y != set(_long_axes(product)) or not summed <= of_x & of_y:
        raise Skip("it is not a matrix product")
    groups = {"m": of_x - of_y, "n": of_y - of_x, "k": summed, "b": (of_x & of_y) - summed}
    roles = {axis: role for role, axes in groups.items() for axis in axes}
    return "".join(roles.get(axis, "1") for axis in range(product.ndim))


def _check_dtypes(dtypes: Sequence[torch.dtype]) -> None:
    """From the product's to the sum's."""
    if any(dtype not in _FLOATS for dtype in dtypes):
        raise Skip("it is not in a floating dtype of 16 bits or more")
    if any(torch.promote_types(before, after) != after for before, after in pairwise(dtypes)):
        raise Skip("the product is narrowed before the sum")
