"""Whether a file system has `flock`. Lustre mounted with `noflock` lacks it, as does some NFS."""

import fcntl
import tempfile
from pathlib import Path


def has_flock(folder: Path) -> bool:
    """Tries it on a file, since on a folder it succeeds without the file system being asked.

    The folder need not exist yet. Raises OSError if it cannot be written.
    """
    existing = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
    with tempfile.TemporaryFile(dir=existing) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True
