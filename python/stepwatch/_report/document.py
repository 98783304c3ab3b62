"""Fills the templates, in which every value is text unless it is marked as markup."""

import base64
import functools
import hashlib
import importlib.util
import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from stepwatch import _core
from stepwatch._report import ranks, summary, text
from stepwatch._report.call_tree import call_trees
from stepwatch._report.distributions import distributions
from stepwatch._report.figures import device_parts, figures_of
from stepwatch._report.flame_graph import flame_graph, hottest_lines, place_of
from stepwatch._report.layers import layer_maps
from stepwatch._report.palette import Palette
from stepwatch._report.timeline import timeline
from stepwatch._report.traces import traces

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = (
    "format",
    "chart",
    "timeline",
    "call_tree",
    "flame_graph",
    "distributions",
    "heat_maps",
    "traces",
)
_MOST_TREE_ROWS = 800
_MOST_NOTEBOOK_ROWS = 200
_MOST_NOTEBOOK_FINDINGS = 20


def page(run: _core.Run) -> str:
    """One file, with its styles and scripts."""
    snapshot = run.snapshot
    findings = summary.by_severity(run.findings)
    processes = ranks.processes_to_read(run, findings)
    figures = figures_of(run)
    palette = Palette([*run._timeline.sections, *(path[0] for path in snapshot)])
    calls = call_trees(snapshot, palette, _MOST_TREE_ROWS)
    charts = {
        "timeline": timeline(run, findings, processes, palette),
        "trees": calls["trees"],
        "flame": flame_graph(run),
        "distributions": distributions(snapshot, palette),
        "layers": layer_maps(snapshot),
        "ranks": ranks.rank_map(run),
        "traces": traces(run, processes, palette),
    }
    own = "\n".join((_STATIC / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    scripts = [_plotly_script(), f'"use strict";\n{own}']
    return _template("page.html.j2").render(
        version=_core.__version__,
        heading=summary.heading(run, figures["steps"]),
        verdict=summary.verdict(findings),
        figures=figures,
        device_parts=device_parts(run),
        calls=calls,
        charts=charts,
        hottest_lines=hottest_lines(run),
        why_no_stacks=run.why_no_stacks,
        checks=summary.checks(snapshot),
        style=Markup((_STATIC / "page.css").read_text("utf-8")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=[_hash(script) for script in scripts],
    )


def notebook_table(snapshot: _core.Snapshot) -> str:
    findings = snapshot.findings
    return _template("notebook.html.j2").render(
        figures=figures_of(snapshot),
        calls=call_trees(snapshot, Palette([]), _MOST_NOTEBOOK_ROWS),
        findings=findings[:_MOST_NOTEBOOK_FINDINGS],
        findings_note=text.cap_note(_MOST_NOTEBOOK_FINDINGS, len(findings), "findings"),
    )


def _printable(value: object) -> object:
    return text.printable(value) if type(value) is str else value


def _with_code(message: str) -> Markup:
    """Show a finding's `names` as code."""
    pieces = re.split("`([^`]+)`", text.printable(message))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if at % 2 else piece
        for at, piece in enumerate(pieces)
    )


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stepwatch._report"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        time=text.time,
        count=text.count,
        percent=text.percent,
        with_code=_with_code,
        paragraphs=summary.paragraphs,
        label=text.label,
        path_label=text.path_label,
        place=place_of,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template(name)


def _plotly_script() -> str:
    """Read plotly.js without importing its package, of which nothing else is needed."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the HTML report needs plotly: pip install plotly", name="plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def _hash(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
