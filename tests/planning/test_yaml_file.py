import pytest

from support.planning import points

pytestmark = pytest.mark.usefixtures("workdir")


def lengths(written, *overrides):
    yaml = f"workloads: {{hyena: auto}}\nparams:\n  resolution: {written}"
    return [point.seq_len for point in points(*overrides, yaml=yaml)]


@pytest.mark.parametrize(
    ("written", "values", "note"),
    [
        ("[16,384]", [16, 384], "16,384 is read as 2 values. For one number write 16384"),
        ("[8, 4,096]", [8, 4, 96], "4,096 is read as 2 values. For one number write 4096"),
        ("[1,048,576]", [1, 48, 576], "1,048,576 is read as 3 values"),
    ],
)
def test_a_list_that_may_be_one_number_is_told_of_once(caplog, written, values, note):
    assert lengths(written) == values
    [message] = caplog.messages
    assert message.startswith(f"sweeps/mine.yaml:3: {note}")


@pytest.mark.parametrize(
    "written", ["[16, 384]", "[64,128,256]", "[1024,384]", "[16,384K]", "[100,200,300,400,500]"]
)
def test_a_list_that_leaves_no_doubt_passes_in_silence(caplog, written):
    lengths(written)
    assert caplog.messages == []


def test_the_command_line_is_told_of_too_but_not_its_ranges(caplog):
    assert lengths(4, "params.resolution=range(98,100)") == [98, 99]
    assert lengths(4, "params.resolution=16,384") == [16, 384]
    [message] = caplog.messages
    assert message.startswith("command line: params.resolution: 16,384 is read as 2 values")
