"""The report: one self-contained page, with its figures and tables beside it as files."""

from sweep.results.report.options import Options
from sweep.results.report.writing import PAGE, is_report, write_report

__all__ = ["PAGE", "Options", "is_report", "write_report"]
