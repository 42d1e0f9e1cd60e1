from support.rows import point, row, write_run
from sweep.cli.summary import summarise
from sweep.control.finish import Finished
from sweep.results.collate import collate


def test_the_summary_counts_the_points_that_have_a_warning(workdir):
    planned = [point("hyena/auto", length) for length in (32, 64)]
    twice = [{"kind": "wide_interval", "message": column} for column in ("ms", "device_ms")]
    run = write_run(workdir, planned, [row(one, warnings=twice) for one in planned])
    summary = summarise(run.read_plan(), Finished(collate([workdir]), [], run.report))
    assert "report: 2 wide_interval\n" in summary + "\n"
