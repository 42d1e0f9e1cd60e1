"""Finds the two real transforms whose product an inverse transform takes."""

from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from sweep.lowering.tally import Skip
from sweep.lowering.trace import PRODUCTS, Trace, arguments, holds, input_of, name_of, numbers

FORWARD = {"rfft", "rfft2", "rfftn"}
INVERSE = {"irfft", "irfft2", "irfftn"}

_IN_PLACE = {"mul_", "multiply_", "imul"}
_NO_PRODUCT = "it does not invert a product of two real transforms"


@dataclass(frozen=True)
class Transform:
    node: Node
    source: Node
    axes: tuple[int, ...]  # counted from the end; the last one is halved
    sizes: tuple[Any, ...]  # of the real side


def read_transform(trace: Trace, node: Node) -> Transform:
    name = str(name_of(node))
    source, sizes, axes, norm = arguments(
        node, "input", "n" if name.endswith("fft") else "s", "dim", "norm"
    )
    if norm not in (None, "backward"):
        raise Skip("a transform has another norm")
    real = trace.tensor(node if name in INVERSE else source)
    given = None if sizes is None else numbers(sizes)
    if axes is None:
        count = {"t": 1, "2": 2}.get(name[-1], real.ndim if given is None else len(given))
        axes = list(range(-count, 0))
    axes = tuple(int(axis) % real.ndim - real.ndim for axis in numbers(axes))
    lengths = [real.shape[axis] for axis in axes]
    if name in FORWARD and given is not None:
        lengths = [own if holds(n == -1) else n for own, n in zip(lengths, given, strict=True)]
    return Transform(node, source, axes, tuple(lengths))


def factors(inverse: Node) -> tuple[Node, Node, list[Node]]:
    """The two forward transforms, and the nodes that multiply them."""
    spectrum = input_of(inverse)
    if name_of(spectrum) == "view_as_complex":
        first, second, nodes = _product_of_parts(spectrum)
    else:
        product = spectrum
        if name_of(spectrum) in FORWARD:  # After `a.mul_(b)` the graph goes on with a.
            writes = (u for u in spectrum.users if name_of(u) in _IN_PLACE and u < inverse)
            product = next((write for write in writes if input_of(write) is spectrum), None)
        first, second = _operands(product, PRODUCTS | _IN_PLACE)
        nodes = [product]
    if first is second or not {name_of(first), name_of(second)} <= FORWARD:
        raise Skip(_NO_PRODUCT)
    return first, second, nodes


def _product_of_parts(joined: Node) -> tuple[Node, Node, list[Node]]:
    """`(ac - bd) + (ad + bc)i` spelt out, as models do because Inductor has no complex kernels."""
    stack = input_of(joined)
    if name_of(stack) != "stack":
        raise Skip(_NO_PRODUCT)
    parts, dim = arguments(stack, "tensors", "dim")
    if dim != -1 or not isinstance(parts, list | tuple) or len(parts) != 2:
        raise Skip(_NO_PRODUCT)
    nodes = [joined, stack, *parts]
    terms = []
    for term in (*_operands(parts[0], {"sub"}), *_operands(parts[1], {"add"})):
        picks = _operands(term, PRODUCTS)
        terms.append({_part(pick) for pick in picks})
        nodes += [term, *picks, *map(input_of, picks)]
    spectra = sorted({spectrum for spectrum, _ in terms[0]})
    first, second = spectra[0], spectra[-1]
    ac, bd, ad, bc = ({(first, i), (second, j)} for i, j in ((0, 0), (1, 1), (0, 1), (1, 0)))
    if terms not in ([ac, bd, ad, bc], [ac, bd, bc, ad]):
        raise Skip(_NO_PRODUCT)
    return first, second, nodes


def _part(pick: Any) -> tuple[Node, int]:
    """Of `view_as_real(spectrum)[..., index]`."""
    pairs, index = _operands(pick, {"getitem"})
    if name_of(pairs) != "view_as_real" or index not in ((..., 0), (..., 1)):
        raise Skip(_NO_PRODUCT)
    return input_of(pairs), index[1]


def _operands(node: Any, names: set[str]) -> list[Any]:
    if name_of(node) not in names:
        raise Skip(_NO_PRODUCT)
    return arguments(node, "input", "other")
