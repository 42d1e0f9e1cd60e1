"""Notes in a plan what its workers would run on today, so that a later change can be seen."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from sweep.core.cluster import OWN_IMAGE
from sweep.core.plan import Plan
from sweep.launch.launcher import Launcher


def as_found(plan: Plan, launcher: Launcher) -> Plan:
    # Our own image is named after its contents.
    image = Path(plan.image) if plan.image and plan.cluster.image != OWN_IMAGE else None
    wheels = Path(plan.cluster.wheel_dir).glob("*.whl") if plan.cluster.wheel_dir else ()
    return replace(
        plan,
        device=launcher.device,
        torch_version=_torch_version() if launcher.shares_python else None,
        image_stamp=_stamp(image) if image and image.is_file() else None,
        wheel_stamps={wheel.name: _stamp(wheel) for wheel in wheels if wheel.is_file()},
    )


def _torch_version() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None


def _stamp(file: Path) -> str:
    """Hashing many gigabytes would take minutes."""
    found = file.stat()
    return f"{found.st_size:,} bytes of {datetime.fromtimestamp(found.st_mtime, UTC):%F %T}"
