"""`cluster.setup`"""

import subprocess

import pytest

from sweep.core.errors import InputError
from sweep.core.resources import bundled
from sweep.planning.cluster import parse_cluster


def after_setup(folder, lines):
    command = ["bash", bundled("jobs") / "setup.sh", folder, "\n".join(lines), "printenv", "FOUND"]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_lines_are_one_script_in_the_users_working_directory(tmp_path):
    (tmp_path / "profile").write_text("false\nfolder=$#\nmodule() { export FOUND=$2$folder; }\n")
    lines = ["set -u", ". ./profile", "for one in cuda; do", "module load $one", "done"]
    done = after_setup(tmp_path, [*lines, "[ -f absent ] && . absent  # as in a profile"])
    assert (done.returncode, done.stdout, done.stderr) == (0, "cuda0\n", "")


def test_a_line_that_fails_is_named_and_nothing_runs_after_it(tmp_path):
    done = after_setup(tmp_path, ["export FOUND=1", "ls absent", "echo later"])
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.endswith("cluster.setup: `ls absent` exited with status 2.\n")


def test_one_text_of_several_lines_is_the_same_as_a_list():
    assert parse_cluster({"setup": "a\n\tb\n"}) == parse_cluster({"setup": ["a", "\tb"]})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["if true; then"], "syntax error"),
        (["#SBATCH --exclusive"], "cluster.sbatch_args"),
        ([{"echo a": "b"}], "in quotes"),
    ],
)
def test_lines_that_cannot_work_are_refused_on_the_login_node(lines, message):
    with pytest.raises(InputError, match=rf"^cluster\.setup: .*{message}"):
        parse_cluster({"setup": lines})


def test_a_failing_line_stops_the_run_at_the_canary_and_the_run_is_still_collated(login):
    login(*login.probe("first"), "cluster.setup='no-such-module load cuda'")
    login.slurm.await_idle()
    assert [row["status"] for row in login.results("run")] == ["pending"]
    assert "cluster.setup: `no-such-module load cuda` exited with status 127" in login.faults()
