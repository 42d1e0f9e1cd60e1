"""What goes into a call of the user's layer, and what comes out of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from operator import setitem
from typing import Any, Self

from hydra.utils import instantiate
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from sweep.core.point import INPUT


@dataclass(frozen=True)
class Arguments:
    by_position: Sequence[Any]
    by_keyword: Mapping[str, Any]

    @classmethod
    def build(cls, inputs: Any, x: Callable[[], Tensor]) -> Self:
        """From a series' `inputs`. `x` is called wherever a list or a mapping names it."""

        def built(entry: Any) -> Any:
            if isinstance(entry, list):
                return [built(item) for item in entry]
            if isinstance(entry, Mapping) and "_target_" not in entry:
                return {name: built(item) for name, item in entry.items()}
            return x() if entry == INPUT else instantiate([entry], _convert_="all")[0]

        made = built(inputs)
        if isinstance(made, Mapping):
            return cls([], dict(made))
        return cls(list(made) if isinstance(made, tuple | list) else [made], {})

    @property
    def tensors(self) -> list[Tensor]:
        """Each one once, however deep it lies."""
        return list({id(tensor): tensor for tensor in _tensors_in(self)}.values())

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """A tensor that is given twice stays one: self-attention tells by `query is key`."""
        changed = {id(tensor): change(tensor) for tensor in self.tensors}
        mapped: Self = _with_tensors(self, changed)
        return mapped

    def output_of(self, layer: Callable[..., Any]) -> Tensor:
        """The first tensor of whatever comes back."""
        returned = layer(*self.by_position, **self.by_keyword)
        for tensor in _tensors_in(returned):
            return tensor
        raise TypeError(f"the call returned no tensor, but {_brief(returned)}")

    def __str__(self) -> str:
        named = (f"{name}={_brief(value)}" for name, value in self.by_keyword.items())
        return ", ".join([*map(_brief, self.by_position), *named])


def _tensors_in(value: Any) -> Iterator[Tensor]:
    """Lazily, since finding a call's output is timed with it."""
    if isinstance(value, Tensor):
        yield value
        return
    parts = value if isinstance(value, tuple | list) else _parts(value).values()
    for part in parts or tree_leaves(value):
        if part is not value:
            yield from _tensors_in(part)


def _with_tensors(value: Any, changed: Mapping[int, Tensor]) -> Any:
    """A copy, in which each tensor gives way to the one under its id."""

    def renewed(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return changed[id(leaf)]
        if next(_tensors_in(leaf), None) is None:
            return leaf
        twin = copy(leaf)
        put = setitem if isinstance(leaf, Mapping) else object.__setattr__  # It may be frozen.
        for name, part in _with_tensors(_parts(leaf), changed).items():
            put(twin, name, part)
        return twin

    return tree_map(renewed, value)


def _parts(leaf: Any) -> dict[Any, Any]:
    """Of any mapping or dataclass. torch's pytree opens only those that are registered."""
    if isinstance(leaf, Mapping):
        return dict(leaf)
    if is_dataclass(leaf) and not isinstance(leaf, type):
        return {field.name: getattr(leaf, field.name, None) for field in fields(leaf)}
    return {}


def _brief(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    is_literal = value is None or isinstance(value, int | float | str)
    return repr(value) if is_literal else f"<{type(value).__name__}>"
