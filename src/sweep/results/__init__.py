"""From rows to tables, gates, comparisons and the report."""
