"""A snapshot as a plain table."""

from stepwatch._core import Snapshot
from stepwatch._report import text
from stepwatch._report.call_tree import call_trees
from stepwatch._report.figures import figures_of
from stepwatch._report.palette import Palette
from stepwatch._report.rendering import render

_MOST_ROWS = 200
_MOST_FINDINGS = 20


def notebook_table(snapshot: Snapshot) -> str:
    findings = snapshot.findings
    return render(
        "notebook.html.j2",
        figures=figures_of(snapshot),
        calls=call_trees(snapshot, Palette([]), _MOST_ROWS),
        findings=findings[:_MOST_FINDINGS],
        findings_note=text.cap_note(_MOST_FINDINGS, len(findings), "findings"),
    )
