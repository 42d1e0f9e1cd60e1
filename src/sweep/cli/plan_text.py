"""Prints a plan: point by point for `plan`, and in outline before a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sweep.backends import Choice, Rejection
from sweep.backends.shared.choice import split_install
from sweep.cli import text
from sweep.cli.installs import describe_installs, installs
from sweep.core.plan import Plan
from sweep.core.units import format_memory, format_ms, format_size
from sweep.planning.causality import causality_note
from sweep.planning.forecast import Forecast
from sweep.workloads.catalog import weights

MOST_LINES = 500


def describe_plan(plan: Plan, forecasts: Sequence[Forecast]) -> str:
    if len(forecasts) <= MOST_LINES:
        return _framed(plan, forecasts, _each_point(forecasts))
    hint = f"Above {MOST_LINES} points, only --json gives each one's backend and cost."
    return f"{_framed(plan, forecasts, _each_series(forecasts))}\n{hint}"


def outline_plan(plan: Plan, forecasts: Sequence[Forecast]) -> str:
    hint = "For each point's backend and cost, give the same arguments to `sweep plan`."
    return f"{_framed(plan, forecasts, _each_series(forecasts))}\n{hint}"


def planned_installs(forecasts: Sequence[Forecast]) -> dict[str, str]:
    return installs(
        (one.backend, one.reason) for forecast in forecasts for one in forecast.choice.rejected
    )


class _Footnotes:
    """Why backends were passed over: for all choices, or where none runs or a GPU falls back."""

    def __init__(self, *, all_choices: bool) -> None:
        self._all_choices = all_choices
        self._numbers: dict[tuple[Rejection, ...], int] = {}

    def backend(self, choice: Choice) -> str:
        name = f"{choice.backend or choice.status}"
        if choice.rejected and (self._all_choices or choice.status or choice.fallback):
            return f"{name} [{self._numbers.setdefault(choice.rejected, len(self._numbers) + 1)}]"
        return name

    def lines(self) -> Iterator[str]:
        for rejected, number in self._numbers.items():
            by_reason = defaultdict(list)
            for rejection in rejected:
                by_reason[split_install(rejection.reason)[0]].append(rejection.backend)
            mark = f"[{number}] "
            for reason, names in by_reason.items():
                yield text.wrap(f"{', '.join(names)}: {reason}", mark, " " * (len(mark) + 2))
                mark = " " * len(mark)


def _framed(plan: Plan, forecasts: Sequence[Forecast], body: str) -> str:
    title = text.wrap(": ".join(filter(None, [plan.experiment, plan.description])))
    causality = text.sentences(causality_note(forecast.point for forecast in forecasts) or "")
    seconds = sum(forecast.seconds for forecast in forecasts)
    hours = f" ({seconds / 3600:.2g} GPU-hours)" if plan.device.kind == "cuda" else ""
    total = text.sentences(
        f"{text.plural(len(forecasts), 'point')} on {plan.device.name} ({plan.cluster.launcher}), "
        f"with a budget of {plan.measure.budget_s:g} s each. "
        f"Estimated, not measured: {format_ms(1e3 * seconds)} of work{hours}."
    )
    advice = describe_installs(planned_installs(forecasts))
    return "\n\n".join(filter(None, [title, body, *advice, causality, total]))


def _each_point(forecasts: Sequence[Forecast]) -> str:
    footnotes = _Footnotes(all_choices=True)
    labels = text.Labels([forecast.point for forecast in forecasts])
    rows = [("series", "case", "tokens", "weights", "backend", "est. time", "est. mem")]
    for forecast in forecasts:
        point, estimate = forecast.point, forecast.estimate
        count = weights(point)
        rows.append(
            (
                point.series,
                labels.of_point(point),
                text.shape(point.params),
                "" if count is None else f"{count:,}",
                footnotes.backend(forecast.choice) + ("" if forecast.fits else "*"),
                format_ms(estimate.ms) if estimate else "",
                format_memory(estimate.mem_gb) if estimate else "",
            )
        )
    all_fit = all(forecast.fits for forecast in forecasts)
    star = [] if all_fit else ["* may not fit the budget or the memory"]
    return "\n".join([text.table(text.without_empty_columns(rows)), *star, *footnotes.lines()])


def _each_series(forecasts: Sequence[Forecast]) -> str:
    footnotes = _Footnotes(all_choices=False)
    groups: dict[str, dict[str, list[Forecast]]] = defaultdict(lambda: defaultdict(list))
    for forecast in forecasts:
        groups[forecast.point.series][footnotes.backend(forecast.choice)].append(forecast)
    rows = [("series", "points", "tokens", "backend", "may not fit")]
    for series, by_backend in groups.items():
        for backend, some in by_backend.items():
            too_large = sum(not forecast.fits for forecast in some)
            too_many = f"{too_large:,}" if too_large else ""
            rows.append((series, f"{len(some):,}", _lengths(some), backend, too_many))
    return "\n".join([text.table(text.without_empty_columns(rows)), *footnotes.lines()])


def _lengths(forecasts: Sequence[Forecast]) -> str:
    lengths = [forecast.point.seq_len for forecast in forecasts]
    return " to ".join(format_size(end) for end in sorted({min(lengths), max(lengths)}) if end)
