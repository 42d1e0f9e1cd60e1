"""Runs on a real Slurm, without containers."""

import shutil
import sys

import pytest

from support.slurm import running_slurm
from support.slurm_login import NOT_YET, Login


def test_a_run_is_submitted_as_an_array_and_its_last_job_collates(login):
    site = ["cluster.device=cpu", "cluster.max_jobs=2", "cluster.sbatch_args=[--hold]"]
    inside_an_allocation = {"SLURM_MEM_PER_CPU": "9000", "SLURM_ARRAY_TASK_ID": "7"}
    login.env |= inside_an_allocation | {"SBATCH_PARTITION": "short", "SQUEUE_PARTITION": "main"}
    login.program("sacct", "#!/bin/sh\ntouch sacct-was-called\n")

    printed = login("+experiment=reach_hidden8", "max_seq_len=32", "output=run", *site).stdout

    assert "Submitted 6 points in 2 shards" in printed
    jobs = login.json("status", "run")["jobs"]
    assert [(job["role"], job["shards"]) for job in jobs] == [
        ("canary", []),
        ("measure", [0]),
        ("measure", [1]),
        ("collate", []),
    ]
    assert jobs[0]["reason"] == "JobHeldUser"
    assert login.slurm.field(jobs[1]["id"], "TimeLimit") == "00:02:00"  # the partition's
    login.slurm("scontrol", "release", ",".join(job["id"] for job in jobs))
    login.slurm.await_idle()
    rows = login.results("run")
    assert [row["status"] for row in rows] == ["ok"] * 6
    assert {row["job_id"] for row in rows} == {jobs[1]["id"], jobs[2]["id"]}
    assert (login.run / "report/index.html").exists()
    assert login.faults() == ""
    assert not list(login.cwd.rglob("sacct-was-called"))


def test_a_module_has_the_users_working_directory_and_what_setup_exports(login):
    login.write("configs/cluster/ours.yaml", 'setup:\n  - export NOTE="it\'s $PWD"\n  - cd /')
    login.env["TMPDIR"] = str(login.cwd)
    login(*login.probe("first", hasty=True), "cluster=ours")
    login.slurm.await_idle()
    assert login.seen("first")["cwd"] == str(login.cwd)
    assert login.seen("first")["env"]["NOTE"] == f"it's {login.cwd}"
    assert login.seen("first")["env"].get("TMPDIR", "/tmp") == "/tmp"


def test_a_gpu_job_that_finds_no_gpu_stops_at_the_canary(login):
    python = login.program(
        "no-gpu", f'#!/bin/sh\nCUDA_VISIBLE_DEVICES= exec {sys.executable} "$@"\n'
    )
    arguments = [*login.probe("first"), "cluster.device=h100", f"cluster.python={python}"]

    printed = login(*arguments, "wait=true", status=1).stderr

    assert "The canary" in printed
    assert "GPU" in login.faults()
    assert [row["status"] for row in login.results("run")] == ["pending"]
    assert [log.name for log in sorted((login.run / "logs").iterdir())] == [
        "launch-1-canary.log",
        "launch-1-collate.log",
    ]


def test_a_run_folder_that_the_nodes_cannot_see_is_named(login):
    login(*login.probe("first"), "cluster.sbatch_args=[--hold]")
    assert login.faults() == ""
    hidden = login.run.rename(login.cwd / "hidden")
    login.slurm("scontrol", "release", ",".join(login.slurm.jobs()))
    login.slurm.await_idle()
    shutil.rmtree(login.run, ignore_errors=True)  # From 23.02 on, Slurm makes a log's folder.
    hidden.rename(login.run)

    assert f"the nodes cannot see or write in {login.run}" in login.faults()


def test_the_printed_scripts_are_the_submitted_ones(login):
    login.run = login.cwd / "my 'run' #1"
    arguments = [
        *login.probe("first", "second", "third"),
        *("cluster.device=gb200", "cluster.gpus_per_job=2", "cluster.max_jobs=2"),
        f'output="{login.run}"',
        r"""cluster.sbatch_args=['--begin=now+1hour','--comment=a #b "c" $d']""",
    ]
    printed = login("plan", *arguments, "--script").stdout
    assert not login.run.exists()

    login(*arguments)

    scripts = [path.read_text() for path in login.run.glob("state/*/*_submission.sh")]
    assert len(scripts) == 3
    assert all(script in printed for script in scripts)
    canary, first, second, collate = login.json("status", login.run)["jobs"]
    assert (first["shards"], second["shards"]) == ([0, 1], [2])
    shown = login.slurm("scontrol", "show", "job", canary["id"])
    assert 'Comment=a #b "c" $d' in shown
    assert f"WorkDir={login.run}" in shown
    assert "gpu:2" in shown
    assert "gpu" not in login.slurm("squeue", "-h", "-j", collate["id"], "-o", "%b")


def test_the_last_job_takes_a_gpu_where_the_site_demands_one(login):
    refusal = 'case "$*" in *--test-only*--gres*) ;; *--test-only*) echo QOSMinGRES; exit 1 ;; esac'
    login.program("sbatch", f'#!/bin/sh\n{refusal}\nexec {shutil.which("sbatch")} "$@"\n')
    printed = login("plan", *login.probe("first"), "cluster.device=h100", "--script").stdout
    assert "--gres=gpu:1" in printed.partition("---- collate")[2]


def shards_by_job(login):
    return [job["shards"] for job in login.json("status", "run")["jobs"] if job["shards"]]


def test_a_partition_of_whole_nodes_gets_jobs_that_fill_them(login):
    site = ["cluster=slurm", "cluster.partition=whole", "cluster.max_jobs=3", NOT_YET]
    login("+experiment=reach_hidden8", "output=run", *site)
    assert shards_by_job(login) == [[0, 1], [2, 3]]
    assert "gpu:2" in login.slurm("squeue", "-h", "-j", login.slurm.jobs("canary")[0], "-o", "%b")


def test_a_site_without_gpu_resources_gets_whole_nodes_with_four_workers_each(tmp_path):
    with running_slurm(counts_gpus=False) as slurm:
        login = Login(tmp_path, slurm)
        site = ["cluster=slurm", "cluster.device=gb200", NOT_YET]
        login("+experiment=reach_hidden8", "output=run", *site)
        assert shards_by_job(login) == [[0, 1, 2, 3], [4, 5, 6, 7]]
        assert slurm.field(slurm.jobs("measure")[0], "OverSubscribe") == "NO"
        assert slurm.field(slurm.jobs("collate")[0], "OverSubscribe") == "OK"


def test_a_key_beats_the_variable_that_sets_its_default(login):
    login.env |= {"SBATCH_PARTITION": "short", "SBATCH_ACCOUNT": "mine", "SBATCH_TIMELIMIT": "1"}
    login(*login.probe("first"), "cluster.partition=main", "cluster.time=4:30:00", NOT_YET)
    (job,) = login.slurm.jobs("measure")
    fields = [login.slurm.field(job, name) for name in ("Partition", "Account", "TimeLimit")]
    assert fields == ["main", "mine", "04:30:00"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["cluster.partition=nowhere"], "invalid partition specified: nowhere"),
        (["cluster.partition=short", "cluster.time=3"], "partition short, 0:02:00"),
        (["cluster.device=h100", "cluster.gpus_per_job=3"], "partition main have 2"),
        (["cluster.device=h100", "cluster.sbatch_args=[--gres=gpu:x:1]"], "cluster.device=cpu"),
        (["cluster.sbatch_args=[--bogus]"], "unrecognized option '--bogus'"),
        (["cluster.max_jobs=30", "params.hidden_dim=range(1,31)"], "Invalid job array"),
        (["cluster.image=dockerd://base"], "pyxis is not installed"),
    ],
)
def test_what_slurm_would_not_run_is_refused_with_its_reason(login, settings, reason):
    assert reason in login(*login.probe("first"), *settings, status=2).stderr
    assert not login.run.exists()
    assert login.slurm.jobs() == []


def test_a_python_without_torch_is_refused_unless_the_nodes_have_another(login):
    login.write("bare/sitecustomize.py", "import sys; sys.modules['torch'] = None")
    login.env["PYTHONPATH"] = str(login.cwd / "bare")
    assert "which has no torch" in login(*login.probe("first"), status=2).stderr
    assert not login.run.exists()
    login(*login.probe("first"), "cluster.python=python3", NOT_YET)


def test_a_script_that_would_be_refused_is_still_printed(login):
    printed = login("plan", *login.probe("first"), "cluster.partition=nowhere", "--script").stdout
    assert printed.startswith("# This would not be submitted.")
    assert "#SBATCH --partition=nowhere" in printed


def test_a_wrong_account_is_refused_with_slurms_reason(login):
    """Slurm checks accounts only against a database, so a wrapper gives its answer here."""
    reason = "Invalid account or account/partition combination specified"
    refusal = f'case "$*" in *--account=stranger*) echo "{reason}" >&2; exit 1 ;; esac'
    login.program("sbatch", f'#!/bin/sh\n{refusal}\nexec {shutil.which("sbatch")} "$@"\n')
    assert reason in login(*login.probe("first"), "cluster.account=stranger", status=2).stderr
    assert not login.run.exists()


def test_jobs_keep_within_the_limits_of_their_qos(login):
    login.program(
        "sacctmgr",
        """\
        #!/bin/sh
        case $4 in
          qos) echo 'brief|00:10:00|gres/gpu=1|' ;;
          user) echo 'me|mine' ;;
          assoc) echo '|brief|' ;;
        esac
        """,
    )
    arguments = [*login.probe("first"), "cluster.device=h100"]
    printed = login("plan", *arguments, "--script").stdout
    assert printed.count("--time=0:10:00") == printed.count("--gres=gpu:1") == 3
    assert "the QOS brief, 0:10:00" in login(*arguments, "cluster.time=11", status=2).stderr


def test_a_job_that_slurm_takes_but_would_never_start_is_withdrawn(login):
    reason = "account not permitted to use this partition"
    rewritten = f'{shutil.which("squeue")} "$@" | sed "s/BeginTime/{reason}/"'
    login.program("squeue", f"#!/bin/sh\n{rewritten}\n")
    assert reason in login(*login.probe("first"), NOT_YET, status=1).stderr
    assert login.slurm.jobs() == []


def test_a_submission_that_fails_half_way_leaves_no_job(login):
    refusal = 'case "$*" in *afterany*) echo QOSMaxSubmitJobPerUserLimit >&2; exit 1 ;; esac'
    login.program("sbatch", f'#!/bin/sh\n{refusal}\nexec {shutil.which("sbatch")} "$@"\n')
    printed = login(*login.probe("first"), NOT_YET, status=1).stderr
    assert printed == "sweep: sbatch failed: QOSMaxSubmitJobPerUserLimit\n"
    assert login.slurm.jobs() == []


def test_a_login_node_whose_controller_is_down_measures_nothing(login):
    down = "Unable to contact slurm controller (connect failure)"
    for name in ("sbatch", "sinfo", "squeue"):
        login.program(name, f'#!/bin/sh\necho "{down}" >&2; exit 1\n')
    assert down in login("+experiment=reach_hidden8", "output=run", status=1).stderr
    assert not login.run.exists()


def test_queued_points_are_not_submitted_twice(login):
    login(*login.probe("first", "second"), NOT_YET)
    queued = login.slurm.jobs()
    assert "Nothing else to measure" in login("resume", "run").stdout
    assert login.slurm.jobs() == queued

    assert "Ended 3 jobs" in login("cancel", "run").stdout
    assert login.slurm.jobs() == []
    assert login.faults() == ""

    broken = login.program("squeue", "#!/bin/sh\necho 'Socket timed out' >&2; exit 1\n")
    assert "Socket timed out" in login("resume", "run", status=1).stderr
    assert login.slurm.jobs() == []
    broken.unlink()

    both = [login.start("resume", "run") for _ in range(2)]
    printed = [process.communicate()[0] for process in both]
    assert sorted("Submitted 2 points" in text for text in printed) == [False, True]
    assert len(login.slurm.jobs()) == 3


def test_a_copy_of_a_run_has_none_of_its_jobs_but_a_moved_run_keeps_them(login):
    login(*login.probe("first"), NOT_YET)
    shutil.copytree(login.run, login.cwd / "copy")
    assert login.json("status", "copy")["jobs"] == []
    assert len(login.json("status", "run")["jobs"]) == 3

    login.run.rename(login.cwd / "moved")
    assert f"moved from {login.run}" in login.faults("moved")
    assert "Ended 3 jobs" in login("cancel", "moved").stdout
    assert login.slurm.jobs() == []
    assert not login.run.exists()
