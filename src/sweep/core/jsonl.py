"""Append-only JSON Lines files, each with one writer, that may be read while they grow."""

import codecs
import json
import math
import os
import socket
import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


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


class Appender:
    """Writes to a new file of its own: concurrent appends to one file are not safe on NFS."""

    def __init__(self, folder: Path) -> None:
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S")
        self.path = folder / f"{stamp}-{socket.gethostname()}-{uuid.uuid4().hex[:8]}.jsonl"

    def append(self, record: Mapping[str, Any]) -> None:
        """Returns once the line is on disk. NaN and infinity, which JSON lacks, become null."""
        finite = {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in record.items()
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(json.dumps(finite).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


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
