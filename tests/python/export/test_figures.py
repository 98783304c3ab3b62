"""Each row of the table of figures reaches each output, with its one label and its one value."""

import csv
import html
import io
import json
import re
from types import SimpleNamespace

import pytest
from exported import export, record_every_sort, samples_of
from simulated import Job
from support import near

import stepwatch as sw
from stepwatch import _core
from stepwatch._report.figures import FIGURES


def each_of(*groups, but=()):
    rows = [row for group in groups for row in FIGURES[group] if row["key"] not in but]
    return pytest.mark.parametrize(
        "figure", [SimpleNamespace(**row) for row in rows], ids=lambda figure: figure.key
    )


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Of a job that has a value for every figure but a GPU's."""
    folder = tmp_path_factory.mktemp("figures") / "runs"
    job = record_every_sort(Job(folder))
    job.steps(1, {"tokens": 8, "padded_tokens": 16}, evaluation=30, checkpoint=30)
    job.steps(1, data=0.1).clock.advance(30)
    logged = job.recorder._figures_since(0)[1]
    saved = job.end()
    live = _core.LiveJob(folder, "")
    live.refresh(0)
    rows = csv.DictReader(io.StringIO(export(folder, "csv", "-", "--table", "figures").stdout))
    return SimpleNamespace(
        run=saved,
        json=json.loads(saved.to_json()),
        text=saved.format_report(width=400),
        top=live.format(width=400, height=100, color=False, unicode=True),
        page=html.unescape(saved.to_html().partition("<script")[0]),
        flat=saved.snapshot.as_dict(),
        logged=logged,
        prometheus=sw.to_prometheus(saved),
        table={row["name"]: (row["label"], float(row["value"])) for row in rows},
    )


def metric(outputs, figure, suffix=""):
    assert f"# HELP stepwatch_{figure.metric} {figure.help}" in outputs.prometheus
    return samples_of(outputs.prometheus)[figure.metric + suffix][()]


def shown_on_the_page(outputs, figure, value):
    pattern = rf'title="{re.escape(figure.help)}">(?:(?!<data).)*{re.escape(figure.label)}'
    found = re.search(pattern + r'\W*(?:dt>\s*<dd><)?data value="(.*?)">(.*?)<', outputs.page, re.S)
    assert float(found[1]) == near(value)
    return found[2]


@each_of("rates")
def test_a_rate(outputs, figure):
    value = outputs.json["throughput"]["window"][figure.key]
    assert value > 0
    assert getattr(outputs.run.snapshot.throughput.window, figure.key) == value
    assert getattr(outputs.run.snapshot.steps, figure.key) == outputs.json["steps"][figure.key]
    assert outputs.flat[f"throughput/window/{figure.key}"] == value
    assert outputs.logged[figure.key] > 0
    assert metric(outputs, figure) == value
    assert outputs.table[f"throughput/window/{figure.key}"] == (figure.label, value)

    headings, row = (
        re.split("  +", re.search(rf"^{start} .*", outputs.text, re.M)[0])
        for start in ("throughput", "recent")
    )
    assert f'<th title="{figure.help}">{figure.label}</th>' in outputs.page
    assert f"<td>{row[headings.index(figure.label)]}</td>" in outputs.page
    if figure.in_summary:
        assert f"{row[headings.index(figure.label)]} {figure.label}" in outputs.top


@each_of("work")
def test_an_amount_of_work(outputs, figure):
    value = outputs.json["steps"][figure.key]
    assert value > 0
    assert getattr(outputs.run.snapshot.steps.work, figure.key) == value
    assert outputs.flat[f"step/{figure.key}"] == metric(outputs, figure) == value


@each_of("run", but=["peak_gpu_bytes"])
def test_a_figure_of_the_whole_run(outputs, figure):
    value = outputs.json["headline"][figure.key]
    assert metric(outputs, figure) == value > 0
    assert outputs.table[f"headline/{figure.key}"] == (figure.label, value)
    assert figure.label in outputs.text
    if figure.in_summary:
        phrase = f"{figure.label} {shown_on_the_page(outputs, figure, value)}"
        assert phrase in outputs.text
        assert phrase in outputs.top


@each_of("goodput")
def test_a_figure_of_the_goodput(outputs, figure):
    goodput = outputs.json["goodput"]
    value = goodput[figure.key]
    assert getattr(outputs.run.goodput, figure.key) == metric(outputs, figure) == value
    assert outputs.table[f"goodput/{figure.key}"] == (figure.label, value)
    if figure.key == "share":
        assert f"{figure.label}: {shown_on_the_page(outputs, figure, value)}" in outputs.text
    if figure.key == "other_s":
        value -= goodput["between_steps_s"] + goodput["shutdown_s"]
    if figure.in_summary and value > goodput["wall_s"] / 1000:
        phrase = f"{figure.label} {shown_on_the_page(outputs, figure, value)}"
        assert (phrase in outputs.text) == (figure.key != "productive_s")


@each_of("requests")
def test_a_latency(outputs, figure):
    times = outputs.json["requests"][figure.key]
    assert metric(outputs, figure, "_count") == times["count"] > 0
    assert getattr(outputs.run.snapshot.requests, figure.key).p99_s == times["p99_s"]
    assert outputs.flat[f"request/{figure.key}/p99_s"] == times["p99_s"]
    assert outputs.table[f"requests/{figure.key}/p99_s"] == (figure.label, times["p99_s"])
    cells = re.split("  +", re.search(rf"^{re.escape(figure.label)} .*", outputs.text, re.M)[0])
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    assert f'<tr title="{figure.help}">{row}</tr>' in outputs.page


@pytest.mark.parametrize("group", FIGURES)
def test_no_two_figures_of_a_group_are_alike(group):
    for field in ("key", "label"):
        assert len({figure[field] for figure in FIGURES[group]}) == len(FIGURES[group])


def test_the_report_and_the_page_spell_out_their_abbreviations(outputs):
    for shown in (outputs.text, outputs.page):
        assert "MFU = Model FLOPs utilization" in shown
        assert "MBU = Model bandwidth utilization" in shown
