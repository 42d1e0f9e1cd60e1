"""The runs that rows come from: their order in time, and the words that tell them apart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from sweep.core.row import Row
from sweep.results.order import groups, natural
from sweep.results.rows import as_dicts, group_by

DAY, MINUTE, SECOND = "%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"

_NAMING = ("run_id", "experiment", "run_name", "tag", "commit", "reused_from")
# The name of a folder that the user did not name says no more than the run's date.
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\.\d+")


@dataclass(frozen=True)
class Run:
    id: str
    experiment: str | None
    name: str | None
    tag: str | None
    commit: str | None
    date: datetime | None  # of its first measurement. Imported rows have none
    label: str = ""  # unlike that of any run that it was read with

    @property
    def heading(self) -> str:
        """Its label, with its date and commit."""
        day = self.date.strftime(DAY) if self.date else ""
        facts = ("" if day in self.label else day, short_commit(self.commit or ""))
        return f"{self.label} ({', '.join(filter(None, facts))})" if any(facts) else self.label


def runs_of(rows: Sequence[Row]) -> dict[str, Run]:
    """By id, from the earliest to the latest. Those without a date come first."""
    by_run = group_by(rows, lambda row: row["run_id"])
    runs = sorted(
        map(_run, by_run.values()),
        key=lambda run: (
            run.date.timestamp() if run.date else 0,
            all("reused_from" in row for row in by_run[run.id]),
            natural(run.name or ""),
            run.id,
        ),
    )
    labels = _labels(runs)
    return {run.id: replace(run, label=labels[run.id]) for run in runs}


def runs_in(table: pa.Table) -> dict[str, Run]:
    """As `runs_of`, for any number of rows."""
    in_time = table.select([*_NAMING, "started_at"]).sort_by("started_at")
    return runs_of(as_dicts(in_time.take(groups(in_time, _NAMING)[0]), in_time.schema.names))


def short_commit(commit: str) -> str:
    return re.sub(r"^([0-9a-f]{7})[0-9a-f]+", r"\1", commit)


def _run(rows: Sequence[Row]) -> Run:
    dated = sorted((row for row in rows if "started_at" in row), key=lambda row: row["started_at"])
    own = [row for row in dated if "reused_from" not in row]
    # A run that measured nothing is at least as late as what it took over.
    date = own[0]["started_at"] if own else dated[-1]["started_at"] if dated else None

    def latest(name: str) -> str | None:
        return next((row[name] for row in (*reversed(dated), *rows) if row.get(name)), None)

    experiment, name, tag, commit = map(latest, ("experiment", "run_name", "tag", "commit"))
    return Run(rows[0]["run_id"], experiment, name, tag, commit, date)


def _labels(runs: Sequence[Run]) -> dict[str, str]:
    """Runs that share a tag or a name all get the shortest wording that tells them apart."""
    labels: dict[str, str] = {}
    for alike in group_by(runs, lambda run: next(_wordings(run))).values():
        options = zip(*map(_wordings, alike), strict=True)
        best = max(options, key=lambda texts: len(set(texts) - {""}))
        labels |= {run.id: text for run, text in zip(alike, best, strict=True)}
    uses = Counter(labels.values())
    return {
        run_id: text if text and uses[text] == 1 else f"{text} {run_id}".strip()
        for run_id, text in labels.items()
    }


def _wordings(run: Run) -> Iterator[str]:
    name = None if run.date and _TIMESTAMP.fullmatch(run.name or "") else run.name
    head = run.tag or name or (None if run.date else run.experiment)
    day, minute, second = (run.date and run.date.strftime(form) for form in (DAY, MINUTE, SECOND))
    for more in (
        [],
        [name],
        [day],
        [run.experiment, day],
        [minute],
        [second],
        [name, run.experiment, second],
    ):
        yield ", ".join(dict.fromkeys(filter(None, (head, *more))))
