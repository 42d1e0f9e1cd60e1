"""Drives `python -m sweep` as a user does."""

import json
import signal
import subprocess
import sys
import textwrap
import time

import pyarrow.parquet as pq


class Sweep:
    def __init__(self, cwd, env):
        self.cwd = cwd
        self.env = {k: v for k, v in env.items() if not k.startswith("SBATCH_")}
        self._started = []

    def write(self, name, text):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def start(self, *args):
        process = subprocess.Popen(
            [sys.executable, "-m", "sweep", *map(str, args)],
            cwd=self.cwd,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background job ignores SIGINT, and hands that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._started.append(process)
        return process

    def __call__(self, *args, status=0, timeout=300):
        """Runs to the end, and asserts the exit status."""
        process = self.start(*args)
        out, err = process.communicate(timeout=timeout)
        assert process.returncode == status, f"exit {process.returncode}\n{out}\n{err}"
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(args, status, out, err)

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)

    def results(self, run):
        return pq.read_table(self.cwd / run / "results.parquet").to_pylist()

    def lines(self, run):
        """Every whole row that workers wrote, old attempts included."""
        files = sorted((self.cwd / run / "rows").glob("*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value
