"""HTML: a saved run as one page, and a snapshot as a notebook's table."""

from stepwatch._report.document import page
from stepwatch._report.notebook import notebook_table

__all__ = ["notebook_table", "page"]
