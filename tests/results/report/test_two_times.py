"""Attention and Mamba, whose kernels cross at 6K tokens and whose eager calls cross far later."""

from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from support.rows import point, row, table
from sweep.results.report.curve_figure import draw_curves
from sweep.results.report.curve_lines import draw_curve
from sweep.results.report.figure_layout import paler
from sweep.results.report.figures import draw_speed_up_figures
from sweep.results.report.medium import Medium
from sweep.results.report.panels import arrange
from sweep.results.report.quantity import EAGER, KERNELS
from sweep.results.report.scaling_tables import crossovers, reach
from sweep.results.report.speed_up_tables import speed_ups
from sweep.results.report.style import Style
from sweep.results.rows import to_rows

BOUND = [{"kind": "launch_bound", "message": ""}]
EAGER_NAME = "eager calls on this host"


def timed(one, kernels, host):
    ms = max(kernels, host)
    return row(one, ms, device_ms=kernels, warnings=BOUND if ms > 1.5 * kernels else [])


def panels_up_to(longest):
    sizes = [2**n for n in range(longest + 1)]  # in K
    rows = [timed(point("attention/sdpa", 1024 * k), k**2 / 600, 0.01) for k in sizes]
    rows += [timed(point("mamba/auto", 1024 * k), k / 100, 6) for k in sizes]
    return arrange(to_rows(table(rows)))


def lines(section, *names):
    """The texts of these columns, with the asides of empty cells."""
    found = section.tables[0]
    places = [[cell.text for cell in found.header].index(name) for name in names]
    texts = ([c.aside if c.text == "\N{EN DASH}" else c.text for c in one] for one in found.rows)
    return [tuple(one[place] for place in places) for one in texts]


def test_a_crossover_on_launch_bound_points_is_given_for_each_time():
    panels = panels_up_to(14)
    for chosen in (EAGER, KERNELS):
        assert lines(crossovers(panels, chosen, Style.of(panels)), "Series", "For", "Near") == [
            ("mamba/auto", "kernels", "6K"),
            ("mamba/auto", EAGER_NAME, "60K"),
        ]


def test_exponents_and_speed_ups_are_given_twice_only_where_python_has_a_part():
    short, long = panels_up_to(7), panels_up_to(14)
    style = Style.of(short)
    assert lines(reach(short, EAGER, style), "For", "Exponent") == [
        ("", "2.00"),
        ("kernels", "1.00"),
        (EAGER_NAME, "0.00"),
    ]
    found = lines(speed_ups(short, [], EAGER, style), "For", "Speed-up")
    assert [(name, value[:-1]) for name, value in found] == [
        ("kernels", "21.3"),
        (EAGER_NAME, "4.55"),
    ]
    for section in (reach(long, EAGER, style), speed_ups(long, [], EAGER, style)):
        assert "For" not in [cell.text for cell in section.tables[0].header]


def test_an_exponent_that_the_points_cannot_support_is_left_out_with_the_reason():
    times = {"hyena/auto": (0.7, 1.6, 90), "mamba/auto": (1, 8)}
    rows = [row(point(s, 8**n), ms) for s in times for n, ms in enumerate(times[s], 4)]
    panels = arrange(to_rows(table(rows)))
    assert lines(reach(panels, EAGER, Style.of(panels)), "Exponent") == [
        ("the points lie on no one slope",),
        ("only two points",),
    ]


def test_the_figure_shows_both_times_and_pales_what_is_launch_bound():
    panels = panels_up_to(10)
    style = Style.of(panels)
    [axes] = draw_curves(panels, EAGER, style).figure.axes

    def drawn(colour):
        some = (line for line in axes.lines if to_rgb(line.get_color()) == to_rgb(colour))
        return {(x // 1024, y) for line in some for x, y in line.get_xydata()}

    green = style.colours["mamba/auto"]
    assert (1, 6) in drawn(paler(green)) - drawn(green)
    assert {(1, 0.01), (1024, 10.24)} <= drawn(green) - drawn(paler(green))
    assert axes.get_ylim()[0] < 1 / 600


def test_launch_bound_bars_get_their_speed_ups_for_each_time():
    rows = [
        timed(point(name, workload="hyena", hidden_dim=width), kernels, 1)
        for name, kernels in (("a", 0.1), ("b", 0.4))
        for width in (8, 16)
    ]
    bars = arrange(to_rows(table(rows)))
    tables = speed_ups([], bars, EAGER, Style.of(bars)).tables
    assert {t.title: t.rows[0][1].text[:-1] for t in tables if "case by case" in t.title} == {
        "a, case by case, for kernels": "4.00",
        f"a, case by case, for {EAGER_NAME}": "1.00",
    }
    figures = draw_speed_up_figures(bars, EAGER, Style.of(bars), Medium(width=5.5))
    assert [one.stem for one in figures] == ["speed-ups-device_ms", "speed-ups"]


def test_a_curve_of_one_point_shows_both_times():
    axes = Figure().subplots()
    [panel] = arrange(to_rows(table([timed(point("mamba/auto", 1024), 0.1, 6)])))
    draw_curve(axes, panel.curves[0], EAGER, Style.of([panel]), Medium())
    assert {y for line in axes.lines for y in line.get_ydata()} == {0.1, 6}
