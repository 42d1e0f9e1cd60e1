"""A parameter that is worked out for each point, as in `64K / ${point:seq_len}`."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from sweep.core.errors import InputError
from sweep.core.point import Scalar
from sweep.planning import values
from sweep.planning.module_template import PLACEHOLDER

LONGEST = 400  # characters, which also bounds the depth of its brackets

_NUMBER = r"\d+ *(?:\*\*|\^) *\d+|\d[\d_]*(?:\.\d*)?(?:[eE]\+?\d+)?[kKmMgG]?"
_OPERAND = re.compile(rf"{PLACEHOLDER.pattern}|{_NUMBER}|(?!(?:min|max)\b)\b[^\W\d]\w*")
_FUNCTIONS = {"min": min, "max": max}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}


def is_formula(value: Any) -> bool:
    return isinstance(value, str) and PLACEHOLDER.search(value) is not None


@dataclass(frozen=True)
class Formula:
    text: str
    tree: ast.expr  # each operand is a name in it
    numbers: Mapping[str, Fraction]
    parameters: Mapping[str, str]  # the name of each, by its name in the tree

    @classmethod
    def parse(cls, key: str, text: str) -> Self:
        numbers: dict[str, Fraction] = {}
        parameters: dict[str, str] = {}

        def named(operand: re.Match[str]) -> str:
            name = f"_{operand.start()}"
            if operand[1] is not None:
                parameters[name] = operand[1]
            elif (number := values.as_number(operand[0])) is not None:
                numbers[name] = Fraction(number)
            else:
                raise InputError(
                    f"{key}: {text}: {operand[0]!r} is no number. A formula has numbers, "
                    "${point:NAME}, + - * / //, brackets, min and max."
                )
            return f" {name} "

        if len(text) > LONGEST:
            raise InputError(f"{key}: a formula may have at most {LONGEST} characters")
        try:
            tree = ast.parse(f"({_OPERAND.sub(named, text)})", mode="eval").body
        except SyntaxError:
            tree = None
        if tree is None or not _is_arithmetic(tree):
            raise InputError(
                f"{key}: cannot work out {text}. A formula joins its numbers and ${{point:NAME}} "
                "with + - * / //, brackets, min and max."
            )
        return cls(" ".join(text.split()), tree, numbers, parameters)

    def evaluate(self, value_of: Callable[[str], Scalar]) -> Scalar:
        """Exactly. A name that stands alone keeps its value's type. Raises ArithmeticError."""
        if isinstance(self.tree, ast.Name):
            return value_of(self.parameters[self.tree.id])
        operands = dict(self.numbers)
        for place, name in self.parameters.items():
            if isinstance(value := value_of(name), bool | str):
                raise ArithmeticError(f"{name} is not a number")
            operands[place] = Fraction(str(value))
        try:
            result = _value(self.tree, operands)
        except ZeroDivisionError:
            raise ArithmeticError("it divides by zero") from None
        return int(result) if result.denominator == 1 else float(result)


def _is_arithmetic(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, op, right):
            return type(op) in _OPERATORS and _is_arithmetic(left) and _is_arithmetic(right)
        case ast.UnaryOp(ast.USub(), operand):
            return _is_arithmetic(operand)
        case ast.Call(ast.Name(name), [_, *_] as arguments, []):
            return name in _FUNCTIONS and all(map(_is_arithmetic, arguments))
    return isinstance(node, ast.Name) and node.id not in _FUNCTIONS


def _value(node: ast.expr, operands: Mapping[str, Fraction]) -> Fraction:
    match node:
        case ast.BinOp(left, op, right):
            return Fraction(_OPERATORS[type(op)](_value(left, operands), _value(right, operands)))
        case ast.UnaryOp(_, operand):
            return -_value(operand, operands)
        case ast.Call(ast.Name(name), arguments):
            return _FUNCTIONS[name]([_value(one, operands) for one in arguments])
    assert isinstance(node, ast.Name)
    return operands[node.id]
