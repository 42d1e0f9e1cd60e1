"""Rows and run folders like those that workers leave, without measuring anything."""

import json
from pathlib import Path

from sweep.core.device import CARDS
from sweep.core.plan import Measure, Plan
from sweep.core.point import Point, point_id
from sweep.core.run_folder import RunFolder
from sweep.results.reading.conversion import to_table, typed_row
from sweep.results.schema import combine
from sweep.workloads.catalog import SPECS
from sweep.workloads.identity import identity

PUBLISHED = Path(__file__).parents[1] / "results/published/forward_time_flash_3d.jsonl"


def point(series="hyena/auto", resolution=16, *, workload=None, case=None, **chosen):
    name, _, requested = series.partition("/")
    spec = SPECS[workload or name]
    params = {"resolution": resolution, **chosen}
    for parameter in spec.parameters:
        params.setdefault(parameter.name, parameter.default_for(params))
    params |= {name: derive(params) for name, derive in spec.derived.items()}
    id_ = point_id(spec.name, series, None, params)
    return Point(id_, series, case, spec.name, requested or "auto", params)


def plan(points=(), run_id="run", **settings):
    settings.setdefault("definitions", {one.series: {} for one in points})
    return Plan(run_id, "demo", points, CARDS["h100"].device, Measure(10), **settings)


def row(point, ms=1.0, *, spread=0.01, run_id="run", **columns):
    """An ok row, or one without a time if `ms` is None."""
    measured = ms and {
        "ms": ms,
        "ms_low": ms * (1 - spread) if spread is not None else None,
        "ms_high": ms * (1 + spread) if spread is not None else None,
        "iters": 20,
        "cache_mode": "warm",
        "mem_gb": point.seq_len / 2**20,
        "rel_err": 0.004,
        "checked": "full",
    }
    return {
        **identity(plan(run_id=run_id), point),
        "attempt": 1,
        "backend": "torch_fft",
        "rejected": [],
        "status": "ok",
        "warnings": [],
        "device": "NVIDIA H100",
        "host": "node1",
        "code_hash": "c0de",
        "versions": {"torch": "2.13.0", "cuda": "13.0"},
        "started_at": "2026-01-02T03:04:05.678+00:00",
        **(measured or {}),
        **columns,
    }


def table(rows):
    return combine([to_table([typed_row(row) for row in rows])])


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_run(folder, points, rows, **settings):
    run = RunFolder(folder)
    run.write_plan(plan(points, **settings))
    write_jsonl(run.rows / "worker.jsonl", rows)
    return run


def night(day, ms=1.0, of=None, **columns):
    """A row of the run of that day in March."""
    run = {
        "run_id": f"id{day:02}",
        "run_name": f"night{day}",
        "commit": f"{day:02}abcde" + "f" * 33,
    }
    started = {"started_at": f"2026-03-{day:02}T02:00:00+00:00"}
    return row(of or point(), ms, **run | started | columns)


def nights(*times, of=None):
    """From the first of March. Each is a time, a failure's status, or a time and other columns."""
    rows = []
    for day, given in enumerate(times, 1):
        ms, columns = given if isinstance(given, tuple) else (given, {})
        if isinstance(ms, str):
            ms, columns = None, {"status": ms}
        rows.append(night(day, ms, of, **columns))
    return rows


def reused_from(day):
    return {"reused_from": f"id{day:02}", "started_at": night(day)["started_at"]}
