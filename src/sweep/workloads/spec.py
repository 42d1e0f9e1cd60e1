"""What is known of a workload without torch: its parameters and its least work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sweep.backends.shared.costs import Work
from sweep.core.point import Params, Scalar


@dataclass(frozen=True)
class Parameter:
    """A default never changes, because point ids leave defaults out.

    Earlier plans and rows are read with a new parameter's default, so that must be a constant
    which means what was measured before.

    Workloads that share a name share its type. Its default, choices and least value are their own.
    A user's module may have an axis of the same name, with any values: see `core/module_axes.py`.
    """

    name: str
    type: type
    default: Scalar | Callable[[Params], Scalar] | None  # None: required
    summary: str
    choices: Sequence[Scalar] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)  # other spellings of the choices
    least: int = 1  # of an int
    zero_is_amount: bool = True  # False where 0 stands for a word, such as all
    takes_extents: bool = False  # also one size for each axis, as in 16x90x160

    def default_for(self, params: Params) -> Scalar | None:
        """`params` holds at least the parameters listed before this one."""
        return self.default(params) if callable(self.default) else self.default


@dataclass(frozen=True)
class Spec:
    name: str
    summary: str
    parameters: Sequence[Parameter]
    work: Callable[[Params], Work] | None
    derived: Mapping[str, Callable[[Params], int]] = field(default_factory=dict)
    # The parameter at fault and what is wrong with it, where the values do not go together.
    conflict: Callable[[Params], tuple[str, str] | None] = lambda _: None
    mixer: str | None = None  # its name in nvSubquadratic's results
    cache: str = "warm"
    weights: Callable[[Params], int] | None = None  # how many its layer has
