"""The folder that one build works in, beside the binaries."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".building-"
# A build takes minutes at most, but its job may be suspended for hours.
ABANDONED_AFTER_S = 24 * 3600


@contextmanager
def scratch_in(cache: Path) -> Iterator[Path]:
    """Also removes those that killed builds have left.

    They are known by age, since neither a process id nor a lock need be seen from another host.
    """
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=cache) as name:
        scratch = Path(name)
        now = scratch.stat().st_mtime  # by the file system's clock, which may not be this host's
        for other in cache.glob(f"{PREFIX}*"):
            with suppress(OSError):  # It has just gone, or is another user's.
                if now - _last_write(other) > ABANDONED_AFTER_S:
                    shutil.rmtree(other)
        yield scratch


def _last_write(folder: Path) -> float:
    return max(path.lstat().st_mtime for path in (folder, *folder.iterdir()))
