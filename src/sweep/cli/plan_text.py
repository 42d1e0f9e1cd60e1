"""Prints a plan."""

from collections import Counter
from collections.abc import Sequence

from sweep.cli import text
from sweep.core.plan import Plan
from sweep.core.units import format_ms
from sweep.planning.causality import causality_note
from sweep.planning.forecast import Forecast
from sweep.workloads.catalog import weights

MOST_LINES = 500


def describe_plan(plan: Plan, forecasts: Sequence[Forecast]) -> str:
    title = text.one_line(": ".join(filter(None, [plan.experiment, plan.description])))
    body = _each_point(forecasts) if len(forecasts) <= MOST_LINES else _each_series(forecasts)
    if note := causality_note(forecast.point for forecast in forecasts):
        body += f"\n\n{text.one_line(note)}"
    seconds = sum(forecast.seconds for forecast in forecasts)
    hours = f" ({seconds / 3600:.2g} GPU-hours)" if plan.device.kind == "cuda" else ""
    return (
        f"{title}\n\n{body}\n\n"
        f"{text.plural(len(forecasts), 'point')} on {plan.device.name} ({plan.cluster.launcher}), "
        f"with a budget of {plan.measure.budget_s:g} s each.\n"
        f"Estimated, not measured: {format_ms(1e3 * seconds)} of work{hours}."
    )


def _each_point(forecasts: Sequence[Forecast]) -> str:
    labels = text.Labels([forecast.point for forecast in forecasts])
    notes: dict[str, int] = {}
    rows = [("series", "case", "tokens", "parameters", "backend", "est. time", "est. GiB", "")]
    for forecast in forecasts:
        point, choice, estimate = forecast.point, forecast.choice, forecast.estimate
        why = choice.detail and f" [{notes.setdefault(choice.detail, len(notes) + 1)}]"
        count = weights(point)
        rows.append(
            (
                point.series,
                labels.of_point(point),
                text.shape(point.params),
                "" if count is None else f"{count:,}",
                f"{choice.backend or choice.status}{why}",
                format_ms(estimate.ms) if estimate else "",
                f"{estimate.mem_gb:,.2f}" if estimate else "",
                "" if forecast.fits else "may not fit",
            )
        )
    footnotes = (f"[{number}] {text.one_line(note)}" for note, number in notes.items())
    return "\n".join([text.table(rows), *footnotes])


def _each_series(forecasts: Sequence[Forecast]) -> str:
    groups = Counter((forecast.point.series, forecast.choice) for forecast in forecasts)
    rows = [
        (series, f"{count:,}", f"{choice.backend or choice.status}", choice.detail)
        for (series, choice), count in groups.items()
    ]
    return text.table([("series", "points", "backend", "passed over"), *rows])
