"""What may change when a run is given again, and the plan that results."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from sweep.core.cluster import OWN_IMAGE
from sweep.core.plan import Plan
from sweep.launch.launcher import Launcher

# These decide whether a point gets a time. Any other field of Measure may alter the time itself.
_LIMITS = ("budget_s", "setup_limit_s")


def with_environment(plan: Plan, launcher: Launcher) -> Plan:
    """Notes what the workers would run on today, so that a later change can be seen."""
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


def changes(old: Plan, new: Plan) -> Iterator[str]:
    """The differences, code aside, under which old times would pass for new ones."""
    settings: dict[str, tuple[object, object]] = {
        "the image": (old.image, new.image),
        "the device": (old.device.name, new.device.name),
        "cluster.setup": (list(old.cluster.setup), list(new.cluster.setup)),
    }
    for name, before in vars(old.measure).items():
        if name not in _LIMITS:
            settings[f"measure.{name}"] = (before, getattr(new.measure, name))
    if old.image == new.image:
        settings["the image's file"] = (old.image_stamp, new.image_stamp)
    for name, stamp in old.wheel_stamps.items():  # A further wheel may mend `unavailable` rows.
        settings[f"the wheel {name}"] = (stamp, new.wheel_stamps.get(name, "gone"))
    if old.torch_version and new.torch_version:
        settings["torch"] = (old.torch_version, new.torch_version)
    for name in old.chains.keys() & new.chains.keys():
        settings[f"chains.{name}"] = (list(old.chains[name]), list(new.chains[name]))
    for name in old.definitions.keys() & new.definitions.keys():
        for part, before in old.definitions[name].items():
            settings[f"the {part} of the series {name}"] = (before, new.definitions[name][part])
    for name, (before, now) in settings.items():
        if before != now:
            yield f"{name} was {before or 'unset'} and is now {now or 'unset'}"


def extend(old: Plan, new: Plan) -> Plan:
    """Today's settings, over the points of both. Labels and the series' order are today's."""
    left_out = {name: one for name, one in old.definitions.items() if name not in new.definitions}
    return replace(
        new,
        run_id=old.run_id,
        code_hash=old.code_hash,
        earlier_code_hashes=old.earlier_code_hashes,
        packages={**new.packages, **old.packages},
        chains={**old.chains, **new.chains},
        definitions={**new.definitions, **left_out},
        points=list({point.id: point for point in (*old.points, *new.points)}.values()),
    )
