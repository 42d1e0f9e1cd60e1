"""What a report is asked to show, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from sweep.core.plan import Plan, Report
from sweep.core.row import COLUMNS, METRICS
from sweep.results.order import groups, natural
from sweep.results.report.medium import TEXT_WIDTH, Medium
from sweep.results.report.run_tables import distinct, some_of
from sweep.results.report.style import series_colours
from sweep.results.report.x_axis import numeric_parameters
from sweep.results.rows import to_rows
from sweep.results.series_order import rank_in


@dataclass(frozen=True)
class Options(Report):
    time: str = "ms"  # of the tables and figures of time, unless `metric` is a time itself
    order: Sequence[str] = ()  # of the series

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> Self:
        """The last run has the say. Runs of several experiments share only order and colours."""
        names = (name for plan in reversed(plans) for name in plan.definitions)
        shared = cls(
            colors={name: hue for plan in plans for name, hue in plan.report.colors.items()},
            order=list(dict.fromkeys(names)),
        )
        if len({plan.experiment for plan in plans}) != 1:
            return shared
        last = plans[-1]
        return replace(
            cls(**vars(last.report)), colors=shared.colors, order=shared.order, time=last.metric
        )

    @property
    def paper(self) -> Medium:
        return Medium(self.title, *self.size or (TEXT_WIDTH, None))

    def title_for(self, table: pa.Table) -> str:
        return self.title or some_of(distinct(table["experiment"])) or "Results"

    def colours_of(self, table: pa.Table) -> dict[str, str]:
        first, _ = groups(table, ["series"])
        rows = to_rows(table.take(first), ("series", "workload", "requested", "module"))
        rows.sort(key=lambda row: (rank_in(self.order, row["series"]), natural(row["series"])))
        return series_colours(rows, self.colors)

    def fitted_to(self, table: pa.Table) -> tuple[Self, list[str]]:
        """Without what no row has, and a notice for each such thing: every run gets a report."""
        parameters = numeric_parameters(table)

        def is_empty(column: str) -> bool:
            if column in parameters and column not in COLUMNS:
                return False
            lacking = column not in table.schema.names or table[column].null_count == len(table)
            return bool(lacking and table["ms"].null_count < len(table))

        x, metric, notices = self.x, self.metric, []
        time = metric if metric in METRICS else self.time
        if is_empty(time):
            notices.append(f"No row has {time}, so the times here are ms.")
            time = "ms"
        if metric in METRICS:
            metric = None
        elif metric and is_empty(metric):
            notices.append(f"No row has {metric}, so this report shows the time.")
            metric = None
        if x and x not in parameters:
            notices.append(f"No row has {x}, so it is not the x axis.")
            x = None
        return replace(self, x=x, metric=metric, time=time), notices
