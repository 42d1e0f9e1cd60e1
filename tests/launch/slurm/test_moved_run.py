from support.command import wait_until


def test_a_moved_run_keeps_its_jobs_and_nothing_is_written_where_it_was(login):
    login(*login.probe("first", "wait1", "last", hasty=True))
    measuring = login.await_waiting()
    (job,) = login.slurm.jobs("measure")
    login.slurm("scontrol", "hold", *login.slurm.jobs("collate"))
    login.run.rename(login.cwd / "new")

    status = login.json("status", "new")
    assert [one["role"] for one in status["jobs"]] == ["measure", "collate"]
    assert f"was moved from {login.run}" in status["faults"][0]

    measuring.kill()  # The worker goes on to note its next try.
    wait_until(lambda: login.slurm.field(job, "JobState") == "FAILED")
    assert "Ended 1 job" in login("cancel", "new").stdout
    assert not login.run.exists() and not login.slurm.jobs("collate")
    assert login.outcomes("new") == [("first", "ok")]
