"""The keys that name a user's own layer, whose `${point:NAME}` arguments each point fills in."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sweep.core.errors import InputError
from sweep.core.point import INPUT, Params
from sweep.planning import values

PLACEHOLDER = re.compile(r"\$\{point:([^}]*)\}")


def import_path(key: str, given: Any) -> str:
    if not isinstance(given, str) or "." not in given or not _is_dotted_name(given):
        raise InputError(
            f"{key}: expected an import path such as my_models.GatedConv, not {given!r}"
        )
    return given


def read_template(key: str, given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        raise InputError(f"{key}: expected `name: value` pairs, as in {{_target_: {given}}}")
    template = values.mapping(key, given)
    import_path(f"{key}._target_", template.get("_target_"))
    return template


def read_inputs(key: str, given: Any) -> Any:
    """None for x alone, however it is written. One value stands for a list of one."""
    inputs = given if given is None or isinstance(given, list | Mapping) else [given]
    if isinstance(inputs, Mapping) and "_target_" in inputs:
        return read_template(key, inputs)
    for name, entry in inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs or ()):
        if isinstance(entry, Mapping) and "_target_" in entry:
            read_template(f"{key}.{name}", entry)
    return None if inputs == [INPUT] else inputs


def read_requires(key: str, given: Any) -> tuple[str, ...]:
    names = values.texts(key, given)
    for name in names:
        if not _is_dotted_name(name):
            raise InputError(
                f"{key}: {name!r} cannot be imported. Give the name that follows `import`, such "
                "as fla for flash-linear-attention."
            )
    return tuple(names)


def named_parameters(template: Any) -> list[str]:
    return list(dict.fromkeys(n for text in texts_in(template) for n in PLACEHOLDER.findall(text)))


def fill(template: Any, params: Params) -> Any:
    """A placeholder that stands alone keeps its value's type."""
    if isinstance(template, Mapping):
        return {key: fill(value, params) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(item, params) for item in template]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return params[whole[1]]
    return PLACEHOLDER.sub(lambda match: str(params[match[1]]), template)


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def texts_in(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping | list):
        for item in node.values() if isinstance(node, Mapping) else node:
            yield from texts_in(item)
    elif isinstance(node, str):
        yield node
