"""A run on another card than `cluster.device` states."""

from types import SimpleNamespace

from support.launches import started
from sweep.cli.summary import summarise
from sweep.control.finish import finish
from sweep.control.status import run_status
from sweep.core.device import CARDS
from sweep.launch.gpus import Gpu
from sweep.worker.supervisor import supervise


def test_the_rows_the_status_and_the_summary_name_the_real_card(no_workers, monkeypatch):
    h100 = CARDS["h100"].device
    monkeypatch.setattr("sweep.launch.local.visible_gpus", lambda: [Gpu("GPU-aa", h100)])
    yaml = "{workloads: {hyena: auto}, params: {resolution: 16, hidden_dim: 8}}"
    launched = started("cluster.device=gb200", yaml=yaml)
    answer = {"backend": None, "status": "unavailable", "warnings": []}
    child = SimpleNamespace(open=lambda: h100, ask=lambda *_: answer)

    supervise(launched.run, launched.plan, launched.launch, 0, child)

    finished = finish(launched.run)
    [[warning]] = finished.table["warnings"].to_pylist()
    assert warning["kind"] == "other_card"
    assert "is gb200, but the card that was measured is the NVIDIA H100" in warning["message"]
    assert run_status(launched.run).faults == [warning["message"]]
    assert warning["message"] in summarise(launched.plan, finished)
