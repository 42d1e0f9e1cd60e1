"""Append-only JSON Lines files, each with one writer, that may be read while they grow."""

import codecs
import json
import math
import os
import socket
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sweep.core.atomic import replacing
from sweep.core.errors import moved


def parse_line(line: bytes) -> dict[str, Any] | None:
    """None for a blank line; ValueError for a damaged one."""
    # NFS can leave NUL bytes where a write was lost.
    text = line.removeprefix(codecs.BOM_UTF8).strip(b"\0 \t\r\n")
    if not text:
        return None
    record = json.loads(text)
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    return record


def new_file(folder: Path) -> Path:
    """A name that no other writer has: concurrent appends to one file are not safe on NFS."""
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S")
    return folder / f"{stamp}-{socket.gethostname()}-{uuid.uuid4().hex[:8]}.jsonl"


def write_records(records: Iterable[Mapping[str, Any]], path: Path) -> None:
    """The file appears whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(map(_line, records))


def _line(record: Mapping[str, Any]) -> bytes:
    """NaN and infinity, which JSON lacks, become null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return json.dumps(finite).encode() + b"\n"


class Appender:
    """Makes its file once. After the run's folder has moved, no line goes to where it was."""

    def __init__(self, folder: Path) -> None:
        self.path = new_file(folder)
        folder.mkdir(exist_ok=True)
        self.path.touch()

    def append(self, record: Mapping[str, Any]) -> None:
        """Returns once the line is on disk."""
        try:
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError as error:
            raise moved(self.path.parent) from error
        with os.fdopen(descriptor, "ab") as file:
            file.write(_line(record))
            file.flush()
            os.fsync(descriptor)


class Follower:
    """Reads what a folder's files have gained since the last look. Passes over damaged lines."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def news(self) -> Iterator[dict[str, Any]]:
        for path in sorted(self._folder.glob("*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                for line in file:
                    try:
                        record = parse_line(line)
                    except ValueError:
                        if not line.endswith(b"\n"):
                            break  # Its writer may not have finished it.
                        record = None
                    self._offsets[path] = file.tell()
                    if record is not None:
                        yield record
