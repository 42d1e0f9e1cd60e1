from dataclasses import replace

import pytest

from support.rows import point, row, table
from sweep.backends import FAMILIES, Backend
from sweep.results.report.caption import caption
from sweep.results.report.panels import arrange
from sweep.results.report.point_tables import PointTables
from sweep.results.report.quantity import TIMES
from sweep.results.report.speed_up_figure import draw_speed_ups
from sweep.results.report.speed_up_tables import speed_ups
from sweep.results.report.speed_ups import find_speed_ups
from sweep.results.report.style import Style
from sweep.results.report.table import markdown
from sweep.results.rows import to_rows


def gemm(series, backend, m, ms, warps=0, **columns):
    at = point(series, workload="fp8_gemm", m=m, k=64, n=32, warps=warps)
    return row(at, ms, backend=backend, resolution=None, cache_mode="cold", **columns)


ROWS = [
    gemm("native", "native", 1, 2.0, roofline_fraction=0.5, gbps=1500.0, tflops=3.0),
    gemm("native", "native", 8, 5.0),
    gemm("scaled_mm", "scaled_mm", 1, 3.0),
    gemm("scaled_mm", "scaled_mm", 8, 1.0),
    gemm("eager", "torch", 1, 20.0),
    gemm("eager", "torch", 8, 0.1, status="mismatch", roofline_fraction=0.9),
    gemm("warps4", "native", 1, 1.0, warps=4),
]


def text_of(rows):
    panels = arrange(to_rows(table(rows)))
    time, style = TIMES["ms"], Style.of(panels)
    sections = [
        speed_ups([], panels, time, style),
        *PointTables([], panels, style).sections([time]),
    ]
    return markdown("", [], sections).replace("\N{MULTIPLICATION SIGN}", "x")


def test_our_kernels_are_set_against_each_series_in_each_case_also_where_they_lose():
    lines = text_of(ROWS).partition("### native, case by case\n\n")[2].splitlines()
    assert lines[0] == "| Case | over eager | over scaled_mm | over warps4 |"
    assert lines[2].startswith("| m=1 | 10.0x (9.80x to 10.2x) | 1.50x (1.47x to 1.53x) | 0.500x")
    assert lines[3] == "| m=8 | \N{EN DASH} | 0.200x (0.196x to 0.204x) |  |"


@pytest.mark.parametrize("status", ["unsupported", "mismatch"])
def test_without_our_kernels_the_fullest_series_takes_their_place(status):
    rows = [one | {"status": status} if one["backend"] == "native" else one for one in ROWS]
    assert "### scaled_mm, case by case\n\n| Case | over eager |\n" in text_of(rows)


@pytest.mark.parametrize("kernels", [{"library": "tiles"}, {"triton": True}])
def test_a_backend_is_ours_by_its_record_and_not_by_its_name(monkeypatch, kernels):
    backends = [Backend("tiles", "", **kernels), Backend("native_to_torch", "")]
    monkeypatch.setitem(FAMILIES, "fp8_gemm", replace(FAMILIES["fp8_gemm"], backends=backends))
    rows = [gemm("theirs", "native_to_torch", 1, 1.0), gemm("ours", "tiles", 1, 2.0)]
    [found] = find_speed_ups(arrange(to_rows(table(rows))), "ms")
    assert found.subject.label == "ours"


def test_the_share_of_the_floor_is_given_for_right_results_only():
    floors = text_of(ROWS).partition("## Share of the floor")[2]
    assert "| 50% (1,500 GB/s, 3 TFLOPS) |" in floors and "90%" not in floors


def test_the_figure_of_speed_ups_has_a_dot_for_each_ratio_of_right_results():
    panels = arrange(to_rows(table(ROWS)))
    (speed_ups,) = find_speed_ups(panels, "ms")
    (axes,) = draw_speed_ups(speed_ups, TIMES["ms"], Style.of(panels)).figure.axes
    dots = [line.get_xydata().tolist() for line in axes.lines if line.get_linestyle() == "None"]
    assert dots == [[[10, 0]], [[1.5, 0], [0.2, 1]], [[0.5, 0]]]
    assert axes.get_xlim()[0] < 0.2 and axes.get_xlim()[1] > 10


def test_a_kernels_panels_follow_its_cases_and_name_only_the_settings_in_use():
    cases = {"wide": {"in_channels": 32}, "narrow": {"in_channels": 16}}
    points = [
        point("conv/torch", case=case, batch_size=size, **chosen)
        for size in (1, 2)
        for case, chosen in cases.items()
    ]
    points.append(point("conv/torch", data_dim=2, in_channels=16))
    assert [panel.title for panel in arrange(to_rows(table(map(row, points))))] == [
        "2D, in_channels=16",
        *(f"3D, batch_size={size} in_channels={count}" for count in (16, 32) for size in (1, 2)),
    ]


def test_a_caption_tells_of_a_cold_cache_and_repeats_no_title():
    assert caption(arrange(to_rows(table(ROWS)))) == (
        "NVIDIA H100, cold cache. k=64 n=32. warps4: warps=4."
    )
