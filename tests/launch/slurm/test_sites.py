"""Sites of several kinds, from what Slurm's commands print at each."""

import re
from dataclasses import dataclass, replace

import pytest

from support.planning import experiment
from sweep.control.start import preview
from sweep.core.errors import InputError
from sweep.launch.slurm import checks, dry_run, launcher, partition, policy
from sweep.launch.slurm.commands import Refused
from sweep.launch.slurm.nodes import parse_nodes


@dataclass
class Nodes:
    """Those of one kind."""

    partition: str = "gb200"
    arch: str = "aarch64"
    gres: str = "gpu:4(S:0-1)"
    features: str = "(null)"
    sharing: str = "NO"
    cpus: int = 144
    memory_mb: int = 900_000

    def line(self, name):
        arch = f"Arch={self.arch} " if self.arch else ""
        return (
            f"NodeName={name} {arch}CoresPerSocket=72 CPUEfctv={self.cpus - 4} "
            f"CPUTot={self.cpus} RealMemory={self.memory_mb} "
            f"AvailableFeatures={self.features} Gres={self.gres} OS=Linux 6.8 #1 SMP "
            f"Partitions={self.partition} Reason=was Arch=ppc64le"
        )


X86_H100 = Nodes("batch", "x86_64", "gpu:nvidia_h100_80gb_hbm3:8(S:0-1)")
UNCOUNTED = Nodes(gres="(null)")


@dataclass
class Site:
    """The first nodes are of the default partition."""

    nodes: list
    min_tres: str = ""
    plug_in_demands: int = 0
    max_memory: str = "UNLIMITED"

    def __call__(self, command, *_, **__):
        text = " ".join(command)
        named = re.search(r"--partition=(\S+)", text)
        name = named[1] if named else self.nodes[0].partition
        mine = [one for one in self.nodes if one.partition == name]
        if command[0] == "sbatch":
            return self.judge(text, mine)
        if command[0] == "sinfo":
            rows = [
                f"partition|4:00:00|{one.cpus}|{one.memory_mb}|{one.gres}|{one.sharing}"
                for one in mine
            ]
            return "\n".join(rows) if named else f"other\n{name}*"
        if command[0] == "sacctmgr":
            return {"qos": f"normal||{self.min_tres}|", "user": "me|A", "assoc": "||"}[command[4]]
        if command[-1] == "partitions":
            return f"PartitionName={name} DefMemPerNode=1 MaxMemPerNode={self.max_memory} TRES=x"
        return "\n".join(one.line(f"n{number}") for number, one in enumerate(self.nodes))

    def judge(self, text, mine):
        gpus = sum(map(int, re.findall("--gres=gpu:([0-9]+)", text)))
        if gpus and mine[0].gres == "(null)":
            raise Refused("sbatch", "Invalid generic resource (gres) specification")
        if gpus < self.plug_in_demands or re.search("--cpus-per-task=14[1-4]", text):
            raise Refused("sbatch", "Unspecified error")
        wanted = re.search(r"--constraint=(\S+)", text)
        node = next(one for one in mine if not wanted or wanted[1] in one.features)
        place = f"on nodes n{self.nodes.index(node)} in partition {node.partition}"
        return f"sbatch: Job 1 to start at noon using 1 processors {place}"


@pytest.fixture
def submit(workdir, monkeypatch, caplog):
    """Checks the headline command. Gives its image's name, each job's flags, and what it said."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir))
    monkeypatch.setattr(launcher, "has_slurm", lambda: True)
    monkeypatch.setattr(checks, "has_pyxis", lambda: True)

    def checked(site, *settings):
        for module in (dry_run, partition, policy):
            monkeypatch.setattr(module, "slurm", site)
        caplog.clear()
        asked = experiment("+experiment=reach_hidden8", "cluster=gb200", *settings)
        asked.launcher.check(asked.run, asked.plan)
        script = asked.launcher.script(asked.run, asked.plan, preview(asked).launch)
        parts = (part.partition(":") for part in script.split("# ---- ")[1:])
        flags = {role: set(re.findall("#SBATCH (.*)", text)) for role, _, text in parts}
        return (asked.plan.image or "").rpartition("/")[2], flags, caplog.text

    return checked


def test_a_default_partition_of_other_cards_is_named_and_gets_an_image_of_its_own(submit):
    site = Site([X86_H100, Nodes()])
    wrong, _, said = submit(site)
    assert "batch are x86_64 with nvidia_h100_80gb_hbm3" in said
    assert "set cluster.partition=gb200." in said
    right, _, said = submit(site, "cluster.partition=gb200")
    assert said == ""
    assert wrong.startswith("sweep-gpu-x86_64-")
    assert right == wrong.replace("x86_64", "aarch64")


def test_nodes_that_are_powered_down_are_taken_to_be_as_stated(submit):
    name, _, said = submit(Site([Nodes(arch="")]))
    assert (name.split("-")[2], said) == ("aarch64", "")


def test_one_image_is_not_sent_to_nodes_of_two_architectures(submit):
    site = Site([Nodes("all", "x86_64"), Nodes("all", features="nvl72")])
    with pytest.raises(InputError, match=r"cannot start on the x86_64 nodes .* --constraint"):
        submit(site)
    name, _, said = submit(site, "cluster.sbatch_args=[--constraint=nvl72]")
    assert (name.split("-")[2], said) == ("aarch64", "")


@pytest.mark.parametrize(
    ("nodes", "card", "fits"),
    [
        (Nodes(gres="gpu:b200:4"), "gb200", True),
        (Nodes(gres="gpu:nvidia_gb300:4"), "gb200", False),
        (Nodes(arch="x86_64", gres="gpu:b200:8"), "gb200", False),
        (Nodes(arch="x86_64", gres="gpu:l40s:8"), "h100", False),
        (Nodes(arch="x86_64", gres="gpu:tesla:8", features="rack12,ib400"), "h100", True),
        (Nodes(arch="x86_64", features="ib,A100-80GB"), "h100", False),
    ],
)
def test_a_card_is_told_by_architecture_type_or_feature(nodes, card, fits):
    [node] = parse_nodes(nodes.line("a"))
    assert node.may_have(card) == fits


def test_on_shared_nodes_each_worker_is_a_job_with_room_for_the_image(submit):
    _, flags, _ = submit(Site([Nodes()]))
    assert {"--array=0-7", "--gres=gpu:1", f"--mem={(64 + 30) * 1024}M"} < flags["measure"]
    assert f"--mem={(4 + 30) * 1024}M" in flags["collate"]
    assert f"--mem={(128 + 30) * 1024}M" in flags["image"]


def test_a_job_is_fitted_to_the_nodes_that_it_can_get(submit):
    small = Nodes(arch="x86_64", gres="(null)", cpus=8, memory_mb=8000)
    _, flags, _ = submit(Site([Nodes(), small]))
    assert {"--cpus-per-task=8", f"--mem={(64 + 30) * 1024}M"} < flags["measure"]

    whole = [Nodes(gres="gpu:8", cpus=64), Nodes(features="nvl72")]
    site = Site([replace(nodes, sharing="EXCLUSIVE") for nodes in whole])
    _, flags, _ = submit(site, "cluster.sbatch_args=[--constraint=nvl72]")
    assert {"--gres=gpu:4", "--cpus-per-task=140"} < flags["measure"]


@pytest.mark.parametrize("sharing", ["NO", "EXCLUSIVE"])
def test_no_job_asks_for_more_memory_than_the_partition_allows(submit, sharing):
    _, flags, _ = submit(Site([Nodes(sharing=sharing)], max_memory="50000"))
    assert "--mem=50000M" in flags["image"] & flags["canary"] & flags["measure"]


@pytest.mark.parametrize(
    ("theirs", "asked"), [("scratch:100", "gpu:1,scratch:100"), ("shard:2", "shard:2")]
)
def test_another_resource_does_not_cost_a_job_its_gpu(submit, theirs, asked):
    _, flags, _ = submit(Site([Nodes()]), f"cluster.sbatch_args=[--gres={theirs}]")
    assert [flag for flag in flags["measure"] if "gres" in flag] == [f"--gres={asked}"]


def test_more_workers_than_a_job_can_have_gpus_are_refused(submit):
    with pytest.raises(InputError, match=r"gb200 have 4\. .* cluster\.max_jobs"):
        submit(Site([Nodes()]), "cluster.gpus_per_job=8")
    with pytest.raises(InputError, match="sbatch_args gives a job 2"):
        submit(Site([Nodes()]), "cluster.gpus_per_job=4", "cluster.sbatch_args=[--gres=gpu:2]")


def test_the_partitions_that_are_advised_have_only_the_stated_card(submit):
    others = [Nodes(), Nodes("all"), replace(X86_H100, partition="all")]
    assert "set cluster.partition=gb200." in submit(Site([X86_H100, *others]))[2]
    with pytest.raises(InputError, match=r"set cluster\.partition=gb200\."):
        submit(Site([Nodes("cpu", "x86_64", "(null)"), *others]))


def test_a_card_that_is_only_assumed_is_named_where_the_nodes_have_another(submit):
    said = submit(Site([Nodes(gres="gpu:gb300:4")]), "cluster.device=null")[2]
    assert "estimates are for an H100. For theirs, set cluster.device=gb300." in said
    assert submit(Site([X86_H100]), "cluster.device=null")[2] == ""


def test_this_hosts_python_is_not_sent_to_another_architecture_in_silence(submit):
    site, bare = Site([Nodes(arch="ppc64le")]), ["cluster.image=null", "cluster.device=cpu"]
    assert "start on the ppc64le nodes" in submit(site, *bare)[2]
    assert submit(site, *bare, "cluster.python=python3")[2] == ""


def test_the_room_for_a_users_image_follows_its_size(submit, workdir):
    with (workdir / "mine.sqsh").open("wb") as file:
        file.write(b"hsqs")
        file.truncate(2**30)
    _, flags, _ = submit(Site([Nodes()]), "cluster.image=mine.sqsh")
    assert f"--mem={(4 + 3) * 1024}M" in flags["collate"]


@pytest.mark.parametrize(
    "settings", [[], ["cluster.sbatch_args=[--gres=none,--exclusive]"], ["cluster.max_jobs=5"]]
)
def test_without_gpu_resources_eight_workers_take_two_whole_nodes(submit, settings):
    _, flags, said = submit(Site([UNCOUNTED]), *settings)
    assert {"--array=0-1", "--exclusive", "--cpus-per-task=140"} < flags["measure"]
    assert "--exclusive" in flags["canary"] & flags["image"]
    assert not any("gres=gpu" in flag for job in flags.values() for flag in job)
    assert said == ""


@pytest.mark.parametrize(
    "site",
    [
        Site([Nodes(sharing="EXCLUSIVE")]),
        Site([Nodes()], min_tres="cpu=1,gres/gpu=4"),
        Site([Nodes()], plug_in_demands=4),
    ],
)
def test_where_a_job_must_hold_four_gpus_it_uses_them_or_says_so(submit, site):
    _, flags, said = submit(site)
    assert {"--array=0-1", "--gres=gpu:4"} < flags["measure"]
    assert "--gres=gpu:4" in flags["canary"] & flags["image"]
    assert ("--gres=gpu:4" in flags["collate"]) == (site.nodes[0].sharing == "NO")
    assert said == ""

    _, flags, said = submit(site, "cluster.gpus_per_job=1")
    assert "--array=0-7" in flags["measure"]
    assert "leaves 3 of them idle" in said


def test_a_flag_for_gpus_that_slurm_does_not_count_is_what_gets_the_blame(submit):
    with pytest.raises(InputError, match=r"Leave the flag .* out of cluster\.sbatch_args"):
        submit(Site([UNCOUNTED]), "cluster.sbatch_args=[--gres=gpu:4]")


def test_what_slurm_cannot_tell_is_asked_for_with_an_override_that_works(submit):
    with pytest.raises(InputError, match=r"set cluster\.gpus_per_job=N"):
        submit(Site([UNCOUNTED]), "cluster.device=h100")
    _, flags, _ = submit(Site([UNCOUNTED]), "cluster.device=h100", "cluster.gpus_per_job=8")
    assert "--exclusive" in flags["measure"]

    site = Site([UNCOUNTED, X86_H100])
    with pytest.raises(InputError, match=r"set cluster\.partition=batch") as caught:
        submit(site)
    _, flags, _ = submit(site, re.search(r"add (\S+)\. ", str(caught.value))[1])
    assert {"--array=0-1", "--exclusive"} < flags["measure"]
