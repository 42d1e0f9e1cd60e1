"""Completes the rows of nvSubquadratic's benchmark files."""

from pathlib import Path

import pyarrow as pa


def with_defaults(rows: pa.Table, path: Path) -> pa.Table:
    return rows.filter(rows["point_id"].is_valid()) if rows["point_id"].null_count else rows
