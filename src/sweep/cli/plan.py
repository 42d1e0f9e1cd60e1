"""`sweep plan`"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict

from sweep.cli import text
from sweep.cli.overrides import add_overrides
from sweep.cli.plan_text import describe_plan
from sweep.cli.waiting import describe_reuse
from sweep.control.site_notes import site_notes
from sweep.control.start import preview
from sweep.core.plan import Plan
from sweep.core.row import BACKEND, IDENTITY, Row
from sweep.planning.compose import compose
from sweep.planning.experiment import Experiment, read_experiment
from sweep.planning.forecast import Forecast, forecast
from sweep.workloads.identity import identity, with_module_axes
from sweep.workloads.module.user_code import user_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the plan as JSON")
    form.add_argument("--script", action="store_true", help="print the sbatch scripts")


def run(args: argparse.Namespace) -> int:
    config = compose(args.overrides)
    if args.cfg:
        print(config.to_yaml(), end="")
        return 0
    experiment = read_experiment(config)
    plan, shares_python = experiment.plan, experiment.launcher.shares_python
    with config.naming_origins():
        user_files(plan.points, must_exist=shares_python)
    if args.script:
        print(_script(experiment))
        return 0
    reuse = describe_reuse(preview(experiment)) if plan.reuse else []
    forecasts = forecast(plan, plan.points, look_for_packages=shares_python)
    if args.json:
        print(_as_json(plan, forecasts))
        return 0
    print("\n".join([describe_plan(plan, forecasts), *reuse]), flush=True)
    for note in site_notes(plan.cluster):  # last, since Slurm may be slow to answer
        print(f"\n{text.wrap(note)}")
    return 0


def _script(experiment: Experiment) -> str:
    started = preview(experiment)
    if started.launch is None:
        return "# Nothing would be submitted: each point has a row or a job."
    return experiment.launcher.script(started.run, started.plan, started.launch)


def _as_json(plan: Plan, forecasts: Sequence[Forecast]) -> str:
    seconds = sum(forecast.seconds for forecast in forecasts)
    return json.dumps(
        {
            "experiment": plan.experiment,
            "launcher": plan.cluster.launcher,
            "device": plan.device.name,
            "image": plan.image,
            "measure": asdict(plan.measure),
            "estimated_s": seconds,
            "estimated_gpu_hours": seconds / 3600 if plan.device.kind == "cuda" else 0.0,
            "points": [_columns(plan, forecast) for forecast in forecasts],
        }
    )


def _columns(plan: Plan, forecast: Forecast) -> Row:
    estimate = forecast.estimate
    row = {
        **dict.fromkeys(IDENTITY | BACKEND),
        **identity(plan, forecast.point, forecast.choice.backend),
        "run_id": None,
        "run_name": None,
        **forecast.choice.columns(),
        "status": forecast.choice.status or "pending",
        "predicted_ms": estimate.ms if estimate else None,
        "predicted_mem_gb": estimate.mem_gb if estimate else None,
    }
    return with_module_axes(forecast.point, row)
