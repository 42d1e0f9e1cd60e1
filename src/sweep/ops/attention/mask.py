"""Which keys a query sees."""

from typing import NamedTuple


class Mask(NamedTuple):
    """With a `window`, those less than that far away along every axis of the tokens' grid."""

    causal: bool = False
    window: int = 0
    extents: tuple[int, ...] = ()  # of the grid, where there is a window

    @property
    def sides(self) -> tuple[int, int]:
        """How far a window reaches back and ahead."""
        return self.window - 1, 0 if self.causal else self.window - 1
