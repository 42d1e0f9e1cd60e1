import json

import pytest

from support.rows import PUBLISHED, write_jsonl
from sweep.core.errors import InputError
from sweep.core.point import point_id
from sweep.results.collate import load

LINES = [json.loads(line) for line in PUBLISHED.read_text().splitlines()]
HYENA = LINES[0]


def imported(tmp_path, lines, name="rows.jsonl"):
    return load(write_jsonl(tmp_path / name, lines)).to_pylist()


def test_published_rows_keep_their_values_under_our_series_names():
    rows = load(PUBLISHED).to_pylist()
    assert {(r["mixer"], r["seq_len"]): (r["ms"], r["mem_gb"], r["iters"]) for r in rows} == {
        (r["mixer"], r["seq_len"]): (r["ms"], r["mem_gb"], r["iters"]) for r in LINES
    }
    assert {(r["series"], r["workload"], r["backend"]) for r in rows} == {
        ("hyena/auto", "hyena", "torch_fft"),
        ("attention/sdpa", "attention", "sdpa"),
        ("attention/flex", "attention", "flex"),
        ("attention/fa4", "attention", "fa4"),
        ("mamba/auto", "mamba", None),
    }


def test_defaults_are_filled_in_but_nothing_is_guessed(tmp_path):
    one_d = HYENA | {"data_dim": 1, "seq_len": 16}
    attention = {key: value for key, value in LINES[3].items() if key != "num_heads"}
    attention, hyena, mamba = imported(tmp_path, [one_d, attention, LINES[-1]])
    assert (hyena["causal"], attention["causal"], hyena["backward"]) == (True, False, False)
    assert hyena["num_heads"] is attention["num_heads"] is mamba["mamba_headdim"] is None
    assert (hyena["checked"], hyena["ms_low"], hyena["experiment"]) == ("none", None, "rows")
    assert hyena["point_id"] == point_id(
        "hyena", "torch_fft", None, {"resolution": 16, "hidden_dim": 512}
    )


@pytest.mark.parametrize("missing", ["seq_len", "data_dim"])
def test_length_and_dimension_give_each_other(tmp_path, missing):
    (found,) = imported(tmp_path, [HYENA | {missing: None}])
    assert (found["data_dim"], found["seq_len"]) == (3, 4096)


def test_a_failed_point_keeps_its_status_and_detail(tmp_path):
    (found,) = imported(tmp_path, [HYENA | {"status": "oom", "ms": None, "detail": "full"}])
    assert (found["status"], found["ms"], found["detail"]) == ("oom", None, "full")


def test_a_copy_is_the_same_run_and_a_namesake_is_not(tmp_path):
    write_jsonl(tmp_path / "copy.jsonl", LINES[::-1])
    assert len(load(PUBLISHED, tmp_path / "copy.jsonl")) == 15
    write_jsonl(tmp_path / PUBLISHED.name, [line | {"ms": 1.0} for line in LINES])
    assert len(load(PUBLISHED, tmp_path / PUBLISHED.name)) == 30


def test_two_devices_in_one_file_are_two_runs(tmp_path):
    rows = imported(tmp_path, [HYENA, HYENA | {"device": "NVIDIA H100"}, HYENA | {"device": None}])
    assert len({found["run_id"] for found in rows}) == 3


def test_a_point_measured_twice_keeps_its_last_line_and_says_so(tmp_path, caplog):
    (found,) = imported(tmp_path, [HYENA | {"ms": 9.0}, HYENA | {"ms": 3.0}])
    assert (found["ms"], found["attempt"]) == (3.0, 2)
    assert "more than once" in caplog.text


def test_backends_are_one_series_unless_they_share_a_point(tmp_path):
    other = {"backend": "subq_ops"}
    assert {r["series"] for r in imported(tmp_path, [HYENA, LINES[1] | other])} == {"hyena/auto"}
    rivals = imported(tmp_path, [HYENA, HYENA | other])
    assert [found["series"] for found in rivals] == ["hyena/subq_ops", "hyena/torch_fft"]


def test_an_unknown_mixer_is_a_series_of_its_own(tmp_path):
    bare = {"mixer": "gdp", "resolution": 64, "status": "ok", "ms": 2.0}
    lines = [HYENA, bare, bare | {"mixer": "conv"}, *(bare | {"num_heads": n} for n in (2, 4))]
    rows = imported(tmp_path, lines)
    assert {(r["series"], r["workload"], r["num_heads"], r["seq_len"]) for r in rows} == {
        ("hyena/auto", "hyena", None, 4096),
        ("conv", "other", None, 64),
        *(("gdp", "other", heads, 64) for heads in (None, 2, 4)),
    }


def test_a_stray_file_does_not_block_its_folder(tmp_path, caplog):
    write_jsonl(tmp_path / "losses.jsonl", [{"loss": 1}])
    with pytest.raises(InputError, match="no other line is a row"):
        load(tmp_path)
    write_jsonl(tmp_path / "rows.jsonl", LINES)
    assert len(load(tmp_path)) == len(LINES)
    assert "losses.jsonl:1" in caplog.text
