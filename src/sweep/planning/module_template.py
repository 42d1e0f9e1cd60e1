"""A user's `module:` section, whose `${point:NAME}` arguments each point fills in."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sweep.core.errors import InputError
from sweep.core.point import Params
from sweep.planning import values

_PLACEHOLDER = re.compile(r"\$\{point:([^}]*)\}")


def read_template(key: str, given: Any) -> dict[str, Any]:
    template = values.mapping(key, given)
    target = template.get("_target_")
    parts = target.split(".") if isinstance(target, str) else []
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise InputError(
            f"{key}._target_: expected an import path such as my_models.GatedConv, not {target!r}"
        )
    return template


def named_parameters(template: Any) -> list[str]:
    leaves = (leaf for _, leaf in _leaves(template) if isinstance(leaf, str))
    return list(dict.fromkeys(name for leaf in leaves for name in _PLACEHOLDER.findall(leaf)))


def targets(template: Any) -> list[str]:
    """Every import path in it, nested ones included."""
    return [str(leaf) for key, leaf in _leaves(template) if key == "_target_"]


def fill(template: Any, params: Params) -> Any:
    """A placeholder that stands alone keeps its value's type."""
    if isinstance(template, Mapping):
        return {key: fill(value, params) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(item, params) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return params[whole[1]]
    return _PLACEHOLDER.sub(lambda match: str(params[match[1]]), template)


def _leaves(node: Any, key: str | None = None) -> Iterator[tuple[str | None, Any]]:
    if isinstance(node, Mapping):
        for name, value in node.items():
            yield from _leaves(value, name)
    elif isinstance(node, list):
        for item in node:
            yield from _leaves(item)
    else:
        yield key, node
