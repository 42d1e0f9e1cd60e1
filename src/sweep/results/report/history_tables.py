"""A history in words and tables: what changed at which run, and the runs themselves."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sweep.core.row import Row
from sweep.results.compare import in_words
from sweep.results.history import Change
from sweep.results.ratio import LEAST_DIFFERENCE, format_ratio
from sweep.results.report.answer import Answer
from sweep.results.report.labels import NONE
from sweep.results.report.run_tables import some_of
from sweep.results.report.table import Cell, Section, Table, cells
from sweep.results.report.timeline import Timeline
from sweep.results.rows import group_by
from sweep.results.runs import MINUTE, short_commit

MOST_SERIES = MOST_CAUSES = 6
_TONES = {"slower": "failed", "faster": "passed"}


def answers(timeline: Timeline) -> list[Answer]:
    """One for each run at which something changed, the latest first."""
    changes = (change for group in timeline.groups for change in group.changes)
    by_run = group_by(changes, lambda change: change.row["run_id"])
    found = [
        Answer(run.heading, _sentences(timeline, some), _circumstances(timeline, some))
        for run in reversed(list(timeline.runs.values()))
        if (some := by_run.get(run.id))
    ]
    tracks = (track for group in timeline.groups for _, track in group.points)
    if found or not (repeated := sum(len(track.rows) > 1 for track in tracks)):
        return found
    sentence = f"No point has clearly changed, of {repeated:,} that two or more runs tried."
    return [Answer(f"{len(timeline.runs):,} runs", [sentence], "")]


def rule(timeline: Timeline) -> str:
    return (
        f"A change is what sweep compare finds in {timeline.judged}, against the runs since the "
        f"last change: more than {LEAST_DIFFERENCE:.0%}, outside their spread, and more than "
        "the host's measured slowness explains."
    )


def _sentences(timeline: Timeline, changes: Sequence[Change]) -> list[str]:
    sentences = []
    for series, own in group_by(changes, lambda change: change.row["series"]).items():
        kinds = group_by(own, lambda change: (timeline.word(change), change.lasted))
        phrases = [_phrase(word, lasted, some) for (word, lasted), some in kinds.items()]
        sentences.append(f"{series} is {'; '.join(phrases)}.")
    if len(sentences) > MOST_SERIES:
        sentences[MOST_SERIES - 1 :] = [f"{len(sentences) - MOST_SERIES + 1} more series changed."]
    return sentences


def _phrase(word: str, lasted: bool, changes: Sequence[Change]) -> str:
    factors = sorted(one.factor for one in changes if one.factor)
    span = " to ".join(dict.fromkeys(map(format_ratio, factors[:1] + factors[-1:])))
    points = f"at {len(changes):,} point{'s' * (len(changes) > 1)}"
    return " ".join(filter(None, (span, word, points))) + ("" if lasted else ", in this run only")


def _circumstances(timeline: Timeline, changes: Sequence[Change]) -> str:
    """Where to look for the cause: what differs from the run that most points were last seen in."""
    by_run = group_by(changes, lambda change: change.before["run_id"])
    run_id, some = max(by_run.items(), key=lambda item: len(item[1]))
    found = Counter(item for change in some for item in change.comparison.changed.items())
    texts = [in_words(name, *sides) for (name, sides), _ in found.most_common(MOST_CAUSES)]
    earlier = timeline.runs[run_id].label
    if texts:
        return f"Also changed since {earlier}: {'; '.join(texts)}."
    is_known = all("code_hash" in row for one in some for row in (one.before, one.row))
    return f"The code and the versions are those of {earlier}." if is_known else ""


def changes_table(timeline: Timeline, colours: Mapping[str, str]) -> Section:
    found = [
        (group, label, change)
        for group in timeline.groups
        for label, track in group.points
        for change in track.changes
    ]
    found.sort(key=lambda item: -timeline.numbers[item[2].row["run_id"]])
    lines = [
        [
            Cell(timeline.runs[change.row["run_id"]].label),
            Cell(" to ".join(_commits(change))),
            Cell(group.series, group.qualifier, colours[group.series]),
            Cell(label),
            _value(timeline, change.before),
            _value(timeline, change.row),
            Cell(format_ratio(change.factor)) if change.factor else NONE,
            _verdict(timeline, change),
        ]
        for group, label, change in found
    ]
    header = cells("Run", "Commits", "Series", "Point", "Before", "After", "By", "Change")
    note = "Before (A) is the median of the runs since the point's last change, and After is B."
    return Section("Changes", note, [Table(header, "llllrrrl", lines).without_empty(1)])


def _commits(change: Change) -> list[str]:
    commits = (
        short_commit(row["commit"]) for row in (change.before, change.row) if "commit" in row
    )
    return list(dict.fromkeys(commits))


def _value(timeline: Timeline, row: Row) -> Cell:
    value = timeline.value(row)
    return Cell(timeline.quantity.format(value)) if value else NONE


def _verdict(timeline: Timeline, change: Change) -> Cell:
    word = timeline.word(change)
    tone = _TONES.get(word, "warning") if change.ratio else change.kind
    note = change.comparison.note if change.ratio else None
    asides = filter(None, (None if change.lasted else "this run only", note))
    return Cell(word, ", ".join(asides), tone=tone)


def runs_table(timeline: Timeline, rows: Sequence[Row]) -> Section:
    by_run = group_by(rows, lambda row: row["run_id"])
    lines = [
        cells(
            str(timeline.numbers[run.id]),
            f"{timeline.dates[run.id]:{MINUTE}}",
            run.tag or "",
            run.name or "",
            short_commit(run.commit or ""),
            some_of(sorted({row["device"] for row in by_run[run.id] if "device" in row})),
            _counts(by_run[run.id]),
        )
        for run in reversed(list(timeline.runs.values()))
    ]
    header = cells("No.", "Started (UTC)", "Tag", "Name", "Commit", "Device", "Points")
    table = Table(header, "rllllll", lines).without_empty(4).without_empty(3).without_empty(2)
    return Section("Runs", "", [table])


def _counts(rows: Sequence[Row]) -> str:
    counts = Counter("reused" if "reused_from" in row else row["status"] for row in rows)
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
