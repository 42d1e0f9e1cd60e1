"""`sweep +experiment=NAME`"""

import argparse

from sweep.cli.overrides import add_overrides
from sweep.cli.plan_text import outline_plan, planned_installs
from sweep.cli.waiting import wait_and_summarise
from sweep.control.start import start
from sweep.planning.compose import compose
from sweep.planning.experiment import read_experiment
from sweep.planning.forecast import forecast


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser)


def run(args: argparse.Namespace) -> int:
    config = compose(args.overrides)
    if args.cfg:
        print(config.to_yaml(), end="")
        return 0
    experiment = read_experiment(config)
    plan = experiment.plan
    forecasts = forecast(plan, plan.points, look_for_packages=experiment.launcher.shares_python)
    print(outline_plan(plan, forecasts), end="\n\n", flush=True)
    advised = planned_installs(forecasts)
    return wait_and_summarise(start(experiment), wait=experiment.wait, advised=advised)
