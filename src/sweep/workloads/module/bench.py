"""Times the user's own layer. It must match any reference that is given, and mix tokens."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import isroutine
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sweep.backends import Backend
from sweep.core.point import INPUT, Callee, Point
from sweep.core.row import Row
from sweep.workloads.bench import ONE_MORE_CALL, Check, Comparison, Fault, Omission
from sweep.workloads.catalog import workload_params
from sweep.workloads.module.arguments import Arguments
from sweep.workloads.module.layout import LAYOUTS
from sweep.workloads.module.mixing import as_grid, find_mixing
from sweep.workloads.shared.mixer_bench import (
    GRADIENT_WINDOW,
    LayerBench,
    without_tf32,
)
from sweep.workloads.shared.pieces import piece_elements
from sweep.workloads.shared.weight_gradients import compare_weight_gradients, jittered_calls

_OVERWRITES = "the module overwrites its input"
_LACKS_ARGUMENT = re.compile(r"missing \d+ required")
_ABOUT_ARGUMENTS = re.compile(
    r"\d|shape|size|dim|ax[ei]s|channel|unpack|expect|argument|input|type|tensor", re.I
)


class ModuleBench(LayerBench):
    """A call returns the output and, with `backward`, the gradients of `_leaves` and `_trained`."""

    foreign = True

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        assert point.module is not None
        super().__init__(workload_params(point), device)
        self._point = point
        self._layer = self._build(point.module)
        self._forward = self._compiled(self._layer)
        self._weights = (
            dict(self._layer.named_parameters()) if isinstance(self._layer, nn.Module) else {}
        )
        self._trained = {name: w for name, w in self._weights.items() if w.requires_grad}
        self._x: Tensor | None = None  # stays so where `inputs` does not name it
        inputs = [INPUT] if point.inputs is None else point.inputs
        try:
            self._arguments = Arguments.build(inputs, self._input).map(self._placed)
        except Exception as error:
            error.add_note("That was in building the series' `inputs`.")
            raise
        self._leaves = [tensor for tensor in self._arguments.tensors if tensor.requires_grad]
        self._versions = self._input_versions()
        self._upstream: Tensor | None = None
        self._settled_random_state: Tensor | None = None
        if point.reference is not None:
            self._build_reference()  # A fault in it is the point's error, not a check left out.

    def call(self) -> Sequence[Tensor]:
        if self._settled_random_state is None:
            return self._first_call()
        y = self._output()
        return (y,) if self._upstream is None else self._with_gradients(y)

    def columns(self) -> Row:
        return {"parameters": sum(w.numel() for w in self._weights.values() if not is_lazy(w))}

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        y = results[0]
        overwrites = self._input_versions() != self._versions
        if not y.isfinite().all():
            # Fed its own output call after call, even a sound layer may overflow.
            excuse = Omission("the output", f"it is not finite, but {_OVERWRITES}")
            yield excuse if overwrites else Fault("the output is not finite")
            return
        if self._point.reference is not None:
            if overwrites:
                yield Omission("the output", _OVERWRITES)
            elif self._has_drawn_again():
                yield Omission("the output", "the module draws random numbers, as dropout does")
            else:
                yield from self._compare(results, may_call)
        if self._x is not None and self._has_tokens(y) and y.is_floating_point():
            if may_call:
                yield find_mixing(self._detached_output, self._x, self._point.layout, self.limit)
            else:
                yield Omission("the mixing of tokens", ONE_MORE_CALL)

    def _build(self, callee: Callee) -> Callable[..., Any]:
        layer = _function(callee) if isinstance(callee, str) else _instance(callee)
        if not callable(layer):
            raise TypeError(f"{_name(callee)} gave a {type(layer).__name__}, which is not callable")
        if isinstance(layer, nn.Module):
            layer = layer.to(self.device).train(self.params["backward"])
        built: Callable[..., Any] = layer
        return built

    def _input(self) -> Tensor:
        if self._x is None:
            shape = LAYOUTS[self._point.layout].shape(self.params)
            self._x = torch.randn(shape, device=self.device, requires_grad=self.params["backward"])
        return self._x

    def _placed(self, tensor: Tensor) -> Tensor:
        if tensor is self._x:
            return tensor
        learns = self.params["backward"] and (tensor.is_floating_point() or tensor.is_complex())
        return tensor.detach().to(self.device).requires_grad_(learns)

    def _first_call(self) -> Sequence[Tensor]:
        """Only it shows the output's shape. A lazy module draws its weights in it."""
        point = self._point
        assert point.module is not None
        try:
            y = self._output()
        except Exception as error:
            if _may_be_of_the_call(error):
                error.add_note(
                    f"The call was {_name(point.module)}({self._arguments}), with `layout: "
                    f"{point.layout}`. If it takes other arguments or another shape, set the "
                    "series' `inputs` or `layout`."
                )
            raise
        if self.params["backward"]:
            if not y.requires_grad:
                raise ValueError(
                    "`backward` is set, but the output has no gradient: it depends on no "
                    "trainable weight and on no floating tensor of `inputs`"
                )
            self._upstream = torch.randn_like(y, memory_format=torch.contiguous_format)
        results = (y,) if self._upstream is None else self._with_gradients(y)
        self._settled_random_state = self._random_state()
        return results

    def _output(self) -> Tensor:
        with self._forward_pass():
            return self._arguments.output_of(self._forward)

    def _detached_output(self) -> Tensor:
        with self.mode():
            return self._output().detach()

    def _with_gradients(self, y: Tensor) -> Sequence[Tensor]:
        wanted = (*self._leaves, *self._trained.values())
        return (y.detach(), *torch.autograd.grad(y, wanted, self._upstream, materialize_grads=True))

    def _compare(self, results: Sequence[Tensor], may_call: bool) -> Check:
        """In fp32, since the user's code need not know float64."""
        backward = self._upstream is not None
        weights = {name: _widened(weight, backward) for name, weight in self._weights.items()}
        arguments = self._arguments.map(lambda tensor: _widened(tensor, backward))
        leaves = [tensor for tensor in arguments.tensors if tensor.requires_grad]
        with torch.set_grad_enabled(backward), without_tf32():
            # Copies, which the reference is free to overwrite.
            expected = arguments.map(torch.clone).output_of(self._reference_with(weights))
        if expected.shape != results[0].shape:
            raise ValueError(
                f"the reference returned shape {list(expected.shape)}, not {list(results[0].shape)}"
            )
        yield self._comparison("the output", results[0], expected.detach())
        if self._upstream is None:
            return
        wanted = [*leaves, *(weights[name] for name in self._trained)]
        with without_tf32():
            exact = torch.autograd.grad(expected, wanted, self._upstream, materialize_grads=True)
        count, gradients = len(leaves), results[1:]
        for index in range(count):
            subject = "the input's gradient" if count == 1 else f"the gradient of input {index + 1}"
            yield self._comparison(subject, gradients[index], exact[index], window=GRADIENT_WINDOW)
        calls = jittered_calls(self._call_again, self._upstream, self.limit) if may_call else None
        yield from compare_weight_gradients(
            self._trained, gradients[count:], exact[count:], self.limit, calls
        )

    def _comparison(self, subject: str, actual: Tensor, expected: Tensor, **how: Any) -> Comparison:
        """By tokens where it has those of x. Otherwise by rows, along its last axis."""
        if self._has_tokens(actual):
            sides = [
                as_grid(side, self._point.layout).flatten(1, -2) for side in (actual, expected)
            ]
        else:
            sides = [side.reshape(1, -1, *side.shape[-1:] or [1]) for side in (actual, expected)]
            how["axes"] = ("tensor", "rows")
        step = max(1, piece_elements(self.device) // sides[0][:, 0].numel())
        pieces = zip(torch.split(sides[0], step, 1), torch.split(sides[1], step, 1), strict=True)
        return Comparison(subject, pieces, self.limit, **how)

    def _has_tokens(self, y: Tensor) -> bool:
        layout = LAYOUTS[self._point.layout]
        return self._x is not None and layout.same_tokens(self._x.shape, y.shape)

    def _build_reference(self) -> Callable[..., Any]:
        assert self._point.reference is not None
        other = self._build(self._point.reference)
        if isinstance(other, nn.Module) and isinstance(self._layer, nn.Module):
            state = self._layer.state_dict()
            if not any(map(is_lazy, state.values())):
                other.load_state_dict(state)
        return other

    def _reference_with(self, weights: dict[str, Tensor]) -> Callable[..., Any]:
        other = self._build_reference()
        if not isinstance(other, nn.Module):
            return other
        call = partial(torch.func.functional_call, other, weights)
        return lambda *by_position, **by_keyword: call(by_position, by_keyword)

    def _input_versions(self) -> list[int]:
        return [tensor._version for tensor in self._arguments.tensors]

    def _has_drawn_again(self) -> bool:
        assert self._settled_random_state is not None
        return not torch.equal(self._random_state(), self._settled_random_state)

    def _random_state(self) -> Tensor:
        return torch.cuda.get_rng_state() if self.device.type == "cuda" else torch.get_rng_state()


def _function(path: str) -> Any:
    found = get_object(path)
    if isinstance(found, type) and issubclass(found, nn.Module):
        raise TypeError(
            f"{path} is a class. In place of `function`, write `module: {{_target_: {path}}}`"
        )
    return found


def _instance(template: Mapping[str, Any]) -> Any:
    try:
        return instantiate(template, _convert_="all")
    except InstantiationException as error:
        if _LACKS_ARGUMENT.search(str(error.__cause__)) and isroutine(get_object(_name(template))):
            error.add_note("A `_target_` is called to build the layer. To time it, use `function`.")
        raise


def _name(callee: Callee) -> str:
    return callee if isinstance(callee, str) else str(callee["_target_"])


def _widened(tensor: Tensor, backward: bool) -> Tensor:
    wide = tensor.detach().float() if tensor.is_floating_point() else tensor.detach()
    return wide.requires_grad_(backward and tensor.requires_grad)


def _may_be_of_the_call(error: Exception) -> bool:
    """Whether wrong arguments can have caused it, or only a fault within the layer."""
    kinds = TypeError | AttributeError | IndexError | AssertionError
    return isinstance(error, kinds) or _ABOUT_ARGUMENTS.search(str(error)) is not None
