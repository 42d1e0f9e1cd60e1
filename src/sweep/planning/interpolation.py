"""Finds the `${...}` references, and refuses those that OmegaConf would follow without end."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from sweep.planning.yaml_file import MAX_NODES

MAX_REFERENCES = 4000  # about two seconds of resolving

Key = tuple[str, ...]

_BY_KEY = r"oc\.(?:select|deprecated|dict\.values)"  # the resolvers that take a key
_REFERENCE = re.compile(rf"""\$\{{\s*(?:{_BY_KEY}\s*:\s*['"]?)?(\.*)([^\s${{}}:,'"]+)\s*[}},'"]""")


def refuse_endless(config: dict[str, Any]) -> None:
    """`config` is not yet resolved. Raises ValueError, and RecursionError for a circle."""
    nodes = dict(_nodes((), config))

    @cache
    def cost(key: Key) -> tuple[int, int]:
        """The references followed, and the values made."""
        node = nodes.get(key)
        targets = list(_targets(key, node)) if isinstance(node, str) else []
        parts = [cost(_known(part, nodes)) for part in (*targets, *_children(key, node))]
        return len(targets) + sum(p[0] for p in parts), 1 + sum(p[1] for p in parts)

    followed, made = cost(())
    if followed > MAX_REFERENCES or (followed and made > MAX_NODES):
        raise ValueError(
            f"its ${{...}} expand past the limit of {MAX_REFERENCES:,} references "
            f"or {MAX_NODES:,} values"
        )


def references(config: dict[str, Any]) -> dict[str, str]:
    """The key that each value refers to, where it is one `${KEY}` and nothing else."""
    return {
        ".".join(key): ".".join(next(_targets(key, node)))
        for key, node in _nodes((), config)
        if isinstance(node, str) and _REFERENCE.fullmatch(node)
    }


def _nodes(key: Key, node: Any) -> Iterator[tuple[Key, Any]]:
    yield key, node
    for name, child in _items(node):
        yield from _nodes((*key, name), child)


def _items(node: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield str(name), child


def _children(key: Key, node: Any) -> Iterator[Key]:
    return ((*key, name) for name, _ in _items(node))


def _targets(key: Key, text: str) -> Iterator[Key]:
    """Each leading dot goes up one level."""
    for dots, path in _REFERENCE.findall(text):
        yield (*(key[: -len(dots)] if dots else ()), *re.findall(r"[^.\[\]]+", path))


def _known(key: Key, nodes: dict[Key, Any]) -> Key:
    """A path that leads through another reference costs at most what that one does."""
    through = (key[:end] for end in range(1, len(key)) if isinstance(nodes.get(key[:end]), str))
    return next(through, key)
