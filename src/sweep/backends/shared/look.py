"""How a backend is drawn in a report."""

from dataclasses import dataclass

# After Okabe and Ito, and Paul Tol: readers who are colour-blind can tell these apart.
BLUE, RED, GREEN, AMBER, PINK = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
SLATE = "#555555"


@dataclass(frozen=True)
class Look:
    """Wishes: where one is not made, or is taken by another series, the report picks.

    Backends of one name share `marker` and `second_colour`, whatever their workloads.
    """

    colour: str | None = None  # goes before its family's
    second_colour: str | None = None  # where its family has none, or that is taken
    marker: str | None = None  # one of Matplotlib's


OURS = Look(second_colour=BLUE)
RIVAL = Look(second_colour=RED)
PYTORCH = Look(second_colour=SLATE, marker="^")
