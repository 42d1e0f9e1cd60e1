"""Measures whether `sweep compare` tells a slower layer from a slower host, on the device at hand.

    python benchmarks/repeatability.py [--cpu] [--batches N] [--against SRC] [OVERRIDE ...]

It runs one small layer twice, the second time with other cores busy, and then with 20% more work
and with 3 times the work. It exits 1 if a target is missed. `--batches 1` is the shortest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sweep.core.resources import PACKAGE
from sweep.core.row import Row
from sweep.launch.gpus import visible_gpus
from sweep.results.collate import collate
from sweep.results.compare import Comparison, compare
from sweep.results.ratio import LEAST_DIFFERENCE
from sweep.results.rows import is_launch_bound, module_axes, to_rows

LAYER = """
import torch


class Mixer(torch.nn.Module):
    def __init__(self, width, passes):
        super().__init__()
        self.linear, self.passes = torch.nn.Linear(width, width), passes

    def forward(self, x):
        for _ in range(self.passes):
            y = torch.tanh(self.linear(x))
            y = y + y.roll(1, 1)
        return y
"""
PASSES = 5
ON_CPU = {"hidden_dim": 8, "resolution": "16..8K", "dtype": "fp32"}
ON_GPU = {"hidden_dim": 512, "resolution": [16, 256, 1024, 4096, "32K", "48K", "64K"]}
GPU_BUDGET_S = 4


def experiment(options: argparse.Namespace, passes: Sequence[int]) -> dict[str, Any]:
    on_gpu = not options.cpu and bool(visible_gpus())
    module = {
        "_target_": "mixer.Mixer",
        "width": "${point:hidden_dim}",
        "passes": "${point:passes}",
    }
    axes = {"passes": passes, "batch_size": list(range(1, options.batches + 1))}
    return {
        "workloads": {"mixer": {"module": module}},
        "params": (ON_GPU if on_gpu else ON_CPU) | axes,
        "measure": {"budget_s": GPU_BUDGET_S if on_gpu else None},
    }


def run(
    name: str, passes: Sequence[int], options: argparse.Namespace, source: Path = PACKAGE.parent
) -> list[Row]:
    Path("mixer.py").write_text(LAYER)
    Path("mixer.yaml").write_text(json.dumps(experiment(options, passes)))
    command = ["+experiment=mixer.yaml", "cluster=local", f"output={name}"]
    command += ["cluster.device=cpu"] * options.cpu + options.overrides
    paths = filter(None, [str(source), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [sys.executable, "-m", "sweep", *command],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"sweep {' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    rows = to_rows(collate([name]))
    load = os.getloadavg()[0]
    print(f"{name:8}{len(rows):4} points, {seconds_each(rows):.2f} s each; load {load:.1f}")
    return rows


def seconds_each(rows: Sequence[Row]) -> float:
    starts = [row["started_at"] for row in rows]
    return (max(starts) - min(starts)).total_seconds() / (len(rows) - 1)


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        yield


def compared(a: Sequence[Row], b: Sequence[Row], passes: int) -> list[Comparison]:
    before = {(row["seq_len"], row["batch_size"]): row for row in a}
    later = [row for row in b if module_axes(row)["passes"] == passes]
    pairs = [(before[row["seq_len"], row["batch_size"]], row) for row in later]
    return compare(pairs, "ms", LEAST_DIFFERENCE)


def judge(what: str, found: Sequence[Comparison], wanted: Sequence[str], share: float) -> bool:
    others = [one for one in found if one.verdict not in wanted]
    is_met = bool(found) and len(found) - len(others) >= share * len(found)
    verdicts = ", ".join(f"{n} {v}" for v, n in Counter(one.verdict for one in found).items())
    target = f"{share:.0%} {' or '.join(wanted)}"
    print(f"{what}: {verdicts}. Target: {target}. {'Met' if is_met else 'MISSED'}")
    for one in others:
        place = f"{one.row['batch_size']} x {one.row['seq_len']}"
        ratios = f"B/A {one.ratio.value:.2f}, host {one.host_ratio:.2f}" if one.ratio else ""
        print(f"    {place}: {one.verdict}, {ratios}; {one.note or ''}")
    return is_met


def measure(options: argparse.Namespace) -> bool:
    first = run("first", [PASSES], options)
    with busy_cores(options.busy):
        second = run("busy", [PASSES], options)
    fifth_more, thrice = PASSES * 6 // 5, PASSES * 3
    slower = run("slower", [fifth_more, thrice], options)
    twice = compared(first, second, PASSES)
    fifth = [one for one in compared(first, slower, fifth_more) if not is_launch_bound(one.a)]
    met = [
        judge(f"The same code, {options.busy} cores busy", twice, ["same", "inconclusive"], 0.95),
        judge("20% more work, not launch-bound", fifth, ["slower"], 0.9),
        judge("3 times the work", compared(first, slower, thrice), ["slower"], 1),
    ]
    if options.against is not None:
        earlier = run("earlier", [PASSES], options, options.against)
        longer = seconds_each(first) / seconds_each(earlier)
        met.append(longer <= 1.5)
        print(f"A point takes {longer:.2f} times as long. Target: at most 1.5.")
    return all(met)


def main() -> int:
    half = max(len(os.sched_getaffinity(0)) // 2, 1)
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cpu", action="store_true", help="measure the CPU, even beside a GPU")
    parser.add_argument("--batches", type=int, default=2, help="batch sizes to sweep (default: 2)")
    parser.add_argument("--busy", type=int, default=half, help="cores to keep busy (default: half)")
    parser.add_argument("--against", type=Path, help="another version's src/, to time beside this")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the runs in")
    parser.add_argument("overrides", nargs="*", help="of the experiment, as for sweep")
    options = parser.parse_args()
    if options.against:
        options.against = options.against.resolve()
        if not (options.against / "sweep").is_dir():
            parser.error(f"--against: {options.against} has no package sweep")
    if options.keep and options.keep.exists():
        parser.error(f"--keep: {options.keep} exists. Name a new folder")
    with tempfile.TemporaryDirectory() as folder:
        if options.keep:
            options.keep.mkdir(parents=True)
        os.chdir(options.keep or folder)
        return 0 if measure(options) else 1


if __name__ == "__main__":
    sys.exit(main())
