"""Notes in a plan what its workers would run on today, so that a later change can be seen."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from sweep.core.cluster import OWN_IMAGE
from sweep.core.plan import Plan
from sweep.launch.launcher import Launcher


def as_found(plan: Plan, launcher: Launcher) -> Plan:
    return replace(
        plan,
        device=launcher.device,
        torch_version=_torch_version() if launcher.shares_python else None,
        # Our own image is named after its contents.
        image_stamp=None if plan.cluster.image == OWN_IMAGE else _stamp(plan.image),
    )


def _torch_version() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None


def _stamp(image: str | None) -> str | None:
    """Hashing many gigabytes would take minutes."""
    if image is None or not Path(image).is_file():
        return None
    found = Path(image).stat()
    return f"{found.st_size:,} bytes of {datetime.fromtimestamp(found.st_mtime, UTC):%F %T}"
