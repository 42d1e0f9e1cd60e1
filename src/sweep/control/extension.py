"""What may change when a run is given again, and the plan that results."""

from collections.abc import Iterator
from dataclasses import replace

from sweep.core.plan import Plan


def changes(old: Plan, new: Plan) -> Iterator[str]:
    """The differences, code aside, under which old times would pass for new ones."""
    settings: dict[str, tuple[object, object]] = {
        "the image": (old.image, new.image),
        "the device": (old.device.name, new.device.name),
        "measure.cache": (old.measure.cache, new.measure.cache),
        "measure.repeats": (old.measure.repeats, new.measure.repeats),
    }
    if old.torch_version and new.torch_version:
        settings["torch"] = (old.torch_version, new.torch_version)
    for name in old.chains.keys() & new.chains.keys():
        settings[f"chains.{name}"] = (list(old.chains[name]), list(new.chains[name]))
    references = {point.id: point.reference for point in old.points}
    for point in new.points:
        if references.get(point.id, point.reference) != point.reference:
            settings[f"the reference of {point.series}"] = (references[point.id], point.reference)
    for name, (before, now) in settings.items():
        if before != now:
            yield f"{name} was {before or 'unset'} and is now {now or 'unset'}"


def extend(old: Plan, new: Plan) -> Plan:
    """Today's settings, over the points of both. A known point takes today's labels."""
    return replace(
        new,
        run_id=old.run_id,
        code_hash=old.code_hash,
        chains={**old.chains, **new.chains},
        points=list({point.id: point for point in (*old.points, *new.points)}.values()),
    )
