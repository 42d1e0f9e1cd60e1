import pytest

from support.rows import PUBLISHED, point, row, table
from sweep.results.collate import load
from sweep.results.report.caption import caption, fallbacks, gaps
from sweep.results.report.panels import arrange
from sweep.results.report.style import Style
from sweep.results.rows import to_rows

MIXERS = ("hyena/auto", "attention/sdpa", "mamba/auto")


def curve(series="hyena/auto", columns=None, lengths=(16, 32), **params):
    return [row(point(series, size, **params), **(columns or {})) for size in lengths]


def panels(*curves):
    return arrange(to_rows(table([one for rows in curves for one in rows])))


def layout(found):
    return {panel.title: [one.label for one in panel.curves] for panel in found}


def test_each_case_is_a_panel_although_the_mixers_differ_in_causality():
    found = panels(*(curve(series, data_dim=dims) for series in MIXERS for dims in (1, 2, 3)))
    assert layout(found) == {f"{dims}D": sorted(MIXERS) for dims in (1, 2, 3)}
    assert "hyena/auto: causal in 1D only" in caption(found)
    assert "attention/sdpa: not causal, head size 32" in caption(found)


def test_a_shared_axis_makes_panels_and_a_series_own_makes_curves():
    found = panels(
        *(curve(dtype=dtype) for dtype in ("bf16", "fp32")),
        *(curve("attention/sdpa", dtype=d, num_heads=n) for d in ("bf16", "fp32") for n in (2, 4)),
    )
    labels = ["attention/sdpa (num_heads=2)", "attention/sdpa (num_heads=4)", "hyena/auto"]
    assert layout(found) == {"1D, dtype=bf16": labels, "1D, dtype=fp32": labels}


@pytest.mark.parametrize("column", ["device", "code_hash", "image", "cache_mode", "run_id"])
def test_rows_of_different_origin_never_join_one_curve(column):
    (panel,) = panels(curve(columns={column: "x"}), curve(columns={column: "y"}, lengths=(64, 128)))
    assert [len(one.rows) for one in panel.curves] == [2, 2]
    assert len({one.label for one in panel.curves}) == 2


def test_a_change_of_backend_stays_on_one_curve_with_another_marker():
    found = panels(curve(), curve(columns={"backend": "native_cufft"}, lengths=(64,)))
    (only,) = found[0].curves
    first, _, last = map(Style.of(found).marker, only.rows)
    assert first != last


def test_a_curve_says_where_and_why_it_ends():
    statuses = {16: "ok", 32: "mismatch", 64: "ok", 1024: "oom", 2048: "pending", 4096: "pending"}
    rows = [row(point(resolution=size), status=status) for size, status in statuses.items()]
    rows[-1]["device"] = None
    (only,) = panels(rows)[0].curves
    assert gaps(only) == "mismatch at 32, oom at 1K, pending from 2K"


def test_published_rows_share_a_panel_with_ours_under_their_devices_name():
    rows = to_rows(table(curve(data_dim=3, hidden_dim=512))) + to_rows(load(PUBLISHED))
    (panel,) = arrange(rows)
    assert {"hyena/auto (H100)", "hyena/auto (GB200)"} < {one.label for one in panel.curves}


def test_points_without_a_length_are_groups_of_bars():
    rows = [
        row(point(series, workload="module", m=m)) | {"seq_len": None, "data_dim": None}
        for series in ("native", "eager")
        for m in (1, 16)
    ]
    found = panels(rows)
    assert layout(found) == {"m=1": ["eager", "native"], "m=16": ["eager", "native"]}
    assert not any(panel.has_x_axis for panel in found)


def test_a_series_keeps_its_colour_in_other_company_and_shares_it_with_none():
    def colours(names, **params):
        return Style.of(panels(*(curve(name, **params) for name in names))).colours

    assert colours(["mamba/auto"])["mamba/auto"] == colours(MIXERS)["mamba/auto"]
    assert len(set(colours("abcdefghij", workload="hyena").values())) == 10


def test_a_fallback_is_stated_on_the_figure():
    warned = curve(columns={"warnings": [{"kind": "fallback", "message": "m"}]})
    assert "hyena/auto on torch_fft" in fallbacks(panels(warned))
    assert not fallbacks(panels(curve()))


def test_a_layer_that_mixes_the_wrong_axis_is_stated_on_the_figure():
    warnings = [{"kind": kind, "message": "m"} for kind in ("no_mixing", "mixes_batch")]
    text = caption(panels(curve(), curve("mine", {"warnings": warnings}, workload="module")))
    assert "mine: mixes no tokens, mixes the samples of a batch." in text
