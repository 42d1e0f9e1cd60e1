"""Another x axis, another metric, and the size, order and colours that a paper asks for."""

import csv
import json
import re
from dataclasses import replace

import pytest

from support.rows import point, row, table
from sweep.backends import FAMILIES, Backend
from sweep.backends.shared.look import BLUE, GREEN, RED, Look
from sweep.results.report import Options, write_report
from sweep.results.report.curve_figure import draw_curves
from sweep.results.report.figure_layout import wrap
from sweep.results.report.limits import panels_within_limits
from sweep.results.report.medium import Medium
from sweep.results.report.quantity import EAGER, quantity_of
from sweep.results.report.style import Style, series_colours
from sweep.workloads.catalog import SPECS

SERIES = ("attention/sdpa", "hyena/auto")


def layout(rows, x=None):
    panels = panels_within_limits(table(rows), x)
    return {panel.title: ([c.label for c in panel.curves], panel.positions) for panel in panels}


def mine(size=16, **axes):
    one = point("mine", size, workload="module")
    return row(replace(one, params=one.params | axes, axis_names=list(axes), module={}))


def test_any_parameter_can_be_the_x_axis_and_the_length_then_makes_the_plots():
    rows = [row(point(s, n, hidden_dim=h)) for s in SERIES for n in (16, 32) for h in (64, 128)]
    assert layout(rows, "hidden_dim") == {
        f"1D, {n} tokens": ([*SERIES], [64, 128]) for n in (16, 32)
    }


def test_the_only_parameter_that_is_swept_is_the_x_axis_unasked():
    rows = [row(point(series, hidden_dim=h)) for series in SERIES for h in (16, 32, 64)]
    assert layout(rows) == {"1D, 16 tokens": ([*SERIES], [16, 32, 64])}
    assert len(layout(rows, "seq_len")) == 3


def test_what_follows_the_x_axis_splits_no_curve():
    heads = [row(point(SERIES[0], num_heads=n)) for n in (1, 2, 4)]
    assert layout(heads, "num_heads") == {"1D, 16 tokens": ([SERIES[0]], [1, 2, 4])}
    points = (point(SERIES[1], n, batch_size=64 // n) for n in (16, 32, 64))
    tokens = [row(replace(one, formulas={"batch_size": ""})) for one in points]
    assert layout(tokens, "batch_size") == {"1D": ([SERIES[1]], [1, 2, 4])}


def test_a_series_without_the_axis_is_a_level_line_with_no_markers():
    rows = [*(mine(rate=rate) for rate in (0.0, 0.5, "auto")), row(point(), 7.0)]
    panels = panels_within_limits(table(rows), "rate")
    assert [c.label for c in panels[0].curves] == ["hyena/auto", "mine", "mine (rate=auto)"]
    [axes] = draw_curves(panels, EAGER, Style.of(panels)).figure.axes
    [level] = [line for line in axes.lines if 7.0 in line.get_ydata()]
    assert list(level.get_xdata()) == [0, 0.5] and level.get_marker() == "None"
    assert (axes.get_xlabel(), axes.get_xscale()) == ("rate", "linear")


def test_an_error_of_zero_is_drawn():
    rows = [row(point(resolution=n), rel_err=error) for n, error in ((16, 0.0), (32, 0.01))]
    panels = panels_within_limits(table(rows))
    [axes] = draw_curves(panels, quantity_of("rel_err"), Style.of(panels)).figure.axes
    assert list(axes.lines[0].get_ydata()) == [0, 0.01] and axes.get_ylim()[0] == 0


def test_the_metric_gets_a_figure_of_the_size_asked_for_with_its_intervals(tmp_path):
    rows = [
        row(point(series, n), 2.0, spread=0.2, tokens_per_s=1200.0 * k, mem_gb=None)
        for k, series in enumerate(SERIES, 1)
        for n in (16, 32)
    ]
    write_report(table(rows), tmp_path, Options(metric="tokens_per_s", size=(5.5, 2.25)))
    box = re.search(rb"/MediaBox \[(.*?)\]", (tmp_path / "tokens_per_s.pdf").read_bytes())
    assert list(map(float, box[1].split())) == pytest.approx([0, 0, 5.5 * 72, 2.25 * 72])
    first = next(csv.DictReader((tmp_path / "tokens_per_s.csv").read_text("utf-8").splitlines()))
    assert (first["tokens_per_s_low"], first["tokens_per_s_high"]) == ("1000", "1500")
    reach = "(\N{MINUS SIGN}16.7% to +25.0%)"
    assert f"| 16 | 1.2k {reach} | **2.4k** {reach} |" in (tmp_path / "tables.md").read_text(
        "utf-8"
    )


def test_a_figure_grows_where_its_plots_would_not_fit():
    rows = [row(point(resolution=n, data_dim=dims)) for n in (4, 8) for dims in (1, 2, 3)]
    panels = panels_within_limits(table(rows))
    figure = draw_curves(panels, EAGER, Style.of(panels), Medium("", 2, 1)).figure
    assert figure.get_figwidth() == 2
    assert min(axes.bbox.height for axes in figure.axes) / figure.dpi == pytest.approx(0.7)


def test_what_no_row_has_gives_way_with_a_notice():
    options, notices = Options(x="taps", metric="state_gb").fitted_to(table([row(point())]))
    assert options == Options()
    assert [notice.partition(",")[0] for notice in notices] == [
        "No row has state_gb",
        "No row has taps",
    ]


def test_a_legend_reads_in_the_experiments_order_along_its_rows():
    order = ["zebra and a long name", "moose and a long name", "aardvark"]
    rows = [row(point(name, n, workload="hyena")) for name in order for n in (16, 32)]
    panels = panels_within_limits(table(rows), order=order)
    figure = draw_curves(panels, EAGER, Style.of(panels), Medium(width=3.5)).figure
    figure.draw_without_rendering()
    places = {text.get_text().strip(): text.get_window_extent() for text in figure.legends[0].texts}
    assert len({round(box.x0) for box in places.values()}) == 2
    assert sorted(places, key=lambda name: (-round(places[name].y0 / 8), places[name].x0)) == order


def test_a_colour_follows_what_a_series_runs_and_not_its_label():
    def colours(*labels, chosen=()):
        runs = [("module", "module"), ("hyena", "auto"), ("attention", "auto"), ("mamba", "native")]
        rows = [
            {"series": label, "workload": workload, "requested": backend}
            for label, (workload, backend) in zip(labels, runs, strict=True)
        ]
        rows[0]["module"] = json.dumps({"module": {"_target_": "my.Layer"}})
        return list(series_colours(rows, dict(chosen)).values())

    assert colours("ours", "Hyena", "Attention", "Mamba") == colours(*"dcba")
    assert colours(*"abcd")[1:] == [BLUE, RED, GREEN]
    taken = colours(*"abcd", chosen={"a": BLUE})
    assert taken[0] == BLUE and len(set(taken)) == 4


def test_a_new_backend_is_drawn_as_its_record_says(monkeypatch):
    new = Backend("new", "", look=Look("#123456", marker="X"))
    monkeypatch.setitem(FAMILIES, "hyena", replace(FAMILIES["hyena"], backends=[new]))
    rows = [row(point("hyena/new"), backend="new"), row(point("hyena/gone"), backend="gone")]
    style = Style.of(panels_within_limits(table(rows)))
    assert style.colours == {"hyena/new": "#123456", "hyena/gone": BLUE}
    assert style.markers["new"] == "X"


def test_a_window_of_zero_is_a_level_line_and_not_the_smallest_window():
    rows = [row(point(SERIES[0], 4096, window=size)) for size in (0, 64, 256)]
    labels = [SERIES[0], f"{SERIES[0]} (window=0)"]
    assert layout(rows) == {"1D, 4K tokens": (labels, [64, 256])}


def test_a_parameters_record_says_whether_its_zero_is_on_the_axis(monkeypatch):
    rows = [row(point("conv/torch", cached_frames=count)) for count in (0, 1, 2)]
    assert [at for _, at in layout(rows, "cached_frames").values()] == [[0, 1, 2]]
    marked = [replace(one, zero_is_amount=False) for one in SPECS["conv"].parameters]
    monkeypatch.setitem(SPECS, "conv", replace(SPECS["conv"], parameters=marked))
    assert [at for _, at in layout(rows, "cached_frames").values()] == [[1, 2]]


def test_a_plot_of_decoding_calls_its_length_the_context():
    rows = [row(point(decode=True, batch_size=size)) for size in (1, 2, 4)]
    assert list(layout(rows)) == ["1D, 16 tokens of context"]


def test_a_caption_does_not_end_on_a_line_of_one_word():
    text = "NVIDIA H200, forward. mamba: not causal, head size 8."
    assert wrap(text, len(text) - 1, 6) == [
        "NVIDIA H200, forward. mamba: not",
        "causal, head size 8.",
    ]
    assert wrap("x" * 21, 20, 6) == ["x" * 20, "x"]


def test_a_printed_legend_gives_dashes_the_room_to_show():
    def handle_length(rows):
        panels = panels_within_limits(table(rows))
        drawn = draw_curves(panels, EAGER, Style.of(panels), Medium("", 5.5))
        return drawn.figure.legends[0].handlelength

    runs = [row(point(resolution=size), run_id=run) for run in "ab" for size in (16, 32)]
    assert handle_length(runs) > 1.5 * handle_length(runs[:2])
