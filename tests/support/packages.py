"""Stand-ins for optional packages, in place of whatever is installed."""

import sys
from contextlib import contextmanager

import pytest

from sweep.ops.dispatch import availability


@contextmanager
def only_these_files(folder, files):
    """Inside, the packages that `files` (path to text) belong to consist of those files."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    packages = {name.partition("/")[0] for name in files}

    def take_imported():
        names = [name for name in sys.modules if name.partition(".")[0] in packages]
        availability._load_failure.cache_clear()
        return {name: sys.modules.pop(name) for name in names}

    real = take_imported()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(folder)
            yield
    finally:
        take_imported()
        sys.modules.update(real)
