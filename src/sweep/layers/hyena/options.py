"""What a Hyena layer computes, and the forms that name the commonest sets of options."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.fftconv import ZERO
from sweep.backends.hyena import FILTER_DEPTH, FILTER_WIDTH, GATED, PLAIN
from sweep.layers.checks import check_sizes

NONE = "none"
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    NONE: lambda x: x,
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "gelu": F.gelu,
    "relu": F.relu,
    "tanh": torch.tanh,
    "sin": torch.sin,
}
NORMS = (NONE, "layer", "rms", "group", "l2")
MASKS = (NONE, "gaussian", "exponential")
_CHOICES: dict[str, Collection[str]] = {
    **dict.fromkeys(("key_gate", "value_gate", "filter_activation"), ACTIVATIONS),
    **dict.fromkeys(("qk_norm", "inner_norm", "output_norm"), NORMS),
    "mask": MASKS,
}


@dataclass(frozen=True)
class Options:
    """Each is an argument of `Hyena`. The defaults are the form `plain`."""

    key_gate: str = NONE
    value_gate: str = NONE
    qk_norm: str = NONE
    inner_norm: str = "layer"
    output_norm: str = NONE
    norm_eps: float | None = None
    norm_groups: int = 1
    boundary: str | tuple[str, ...] = ZERO
    mask: str = NONE
    mask_bounds: tuple[float, float] | None = None
    filter_width: int = FILTER_WIDTH
    filter_embedding_width: int = FILTER_WIDTH
    filter_depth: int = FILTER_DEPTH
    filter_activation: str = "sin"
    filter_step: tuple[float, ...] | None = None
    filter_bias: bool = True
    short_conv_bias: bool = False
    qkv_bias: bool = False
    out_bias: bool = False

    @property
    def norms(self) -> tuple[str, str, str]:
        return self.qk_norm, self.inner_norm, self.output_norm

    @property
    def exact_form(self) -> str | None:
        """A fixed step and a mask's bounds only rescale and clamp weights, so any form has them."""
        own = replace(self, filter_step=None, mask_bounds=None)
        return next((name for name, form in FORMS.items() if own == form), None)


FORMS = {
    PLAIN: Options(),
    GATED: Options("silu", "sigmoid", "l2", "rms", "rms", mask="gaussian"),
}


def settle(hidden_dim: int, data_dim: int, form: str, **given: Any) -> Options:
    """The form's options, with those that are given and not None in their place."""
    check_choice("form", form, FORMS)
    given = {name: value for name, value in given.items() if value is not None}
    given.setdefault("filter_embedding_width", given.get("filter_width", FILTER_WIDTH))
    if not isinstance(boundary := given.get("boundary", ZERO), str):
        given["boundary"] = boundary[0] if len(set(boundary)) == 1 else tuple(boundary)
    if isinstance(given.get("filter_step"), Real):
        given["filter_step"] = [given["filter_step"]] * data_dim
    for name, count in (("filter_step", data_dim), ("mask_bounds", 2)):
        if name in given:
            given[name] = _positive_numbers(name, given[name], count)
    if "norm_eps" in given:
        if not _is_positive(eps := given["norm_eps"]):
            raise ValueError(f"Hyena: norm_eps must be a positive number, not {eps!r}")
        given["norm_eps"] = float(eps)
    options = replace(FORMS[form], **given)
    _check(options, hidden_dim)
    return options


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        *others, last = map(repr, choices)
        raise ValueError(f"Hyena: {name} must be {', '.join(others)} or {last}, not {value!r}")


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def _positive_numbers(name: str, values: Any, count: int) -> tuple[float, ...]:
    if not (
        isinstance(values, Sequence) and len(values) == count and all(map(_is_positive, values))
    ):
        raise ValueError(f"Hyena: {name} must be {count} positive number(s), not {values!r}")
    return tuple(map(float, values))


def _check(options: Options, hidden_dim: int) -> None:
    for name, choices in _CHOICES.items():
        check_choice(name, getattr(options, name), choices)
    sizes = ("filter_width", "filter_embedding_width", "filter_depth", "norm_groups")
    check_sizes("Hyena", **{name: getattr(options, name) for name in sizes})
    if (groups := options.norm_groups) != 1 and "group" not in options.norms:
        raise ValueError("Hyena: norm_groups is for a norm that is 'group', and none is")
    if hidden_dim % groups:
        raise ValueError(f"Hyena: norm_groups ({groups}) must divide hidden_dim ({hidden_dim})")
    if (bounds := options.mask_bounds) and (options.mask != "gaussian" or bounds[0] > bounds[1]):
        raise ValueError(
            "Hyena: mask_bounds are the least and the greatest std of mask='gaussian', "
            f"not {bounds} for mask={options.mask!r}"
        )
