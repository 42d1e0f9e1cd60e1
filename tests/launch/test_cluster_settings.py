"""The `cluster` section."""

from dataclasses import fields

import pytest

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError
from sweep.planning.cluster import parse_cluster
from sweep.planning.compose import compose
from sweep.planning.experiment import read_cluster

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        *((90, 90), ("30:00", 30), ("0:30", 1), ("4:30:00", 270), ("04:30:01", 271)),
        *(("1-12", 2160), ("1-0:30", 1470), ("2-00:00:00", 2880)),
    ],
)
def test_a_time_is_read_as_slurm_reads_it(text, minutes):
    assert parse_cluster({"time": text}).time == minutes


def test_a_file_of_a_few_keys_means_slurm():
    assert parse_cluster({"account": 7}) == Cluster(launcher="slurm", account="7")


@pytest.mark.parametrize("written", ["a,b", "[a, b]", "'a, b'"])
def test_several_partitions_may_be_written_as_for_sbatch(written):
    assert read_cluster(compose([f"cluster.partition={written}"])).partition == "a,b"


def test_every_field_is_a_key():
    assert parse_cluster(dict.fromkeys(f.name for f in fields(Cluster))) == Cluster("slurm")


def test_paths_become_absolute_and_a_registrys_image_does_not(workdir):
    section = {"image": "x.sqsh", "mounts": ["data", "a:/b:ro"], "python": "env/bin/python"}
    cluster = parse_cluster(section)
    assert cluster.image == f"{workdir}/x.sqsh"
    assert cluster.mounts == (f"{workdir}/data:{workdir}/data", f"{workdir}/a:/b:ro")
    assert cluster.python == f"{workdir}/env/bin/python"
    assert parse_cluster({"image": "nvcr.io#nvidia/cuda:13"}).image == "nvcr.io#nvidia/cuda:13"


@pytest.mark.parametrize(
    "value",
    ["-C arm --comment='a b'", ["-C arm", "--comment=a b"], ["-C", "arm", "--comment=a b"]],
)
def test_flags_may_be_one_text_or_a_list(value):
    assert parse_cluster({"sbatch_args": value}).sbatch_args == ("-C", "arm", "--comment=a b")


def test_the_command_line_takes_flags_requirements_and_images_without_quotes():
    overrides = ["cluster.sbatch_args=[--mem=4G, --exclusive]", "cluster.pip=[timm[all]==1.0]"]
    cluster = read_cluster(compose(["cluster=slurm", *overrides, "cluster.image=nvcr.io#a/b:1"]))
    assert cluster.sbatch_args == ("--mem=4G", "--exclusive")
    assert cluster.pip == ("timm[all]==1.0",)
    assert cluster.image == "nvcr.io#a/b:1"


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"partiton": "a"}, r"cluster\.partiton: unknown key\. Did you mean partition\?"),
        ({"time": "4h"}, r"cluster\.time: '4h' is not a time limit"),
        ({"time": 0}, r"cluster\.time: 0 is not a time limit"),
        ({"max_jobs": 0}, r"cluster\.max_jobs: 0 is not a whole number of at least 1"),
        ({"gpus_per_job": True}, r"cluster\.gpus_per_job: True is not"),
        ({"device": "gb20"}, r"cluster\.device: 'gb20' is not known\. Did you mean gb200\?"),
        ({"account": "a\n#SBATCH"}, r"cluster\.account: .* holds a line break"),
        ({"mounts": ["/a:b"]}, r"cluster\.mounts: '/a:b' is not SOURCE"),
        ({"srun_args": ["mpi=none"]}, r"cluster\.srun_args: 'mpi=none' is not a flag"),
        ({"token_file": "t"}, r"cluster\.token_file: set cluster\.index_url"),
    ],
)
def test_a_bad_setting_is_named(section, message):
    with pytest.raises(InputError, match=f"^{message}"):
        parse_cluster(section)


@pytest.mark.parametrize("key", ["index_url", "pip"])
def test_a_password_is_refused_and_not_repeated(key):
    with pytest.raises(InputError, match="token_file") as caught:
        parse_cluster({key: "https://me:s3cret@index.test/simple"})
    assert "s3cret" not in str(caught.value)
