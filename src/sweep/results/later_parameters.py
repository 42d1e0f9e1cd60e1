"""Gives the rows of an earlier release the parameters that their workload has gained since."""

import pyarrow as pa
import pyarrow.compute as pc

from sweep.results.imported import NEVER_ASSUMED
from sweep.workloads.catalog import CONSTANT_DEFAULTS


def with_later_parameters(table: pa.Table) -> pa.Table:
    """A new parameter's default is what was measured before there was a choice."""
    for workload in CONSTANT_DEFAULTS.keys() & pc.unique(table["workload"]).to_pylist():
        its_rows = pc.equal(table["workload"], workload)
        for name, default in CONSTANT_DEFAULTS[workload].items():
            lacking = pc.and_(its_rows, table[name].is_null())
            if name not in NEVER_ASSUMED and pc.any(lacking).as_py():
                filled = pc.if_else(lacking, default, table[name])
                table = table.set_column(table.schema.get_field_index(name), name, filled)
    return table
