"""Turns preprocessed CUDA C++ into C++. Every line keeps its number."""

import re
from collections.abc import Callable, Iterator

_LINE_MARKER = re.compile(r'^(# \d+ ".*"[ \d]*\n)', re.MULTILINE)
_SYSTEM_HEADER = re.compile(r'"( \d)* 3( 4)?$')
_ALIGNMENT = re.compile(r"(?:alignas|__attribute__)\s*\(")


def to_cpp(text: str) -> str:
    """Rewrite launches, shared variables, launch bounds and inline PTX, but not system headers."""
    pieces = _LINE_MARKER.split(text)
    for index in range(2, len(pieces), 2):
        if not _SYSTEM_HEADER.search(pieces[index - 1]):
            pieces[index] = _each(r"\basm\b(?:\s+volatile)?\s*\(", _ptx, pieces[index])
    text = _each("<<<", _launch, "".join(pieces))
    text = _each(r"(\bextern\s+)?\bEMULATED_SHARED\b", _shared, text)
    return _each(r"\bEMULATED_BOUNDS\(", _bounds, text)


Edit = tuple[int, int, str]


def _each(pattern: str, edit: Callable[[str, re.Match[str]], Edit], text: str) -> str:
    for match in reversed(list(re.finditer(pattern, text))):
        start, stop, new = edit(text, match)
        lost = text.count("\n", start, stop) - new.count("\n")
        text = text[:start] + new + "\n" * lost + text[stop:]
    return text


def _ptx(text: str, match: re.Match[str]) -> Edit:
    stop = _after_group(text, match.end() - 1)
    if re.match(r'\s*""\s*[:)]', text[match.end() : stop]):  # only a hint to the compiler
        return match.start(), stop, "void()"
    return match.start(), stop, 'emulator::fault("inline PTX needs a stand-in header")'


def _launch(text: str, match: re.Match[str]) -> Edit:
    start = _start_of_kernel(text, match.start())
    kernel = " ".join(text[start : match.start()].split())
    shape_end = text.index(">>>", match.end())
    opening = text.index("(", shape_end)
    stop = _after_group(text, opening)
    arguments = text[opening + 1 : stop - 1]
    address = f"emulator::address_of({kernel}, dependent)"
    parts = [
        f'"{kernel.partition("<")[0]}"',
        f"[=](auto dependent) -> decltype({address}) {{ return {address}; }}",
        f"[=](const auto&... arguments) {{ {kernel}(arguments...); }}",
        f"emulator::Shape({text[match.end() : shape_end]})",
        *([arguments] if arguments.strip() else []),
    ]
    return start, stop, f"emulator::launch({', '.join(parts)})"


def _start_of_kernel(text: str, at: int) -> int:
    while text[at - 1].isspace():
        at -= 1
    depth = 0
    while depth or text[at - 1].isalnum() or text[at - 1] in "_:>":
        at -= 1
        depth += {">": 1, "<": -1}.get(text[at], 0)
    return at


def _shared(text: str, match: re.Match[str]) -> Edit:
    start, stop = match.start(), text.index(";", match.end()) + 1
    statement = max(text.rfind(mark, 0, start) for mark in ";{}\n") + 1
    if _ALIGNMENT.search(text, statement, start):
        start = statement
    declaration = text[match.end() : stop - 1]
    while found := _ALIGNMENT.search(declaration):  # every variable is aligned to 1 KiB
        end = _after_group(declaration, found.end() - 1)
        declaration = declaration[: found.start()] + declaration[end:]
    names = list(_declared_names(declaration))
    holder = f"Shared_{names[0]}"
    if match[1]:
        bindings = f"auto& {names[0]} = *static_cast<{holder}*>(emulator::dynamic_shared());"
        return start, stop, f"typedef {_renamed(declaration, holder)}; {bindings}"
    bindings = "".join(f"auto& {name} = emulator::shared<{holder}>().{name};" for name in names)
    return start, stop, f"struct {holder} {{ {declaration}; }}; {bindings}"


def _declared_names(declaration: str) -> Iterator[str]:
    outline = declaration
    while (shorter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", " ", outline)) != outline:
        outline = shorter
    while (shorter := re.sub(r"<[^<>]*>", " ", outline)) != outline:
        outline = shorter
    for declarator in outline.split(","):
        yield re.findall(r"\w+", declarator)[-1]


def _renamed(declaration: str, name: str) -> str:
    return re.sub(r"\w+(?=\s*\[\s*\])", name, declaration)


def _bounds(text: str, match: re.Match[str]) -> Edit:
    bounds_end = at = _after_group(text, match.end() - 1)
    while text[at] not in "{;":
        at = _after_group(text, at) if text[at] == "(" else at + 1
    check = f"emulator::bound_threads({text[match.end() : bounds_end]};" if text[at] == "{" else ""
    return match.start(), at + 1, text[bounds_end : at + 1] + " ".join(check.split())


def _after_group(text: str, opening: int) -> int:
    """The index after the parenthesis that closes the one at `opening`."""
    depth = 0
    for token in re.compile(r'"(?:\\.|[^"\\])*"|[()]').finditer(text, opening):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    raise ValueError(f"no closing parenthesis after {text[opening : opening + 60]!r}")
