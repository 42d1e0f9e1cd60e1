"""Reads a YAML file without YAML 1.1's surprises.

A stock loader reads `4:30:00` as 16200 and `010` as 8, and lets a repeated key replace the first
in silence. Here only plain decimal numbers are numbers, and keys are always text.
"""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from sweep.core.errors import InputError

MAX_NODES = 200_000
MAX_DEPTH = 32
MOST_DIGIT_GROUPS = 4  # No size has more.

# Under these keys `no` is a partition and `1.10` an account.
TEXT_SECTIONS = ("cluster", "output", "description", "tag", "reuse", "report")

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")
_GROUPED = re.compile(r"(?<![\w.*^])\d{1,3}(?:,\d{3})+(?![\w.*^])")
_NO_BREAK_SPACE = re.compile(r"(?m)^ *(- *|[\w.]+:)?\xa0")  # where YAML needs a space
_PASTED = "a no-break space, as copied from a web page; type a plain one"
_NULLS = ("", "~", "null")
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

log = logging.getLogger(__name__)


def read_yaml(path: Path, *, as_text: bool = False) -> dict[str, Any]:
    """The file's top-level mapping. `as_text` treats all of it like one of TEXT_SECTIONS."""
    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        text = (error.problem_mark and error.problem_mark.buffer) or ""
        if pasted := _NO_BREAK_SPACE.search(text):
            line = text.count("\n", 0, pasted.start()) + 1
            problem = _PASTED
        elif "'\\t'" in problem:
            problem = "a tab; YAML indents with spaces"
        elif "flow" in problem and "but got '{'" in problem:
            problem += (
                '. Within brackets a ${...} needs quotes, as in {width: "${point:hidden_dim}"}'
            )
        raise InputError(f"{path}:{line}: not valid YAML: {problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not UTF-8 text: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH}") from error
    if root is None:
        raise InputError(f"{path}: the file is empty")
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: expected `key: value` lines at the top level")
    return _Builder(path).mapping(root, as_text, 0)


def scalar(text: str, *, as_text: bool = False) -> Any:
    """What unquoted text stands for."""
    if text.lower() in _NULLS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if as_text:
        return text
    return float(text) if _FLOAT.fullmatch(text) else BOOLEANS.get(text.lower(), text)


def note_digit_groups(where: str, written: str) -> None:
    """Tells the user of a list that may be one number with its digits in groups, as in [16,384].

    `written` is the list as it was typed. Powers of two, as in [64,128], leave no doubt, and
    nor does a long list.
    """
    for text in _GROUPED.findall(written):
        parts = text.split(",")
        are_powers_of_two = all(part[0] != "0" and int(part).bit_count() == 1 for part in parts)
        if len(parts) <= MOST_DIGIT_GROUPS and not are_powers_of_two:
            log.warning(
                "%s: %s is read as %d values. For one number write %s; for several, a space after "
                "each comma ends this note.",
                *(where, text, len(parts), "".join(parts)),
            )
            return


class _Builder:
    """Turns nodes into values, counting them: anchors can make a small file expand without end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._nodes = 0
        self._lists: set[yaml.Node] = set()

    def value(self, node: yaml.Node, as_text: bool, depth: int) -> Any:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise self._error(node, f"expands past the limit of {MAX_NODES:,} values")
        if depth > MAX_DEPTH:
            raise self._error(node, f"nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, as_text, depth)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else scalar(node.value, as_text=as_text)
        if not as_text and node not in self._lists:  # An anchor's list comes by many times.
            self._lists.add(node)
            note_digit_groups(self._place(node), _as_typed(node.value))
        return [self.value(item, as_text, depth + 1) for item in node.value]

    def mapping(self, node: yaml.MappingNode, as_text: bool, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise self._error(key_node, "a key must be plain text")
            if _NO_BREAK_SPACE.match(key):
                raise self._error(key_node, f"indented with {_PASTED}")
            if key in own:
                raise self._error(key_node, f"{key} is given twice")
            keep_text = as_text or (depth == 0 and key in TEXT_SECTIONS)
            value = self.value(value_node, keep_text, depth + 1)
            if key != "<<":
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._error(key_node, "<< merges mappings only")
                merged = source | merged
        return merged | own

    def _place(self, node: yaml.Node) -> str:
        return f"{self._path}:{node.start_mark.line + 1}"

    def _error(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self._place(node)}: {problem}")


def _as_typed(items: list[yaml.Node]) -> str:
    """A list's plain values, with a bare comma between those that had nothing else there."""
    parts, end = [], None
    for item in items:
        if isinstance(item, yaml.ScalarNode) and not item.style:
            parts += ["," if item.start_mark.index - 1 == end else " ", item.value]
            end = item.end_mark.index
    return "".join(parts)
