import re

import pytest

from support.planning import experiment
from sweep.core.errors import InputError
from sweep.core.plan import Report
from sweep.core.run_folder import RunFolder

YAML = """
workloads:
  hyena: auto
  ours: {module: {_target_: torch.nn.Dropout, p: "${point:rate}"}, params: {rate: [0.1, 0.5]}}
params: {resolution: 16}
"""


def test_every_key_is_read_and_kept_with_the_run(workdir):
    section = """report:
      title: 1.10
      x: rate
      metric: Tokens_per_s
      size: [5.5, 2]
      colors: {ours: "#D62728", hyena: Black}
    """
    plan = experiment(yaml=YAML + section).plan
    colors = {"ours": "#d62728", "hyena/auto": "#000000"}
    assert plan.report == Report("1.10", "rate", "tokens_per_s", (5.5, 2), colors)
    RunFolder(workdir).write_plan(plan)
    assert RunFolder(workdir).read_plan().report == plan.report


def test_the_metric_may_be_an_axis_of_a_module(workdir):
    assert experiment("report.metric=rate", yaml=YAML).plan.report.metric == "rate"


@pytest.mark.parametrize("size", ["5.5,2.2", "[5.5,2.2]", "5.5x2.2"])
def test_a_size_on_the_command_line(workdir, size):
    assert experiment(f"report.size={size}", yaml=YAML).plan.report.size == (5.5, 2.2)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("colours: {}", "report.colours: unknown key. Did you mean colors?"),
        ("x: dtype", "report.x: no point has a numeric parameter 'dtype'"),
        ("x: num_heads", "report.x: no point has a numeric parameter 'num_heads'"),
        ("metric: tokens_per_sec", "Did you mean tokens_per_s?"),
        ("size: [5,5, 2,2]", "is not a width and a height in inches"),
        ("size: [140, 56]", "140 by 56 is not between 2 by 1 and 40 by 40 inches"),
        ("colors:\n    ours: #d62728", "Without the quotes, a # starts a comment"),
        ("colors: {ours: 'red; top: 0'}", "report.colors.ours: expected a colour"),
        ("colors: {ours: none}", "report.colors.ours: expected a colour"),
    ],
)
def test_a_fault_is_named_before_anything_is_measured(workdir, section, message):
    with pytest.raises(InputError, match=f"mine.yaml: .*{re.escape(message)}"):
        experiment(yaml=f"{YAML}report:\n  {section}")


def test_a_colour_for_a_series_that_is_gone_is_only_noted(workdir, caplog):
    plan = experiment("~workloads.ours", yaml=YAML + "report: {colors: {ours: red}}").plan
    assert not plan.report.colors and "report.colors.ours: no such series" in caplog.text
