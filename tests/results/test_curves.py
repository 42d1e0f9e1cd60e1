"""Unequal extents, parameters that were worked out and decoding, each from a Parquet file alone."""

from dataclasses import replace

import pytest

from support.rows import point, row, table
from sweep.cli.selection import select
from sweep.core.gate import Gate
from sweep.results.collate import collate
from sweep.results.compare import pair_points
from sweep.results.export import write_parquet
from sweep.results.gates import evaluate
from sweep.results.report.caption import caption
from sweep.results.report.curve_figure import draw_curves
from sweep.results.report.panels import arrange
from sweep.results.report.quantity import EAGER
from sweep.results.report.style import Style
from sweep.results.rows import to_rows

SERIES = ("attention/sdpa", "hyena/auto")


@pytest.fixture
def stored(tmp_path):
    def store(rows):
        write_parquet(table(rows), tmp_path / "rows.parquet")
        return collate([tmp_path / "rows.parquet"])

    return store


def video(series, shape, ms=1.0):
    return row(point(series, shape, data_dim=3), ms)


def with_tokens(tokens, series, size, ms=1.0, **others):
    one = point(series, size, batch_size=tokens // size, **others)
    return row(replace(one, formulas={"batch_size": ""}), ms)


def along(panels, name):
    return [[[one[name] for one in curve.rows] for curve in panel.curves] for panel in panels]


def test_shapes_are_one_curve_in_the_order_of_their_lengths(stored):
    found = stored([video(series, shape) for series in SERIES for shape in ("4x9x9", 4, "2x3x5")])
    assert found["seq_len"].to_pylist()[:3] == [30, 64, 324]
    assert along(arrange(to_rows(found)), "resolution") == [[["2x3x5", 4, "4x9x9"]] * 2]
    assert "Extents: 2x3x5, 4x4x4, 4x9x9." in caption(arrange(to_rows(found)))
    assert select(found, ["resolution=2x3x5,4x4x4"])["seq_len"].to_pylist() == [30, 64] * 2


def test_two_shapes_of_one_length_are_never_taken_for_each_other(stored):
    times = {"2x3x5": 1, "5x3x2": 10}
    rows = [video(s, shape, ms * n) for n, s in enumerate(SERIES, 1) for shape, ms in times.items()]
    found = stored(rows)
    panels = arrange(to_rows(found))
    assert [panel.title for panel in panels] == [f"3D, {shape}, 30 tokens" for shape in times]
    assert [a["ms"] - b["ms"] for a, b in pair_points(to_rows(found), to_rows(found))] == [0] * 4

    twice = Gate("g", "ms", relative_to=[SERIES[0]], min=2, max=2)
    fast = Gate("g", "ms", where={"resolution": ["2x3x5"]}, max=2)
    assert [verdict.outcome for verdict in evaluate([twice, fast], found)] == ["passed"] * 2
    [verdict] = evaluate([twice], stored(rows[1:]))
    assert "has no point to set beside hyena/auto at resolution=2x3x5" in verdict.message


def test_a_parameter_that_was_worked_out_splits_no_curve(stored):
    found = stored([with_tokens(64, series, n, n) for series in SERIES for n in (32, 16, 64)])
    assert found["seq_len"].to_pylist() == [16, 32, 64] * 2
    panels = arrange(to_rows(found))
    assert along(panels, "batch_size") == [[[4, 2, 1]] * 2]
    assert "Worked out for each point: batch_size=1 to 4." in caption(panels)
    [verdict] = evaluate([Gate("g", "ms", per_doubling=True, min=2, max=2)], found)
    assert verdict.outcome == "passed" and "4 points" in verdict.message


def test_cases_that_work_it_out_differently_are_not_joined(stored):
    found = stored(
        [
            with_tokens(tokens, series, n, tokens, case=f"t{tokens}")
            for tokens in (64, 128)
            for series in SERIES
            for n in (16, 32)
        ]
    )
    assert along(arrange(to_rows(found)), "batch_size") == [[[4, 2]] * 2, [[8, 4]] * 2]
    gates = [
        Gate("g", "ms", per_doubling=True, min=1, max=1),
        Gate("g", "ms", relative_to=[SERIES[0]], min=1, max=1),
    ]
    assert [verdict.outcome for verdict in evaluate(gates, found)] == ["passed"] * 2


def test_a_fixed_value_beside_a_formula_has_a_plot_or_a_label_of_its_own(stored):
    fixed = [row(point(series, n)) for series in SERIES for n in (16, 32)]
    worked_out = [with_tokens(64, series, n) for series in SERIES for n in (16, 32)]
    panels = arrange(to_rows(stored(fixed + worked_out)))
    assert [panel.title for panel in panels] == ["1D, batch_size=1", "1D, batch_size=worked out"]
    assert along(panels, "batch_size") == [[[1, 1]] * 2, [[4, 2]] * 2]
    assert "batch_size=1" not in caption(panels)
    [panel] = arrange(to_rows(stored(fixed + worked_out[:2])))
    assert [curve.qualifier for curve in panel.curves] == [
        "batch_size=1",
        "batch_size=worked out",
        "",
    ]


def test_series_may_each_work_it_out_in_their_own_way(stored):
    rows = [with_tokens(64 * k, s, n, k) for k, s in enumerate(SERIES, 1) for n in (16, 32, 64)]
    [verdict] = evaluate([Gate("g", "ms", relative_to=[SERIES[0]], min=2, max=2)], stored(rows))
    assert verdict.outcome == "passed"


def test_decoding_is_drawn_against_its_context_and_apart_from_whole_sequences(stored):
    contexts = [2**n for n in (10, 12, 14, 16, 20)]
    points = [point("mamba/auto", n, decode=on) for on in (False, True) for n in contexts]
    panels = arrange(to_rows(stored([row(one) for one in points])))
    assert along(panels, "seq_len") == [[contexts]] * 2
    assert [panel.title for panel in panels] == ["1D, decode=false", "1D, decode=true"]
    plots = draw_curves(panels, EAGER, Style.of(panels)).figure.axes
    assert [one.get_xlabel() for one in plots] == ["Sequence length (tokens)", "Context (tokens)"]


def test_the_caption_gives_each_head_size_along_a_curve(stored):
    points = [point(SERIES[0], 16 * n, hidden_dim=8, num_heads=n) for n in (1, 2)]
    panels = arrange(to_rows(stored([row(replace(p, formulas={"num_heads": ""})) for p in points])))
    assert along(panels, "num_kv_heads") == [[[1, 2]]]
    assert "head size 4 or 8" in caption(panels)
