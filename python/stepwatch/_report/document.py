"""Puts the panels, the styles and the scripts into one file."""

import base64
import hashlib
import importlib.util
import itertools
from pathlib import Path

from markupsafe import Markup

from stepwatch import _core
from stepwatch._report import ranks, summary
from stepwatch._report.call_tree import call_trees
from stepwatch._report.checks import checks
from stepwatch._report.distributions import distributions
from stepwatch._report.figures import figures_of
from stepwatch._report.layers import layer_maps
from stepwatch._report.palette import Palette
from stepwatch._report.rendering import render
from stepwatch._report.timeline import timeline
from stepwatch._report.traces import traces

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = ("format", "chart", "timeline", "call_tree", "distributions", "heat_maps", "traces")
_MOST_TREE_ROWS = 800


def page(run: _core.Run) -> str:
    snapshot = run.snapshot
    findings = summary.by_severity(run.findings)
    processes = ranks.processes_to_read(run, findings)
    figures = figures_of(run)
    palette = _palette(run)
    calls = call_trees(snapshot, palette, _MOST_TREE_ROWS)
    charts = {
        "timeline": timeline(run, findings, processes, palette),
        "trees": calls["trees"],
        "distributions": distributions(snapshot, palette),
        "layers": layer_maps(snapshot),
        "ranks": ranks.rank_map(run),
        "traces": traces(run, processes, palette),
    }
    own = "\n".join((_STATIC / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    scripts = [_plotly_script(), f'"use strict";\n{own}']
    return render(
        "page.html.j2",
        version=_core.__version__,
        heading=summary.heading(run, figures["steps"]),
        verdict=summary.verdict(findings),
        figures=figures,
        calls=calls,
        charts=charts,
        checks=checks(snapshot),
        style=Markup((_STATIC / "page.css").read_text("utf-8")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=[_hash(script) for script in scripts],
    )


def _palette(run: _core.Run) -> Palette:
    others = (path[0] for path in run.snapshot)
    return Palette(itertools.chain(run._timeline.sections, others))


def _plotly_script() -> str:
    """Read plotly.js without importing its package, of which nothing else is needed."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the HTML report needs plotly: pip install plotly", name="plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def _hash(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
