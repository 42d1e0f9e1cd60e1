"""What a figure is laid out for: the screen, where it explains itself, or a paper."""

from dataclasses import dataclass

TEXT_WIDTH = 5.5  # inches, as in the one-column styles of most conferences


@dataclass(frozen=True)
class Medium:
    title: str = ""  # the user's. On paper it is the only one, as the paper has a caption.
    width: float | None = None  # in inches. None on the screen, where the content decides.
    height: float | None = None

    @property
    def is_paper(self) -> bool:
        return self.width is not None

    @property
    def points(self) -> float:
        return 7.5 if self.is_paper else 8.5

    @property
    def small(self) -> float:
        return self.points - 1

    @property
    def margin(self) -> float:
        return 0.03 if self.is_paper else 0.12


SCREEN = Medium()
