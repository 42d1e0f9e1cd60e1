"""What goes into a call of the user's layer, and what comes out of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Self

from hydra.utils import instantiate
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from sweep.core.point import INPUT


@dataclass(frozen=True)
class Arguments:
    by_position: Sequence[Any]
    by_keyword: Mapping[str, Any]

    @classmethod
    def build(cls, inputs: Any, x: Callable[[], Tensor]) -> Self:
        """From a series' `inputs`. `x` is called for each entry that names it."""

        def built(entry: Any) -> Any:
            return x() if entry == INPUT else instantiate([entry], _convert_="all")[0]

        if isinstance(inputs, list):
            return cls([built(entry) for entry in inputs], {})
        if "_target_" not in inputs:
            return cls([], {name: built(entry) for name, entry in inputs.items()})
        made = built(inputs)
        if isinstance(made, Mapping):
            return cls([], dict(made))
        return cls(list(made) if isinstance(made, tuple | list) else [made], {})

    @property
    def tensors(self) -> list[Tensor]:
        """Each one once, however deep it lies."""
        leaves = tree_leaves((self.by_position, self.by_keyword))
        return list({id(leaf): leaf for leaf in leaves if isinstance(leaf, Tensor)}.values())

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """A tensor that is given twice stays one: self-attention tells by `query is key`."""
        changed = {id(tensor): change(tensor) for tensor in self.tensors}
        both = (self.by_position, self.by_keyword)
        return type(self)(*tree_map_only(Tensor, lambda tensor: changed[id(tensor)], both))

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
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from _tensors_in(list(value.values()))
    elif is_dataclass(value):
        yield from _tensors_in([getattr(value, name) for name in value.__dataclass_fields__])
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors_in(item)


def _brief(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    is_plain = value is None or isinstance(value, int | float | str)
    return repr(value) if is_plain else f"<{type(value).__name__}>"
