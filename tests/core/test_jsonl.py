from sweep.core.jsonl import Appender, Follower


def test_each_writer_has_a_file_of_its_own_and_writes_valid_json(tmp_path):
    first, second = Appender(tmp_path), Appender(tmp_path)
    first.append({"ms": float("nan")})
    second.append({"ms": 1.5})
    assert first.path.read_text() == '{"ms": null}\n'
    assert second.path.read_text() == '{"ms": 1.5}\n'


def test_a_line_is_read_once_and_only_when_it_is_whole(tmp_path):
    path, follower = tmp_path / "a.jsonl", Follower(tmp_path)
    path.write_text('{"n": 1}\n{"n"')
    assert list(follower.news()) == [{"n": 1}]
    with path.open("a") as file:
        file.write(": 2}\n")
    assert list(follower.news()) == [{"n": 2}]
    assert list(follower.news()) == []


def test_damage_costs_only_its_own_line(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"n": \n\xff\xfe\n[1]\n\n\0\0{"n": 3}\r\n')
    assert list(Follower(tmp_path).news()) == [{"n": 3}]
