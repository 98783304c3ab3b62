"""The reference's tables of figures are the library's.

To rewrite them, run this file as a program.
"""

import re
from pathlib import Path

from stepwatch._report.figures import FIGURES

REFERENCE = Path(__file__).parents[3] / "docs" / "reference" / "api.md"
COLUMNS = {"key": "Key", "label": "Label", "unit": "Unit", "metric": "Metric", "help": "Meaning"}


def table(figures):
    fields = [field for field in COLUMNS if field in figures[0]]
    rows = [[COLUMNS[field] for field in fields]]
    for figure in figures:
        rows.append([f"`{figure[f]}`" if f in ("key", "metric") else figure[f] for f in fields])
    heading, *lines = (f"| {' | '.join(row)} |\n" for row in rows)
    return f"{heading}{'|---' * len(fields)}|\n{''.join(lines)}"


def with_current_tables(page):
    for group, figures in FIGURES.items():
        mark = f"<!-- figures: {group} -->\n"
        before, after = page.split(mark)
        page = before + mark + table(figures) + re.sub(r"\A(\|.*\n)*", "", after)
    return page


def test_the_tables_are_current():
    page = REFERENCE.read_text("utf-8")
    assert page == with_current_tables(page), f"to rewrite them: python {__file__}"


if __name__ == "__main__":
    REFERENCE.write_text(with_current_tables(REFERENCE.read_text("utf-8")), "utf-8")
