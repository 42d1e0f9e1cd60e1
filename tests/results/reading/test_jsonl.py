import json

import pytest

from support.rows import PUBLISHED, point, row, write_jsonl
from sweep.results.collate import load
from sweep.results.reading import jsonl

ROWS = [
    row(point(resolution=16), 2.0, kernels=["fft"], detail="größe"),
    row(
        point(resolution=32),
        2.5,
        versions={"driver": "580"},
        rejected=[{"backend": "a", "reason": "b"}],
    ),
    row(point(resolution=64), None, status="oom", versions=None),
    row(point(resolution=128), 4.0, versions={}),
]
OURS = "".join(json.dumps(one) + "\n" for one in ROWS).encode()

SAVED_ANOTHER_WAY = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "bom inside": lambda data: data + b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "no last newline": lambda data: data.rstrip(),
    "nul bytes": lambda data: data.replace(b"\n", b"\n\0\0\0"),
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "twice": lambda data: data + data,
    "float for int": lambda data: data.replace(b'"resolution": 16,', b'"resolution": 16.0,'),
    "int for float": lambda data: data.replace(b'"ms": 2.0,', b'"ms": 2,'),
    "quoted number": lambda data: data.replace(b'"batch_size": 1,', b'"batch_size": "1",'),
    "capitals": lambda data: data.replace(b'"ok"', b'"OK"'),
    "nan": lambda data: data.replace(b'"status"', b'"mse": NaN, "gbps": Infinity, "status"'),
}


@pytest.mark.parametrize("change", SAVED_ANOTHER_WAY.values(), ids=SAVED_ANOTHER_WAY)
@pytest.mark.parametrize("data", [OURS, PUBLISHED.read_bytes()], ids=["ours", "published"])
def test_an_ordinary_file_reads_as_a_clean_one(tmp_path, caplog, data, change):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(data)
    clean = load(path)
    path.write_bytes(change(data))
    assert load(path).equals(clean)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"schema": 1, "run_id": "r', "cut short"),
        (b"null", "not a JSON object"),
        (b"[1, 2]", "not a JSON object"),
        (b"{}", "it has no 'mixer'"),
        (json.dumps(ROWS[0] | {"ms": "fast"}).encode(), "'ms': 'fast'"),
        (json.dumps(ROWS[0] | {"iters": 2.5}).encode(), "'iters': 2.5"),
        (json.dumps(ROWS[0] | {"status": "fine"}).encode(), "'fine' is not a status"),
        (json.dumps(ROWS[0] | {"series": None}).encode(), "it has no 'series'"),
        (json.dumps(ROWS[0]).encode().replace(b"node1", b"n\xe9"), "utf-8"),
    ],
)
@pytest.mark.parametrize("block_bytes", [100, 2**20])
def test_a_damaged_line_is_named_and_the_rest_kept(
    tmp_path, caplog, monkeypatch, line, cause, block_bytes
):
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", block_bytes)
    lines = OURS.splitlines()
    path = tmp_path / "rows.jsonl"
    path.write_bytes(b"\n".join([*lines[:2], line, *lines[2:]]))
    assert load(path)["ms"].to_pylist() == [2.0, 2.5, None, 4.0]
    (message,) = caplog.messages
    assert f"{path}:3: " in message and cause in message


def test_sound_lines_are_not_parsed_one_by_one(tmp_path, monkeypatch):
    monkeypatch.delattr(jsonl, "parse_line")
    table = load(write_jsonl(tmp_path / "rows.jsonl", ROWS))
    assert table["versions"].to_pylist() == [
        [("cuda", "13.0"), ("torch", "2.13.0")],
        [("driver", "580")],
        None,
        [],
    ]
    assert len(load(PUBLISHED)) == 15


def test_a_key_that_the_first_line_lacks_has_its_columns_type(tmp_path, monkeypatch):
    monkeypatch.delattr(jsonl, "parse_line")
    later = {"gbps": 3, "image": "2026-01-02", "num_heads": 2, "kernels": []}
    first = {key: value for key, value in ROWS[0].items() if key not in later}
    table = load(write_jsonl(tmp_path / "rows.jsonl", [first, ROWS[1] | later]))
    assert table.select(list(later)).to_pylist() == [dict.fromkeys(later), later]


def test_text_that_looks_like_a_date_stays_text(tmp_path):
    rows = [ROWS[0] | {"versions": {"kit": "2026-01-02"}, "remark": "2026-01-03"}]
    (found,) = load(write_jsonl(tmp_path / "rows.jsonl", rows)).to_pylist()
    assert (found["versions"], found["remark"]) == ([("kit", "2026-01-02")], "2026-01-03")


def test_an_error_text_that_is_not_unicode_keeps_its_row(tmp_path):
    rows = [row(point(), None, status="error", detail="no file caf\udce9")]
    assert load(write_jsonl(tmp_path / "r.jsonl", rows))["detail"].to_pylist() == ["no file caf?"]


def test_many_damaged_lines_are_counted_not_listed(tmp_path, caplog):
    (tmp_path / "rows.jsonl").write_bytes(OURS + b"noise\n" * 100)
    assert len(load(tmp_path / "rows.jsonl")) == len(ROWS)
    assert len(caplog.messages) == 21 and "80 more" in caplog.messages[-1]


def test_an_unknown_key_is_kept_and_changes_nothing_else(tmp_path):
    clean = load(write_jsonl(tmp_path / "a.jsonl", ROWS))
    remarked = load(write_jsonl(tmp_path / "b.jsonl", [ROWS[0] | {"remark": "x"}, *ROWS[1:]]))
    assert remarked["remark"].to_pylist() == ["x", None, None, None]
    assert remarked.drop_columns("remark").equals(clean)


def test_an_empty_file_is_remarked_on(tmp_path, caplog):
    assert len(load(write_jsonl(tmp_path / "rows.jsonl", []))) == 0
    assert "rows.jsonl: is empty" in caplog.text
