"""Times sweep's own commands at scale, beside their targets. Needs no GPU, and about 3 GB of disk.

python benchmarks/scale.py [NAME ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROWS = 1_000_000
ROW_FILES = 16
TINY_POINTS = 1000
ENVIRONMENT = os.environ | {"SWEEP_CLUSTER": "local", "CUDA_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    target: float  # the most that it should be
    unit: str = "s"


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gib: float


def sweep(*arguments: str, prints: str = "", status: int = 0) -> Cost:
    """Runs the command once. It must end with `status`, and print `prints`."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        command = [sys.executable, "-m", "sweep", *arguments]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=ENVIRONMENT)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(ending)
        output.seek(0)
        printed = output.read()
    if process.returncode != status or prints not in printed:
        sys.exit(f"sweep {' '.join(arguments)} exited with {process.returncode}:\n{printed}")
    return Cost(seconds, usage.ru_maxrss / 2**20)


def median(*arguments: str, prints: str = "", status: int = 0) -> Cost:
    costs = [sweep(*arguments, prints=prints, status=status) for _ in range(3)]
    return sorted(costs, key=lambda cost: cost.seconds)[1]


def hyena_grid(**counts: int) -> str:
    """Writes an experiment in which each parameter takes the values from 1 to its count."""
    params = {name: list(range(1, count + 1)) for name, count in counts.items()}
    experiment = {"workloads": {"hyena": "auto"}, "params": {"dtype": "fp32", **params}}
    Path("grid.yaml").write_text(json.dumps(experiment))
    return "+experiment=grid.yaml"


def planning() -> Iterator[Figure]:
    yield Figure("--help", median("--help").seconds, 0.3)
    yield Figure("plan of reach_hidden8", median("plan", "+experiment=reach_hidden8").seconds, 1)
    large = hyena_grid(resolution=100, hidden_dim=100, batch_size=10)
    yield Figure("plan of 100,000 points", median("plan", large, prints="100,000").seconds, 10)


def refusal() -> Iterator[Figure]:
    huge = hyena_grid(resolution=200, hidden_dim=200, batch_size=200)
    cost = median("plan", huge, prints="limit of", status=2)
    yield Figure("refusing 8,000,000 points", cost.seconds, 2)
    doubling = (f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
    Path("endless.yaml").write_text("a0: &a0 [x]\n" + "".join(doubling))
    cost = median("plan", "+experiment=endless.yaml", prints="limit of", status=2)
    yield Figure("refusing anchors that double 29 times", cost.seconds, 2)


def overhead() -> Iterator[Figure]:
    tiny = hyena_grid(resolution=TINY_POINTS // 10, batch_size=10)
    cost = sweep(tiny, "params.hidden_dim=8", "output=tiny", prints=f"{TINY_POINTS:,} ok")
    yield Figure(f"each of {TINY_POINTS:,} tiny points, all told", cost.seconds / TINY_POINTS, 0.3)
    yield Figure("workers that they took", len(list(Path("tiny/rows").iterdir())), 2, "")


def write_large_run() -> None:
    """Repeats the one point of a real run, with other ids and sizes."""
    sweep(hyena_grid(resolution=1), "output=run")
    [only] = Path("run/rows").iterdir()
    row = json.loads(only.read_text())
    only.unlink()
    Path("run/results.parquet").unlink()  # Its row would still count.
    plan = json.loads(Path("run/plan.json").read_text())
    plan["points"] = [plan["points"][0] | {"id": f"{number:016x}"} for number in range(ROWS)]
    Path("run/plan.json").write_text(json.dumps(plan))
    for first in range(ROW_FILES):
        with Path(f"run/rows/{first}.jsonl").open("w") as file:
            for number in range(first, ROWS, ROW_FILES):
                length, hidden = divmod(number, 1000)
                row |= {"point_id": f"{number:016x}", "hidden_dim": hidden + 1, "ms": number / 7}
                row |= {"resolution": length + 1, "seq_len": length + 1}
                # A CPU's row names dozens of operators; a GPU's, a few kernels with long names.
                file.write(json.dumps(row | {"kernels": row["kernels"][:8]}) + "\n")


def write_peer_rows() -> None:
    row = {"mixer": "hyena", "data_dim": 1, "backend": "torch_fft", "batch_size": 1}
    row |= {"dtype": "bf16", "device": "NVIDIA GB200", "status": "ok", "mem_gb": 0.2, "iters": 17}
    with Path("peer.jsonl").open("w") as file:
        for number in range(ROWS):
            length, hidden = divmod(number, 1000)
            sizes = {"resolution": length + 1, "seq_len": length + 1, "hidden_dim": hidden + 1}
            file.write(json.dumps(row | sizes | {"ms": number / 7}) + "\n")


def collation() -> Iterator[Figure]:
    # In a process of their own: a child's peak memory counts from its parent's.
    with ProcessPoolExecutor(2) as pool:
        for written in [pool.submit(write) for write in (write_large_run, write_peer_rows)]:
            written.result()
    sources = {"run/rows": "of ours", "peer.jsonl": "of the peer's", "run": "with their plan"}
    for source, kind in sources.items():
        cost = median("collate", source, "-o", "all.parquet", prints=f"({ROWS:,} ok)")
        yield Figure(f"collate of {ROWS:,} rows {kind}", cost.seconds, 40)
        yield Figure("its peak memory", cost.peak_gib, 2, "GiB")


BENCHMARKS: dict[str, Callable[[], Iterator[Figure]]] = {
    one.__name__: one for one in (planning, refusal, overhead, collation)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"no benchmark {unknown.pop()!r}. Choose from: {', '.join(BENCHMARKS)}")
    print(f"On {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for figure in (figure for name in names for figure in BENCHMARKS[name]()):
            verdict = "within" if figure.value <= figure.target else "PAST"
            value, target = (f"{n:.3g} {figure.unit}" for n in (figure.value, figure.target))
            print(f"{figure.work:<44}{value:>10}  {verdict} {target}", flush=True)


if __name__ == "__main__":
    main()
