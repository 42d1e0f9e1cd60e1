"""Measures what fp8_conv and nvfp4_conv add to their registered ops.

    python benchmarks/conv_wrapper.py [OVERRIDE ...]

It takes the cases of the experiment world_model_conv, and prints the difference itself, which its
gate thin_wrapper only bounds. It exits 1 if a case adds more than that gate allows.
"""

import argparse
import statistics
import sys

import torch

from sweep.backends.conv import NATIVE, NATIVE_RAW
from sweep.core.point import Point
from sweep.planning.compose import compose
from sweep.planning.experiment import read_experiment
from sweep.worker.measuring.clock import elapsed_ms
from sweep.workloads.conv.bench import NativeBench, RawBench

ROUNDS, CALLS = 31, 100


def measure(point: Point, device: torch.device) -> tuple[float, float]:
    """In µs: the median time of the registered op, and that of what the public one adds."""
    raw, public = RawBench(point, NATIVE_RAW, device), NativeBench(point, NATIVE, device)
    with public.mode():
        times = [
            [1e3 * elapsed_ms(bench.call, CALLS, device) / CALLS for bench in (raw, public)]
            for _ in range(ROUNDS)
        ]
    return statistics.median(a for a, _ in times), statistics.median(b - a for a, b in times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("overrides", nargs="*", help="of the experiment, as for sweep")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU")

    plan = read_experiment(compose(["+experiment=world_model_conv", *options.overrides])).plan
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print("case         channels  residual  raw µs  adds µs")
    [gate] = [gate for gate in plan.gates if gate.name == "thin_wrapper"]
    passed = []
    for point in plan.points:
        if point.requested == NATIVE.name:
            raw, added = measure(point, torch.device("cuda"))
            passed.append(raw + added <= max(gate.max * raw, raw + 1e3 * gate.slack))
            channels, residual = point.params["in_channels"], point.params["residual"]
            print(f"{point.case_name:13}{channels:8}{residual!s:>10}{raw:8.1f}{added:9.2f}")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
