"""What a command says when it may not write where it would."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sweep.core.errors import InputError


@contextmanager
def refusing_unwritable(output: Path) -> Iterator[None]:
    """The run may be a colleague's, or lie on a read-only mount."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(
            f"{output}: cannot be written ({error.strerror}). Name another place with -o."
        ) from error
