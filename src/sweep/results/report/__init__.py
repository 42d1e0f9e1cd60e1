"""The report: one self-contained page, with its figures and tables beside it as files."""

from sweep.results.report.history_page import write_history
from sweep.results.report.options import Options
from sweep.results.report.page import PAGE, is_report
from sweep.results.report.writing import write_report

__all__ = ["PAGE", "Options", "is_report", "write_history", "write_report"]
