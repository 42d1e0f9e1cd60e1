"""Finds the folders that ship with the package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def bundled(name: str) -> Path:
    """`configs`, `sweeps`, `containers`, `jobs` or `csrc`.

    A wheel and a run's frozen code hold them inside the package; a checkout, beside `src/`.
    """
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parents[1] / name
