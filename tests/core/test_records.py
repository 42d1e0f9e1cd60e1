import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path

import pytest

from sweep.core import records


@dataclass(frozen=True)
class Inner:
    size: tuple[float, float] | None = None


@dataclass(frozen=True)
class Outer:
    name: str
    one: Inner = field(default_factory=Inner)
    optional: Inner | None = None
    many: Sequence[Inner] = ()
    by_name: Mapping[str, Sequence[Inner]] = field(default_factory=dict)


def test_records_within_records_read_back_as_they_were_written():
    inner = Inner((5.5, 2.2))
    outer = Outer("a", inner, inner, [inner, Inner()], {"b": [inner]})
    assert records.from_json(Outer, json.loads(records.dumps(outer))) == outer


def test_a_field_that_was_not_written_gets_its_default_at_any_depth():
    read = records.from_json(Outer, {"name": "a", "many": [{}], "optional": None})
    assert read == Outer("a", many=[Inner()])


@pytest.mark.parametrize("hint", [Path, set[str], Inner | str, tuple[Inner, Inner]])
def test_a_field_that_would_not_read_back_is_refused_even_if_it_is_unset(hint):
    with pytest.raises(NotImplementedError, match="would not read back"):
        records.from_json(make_dataclass("Record", [("later", hint, None)]), {})
