"""Reading what a site's commands print."""

import pytest

from sweep.core.errors import SweepError
from sweep.launch.slurm.commands import variables_to_drop
from sweep.launch.slurm.partition import Partition, parse_partitions
from sweep.launch.slurm.policy import Qos, combine
from sweep.launch.slurm.queue import parse_queue, refuse_unstartable


def test_a_partition_of_mixed_nodes_is_as_large_as_its_smallest():
    text = (
        "Maintenance on Friday\n"
        "partition|4:00:00|144|940000|gpu:gb200:4(S:0-1)|EXCLUSIVE\n"
        "partition|1-00:00:00|72+|480000+|gpu:2,shard:16|NO\n"
    )
    assert parse_partitions(text, "a,b") == Partition("a,b", 1440, 72, 480000, 4)


def test_a_partition_may_have_no_limit_and_no_gpus():
    found = parse_partitions("partition|infinite|8|1|(null)|EXCLUSIVE", "a")
    assert found == Partition("a", None, 8, 1, 0, whole_nodes=True)


def test_the_first_to_set_a_time_limit_decides_it():
    def limit(of_partition, of_job, flags=""):
        qos = Qos("partition", of_partition, "", ""), Qos("job", of_job, "", flags)
        found = combine(*qos, "mine", "00:05:00").time_limit
        return found.minutes, found.holder

    assert limit("02:00:00", "01:00:00") == (120, "the QOS partition")
    assert limit("02:00:00", "01:00:00", "NoDecay,OverPartQOS") == (60, "the QOS job")
    assert limit("", "1-00:00:00") == (1440, "the QOS job")
    assert limit("", "") == (5, "the account mine")


def test_a_notice_is_not_a_job_and_only_a_waiting_job_has_a_reason():
    text = (
        "squeue: warning: x\njob|7_2|PENDING|Resources|(null)|a|b\njob|8|RUNNING|Prolog|(null)|c\n"
    )
    waiting, running = parse_queue(text)
    assert (waiting.task, waiting.name, waiting.reason) == (2, "a|b", "Resources")
    assert running.reason is None


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ("QOSMaxMemoryPerJob", "--mem="),
        ("QOSMaxCpuPerJobLimit", "--cpus-per-task="),
        ("QOSMinGRES", "cluster.gpus_per_job"),
        ("AssocMaxWallDurationPerJobLimit", "cluster.time"),
    ],
)
def test_a_limit_that_shows_only_in_the_queue_comes_with_its_setting(reason, remedy):
    with pytest.raises(SweepError, match=f"{reason}. .*{remedy}"):
        refuse_unstartable([None, "Resources", reason])


def test_an_allocations_variables_and_tmpdir_go_but_the_way_to_the_cluster_stays():
    kept = ["SLURM_CONF", "SBATCH_RESERVATION", "PATH"]
    dropped = ["SBATCH_QOS", "SLURM_ARRAY_TASK_ID", "SLURM_MEM_PER_CPU", "SQUEUE_STATES"]
    dropped.append("TMPDIR")
    assert variables_to_drop(dict.fromkeys(kept + dropped, ""), flags=["--qos"]) == dropped
