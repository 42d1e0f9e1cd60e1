import pytest

from sweep.worker import host_memory


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(host_memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(host_memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(host_memory, "VMSTAT", tmp_path / "vmstat")

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return lay_out


V2 = {
    "membership": "0::/job/step\n",
    "job/step/memory.max": "max\n",
    "job/step/memory.events": "oom 3\noom_kill 2\n",
    "job/memory.max": "5000\n",
    "job/memory.stat": "anon 1000\nfile 3000\n",
}
V1 = {
    "membership": "4:cpu,cpuacct:/other\n3:memory:/job\n",
    "memory/job/memory.limit_in_bytes": "5000\n",
    "memory/job/memory.stat": "total_cache 3000\ntotal_rss 1000\n",
    "memory/job/memory.oom_control": "under_oom 0\noom_kill 2\n",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_the_jobs_cgroup_sets_the_room_and_counts_the_kills(cgroups, files):
    cgroups(files | {"vmstat": "oom_kill 40\n"})
    assert (host_memory.available_bytes(), host_memory.oom_kills()) == (4000, 2)


def test_without_cgroups_the_host_does(cgroups):
    cgroups({"vmstat": "pgfault 7\noom_kill 40\n"})
    assert host_memory.oom_kills() == 40
    assert host_memory.available_bytes() > 2**20
