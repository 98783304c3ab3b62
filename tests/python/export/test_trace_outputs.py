"""Traces of torch.profiler in the report, on the page and in `compare`."""

import html
import json
import re

import pytest
from markdown_it import MarkdownIt
from saved_operators import device, operator, profile, profiled_run
from simulated import Job
from support import STEPWATCH, near, run
from terminal_names import NAMES, cells, is_plain_text
from traced_job import TracedJob

import stepwatch as sw


def traced(path, steps, duration=1000, name="aten::mm", kernels=10):
    """With no steps it marks none, and runs one."""
    job = TracedJob()
    for _ in job.steps(steps) if steps else [0]:
        for _ in range(kernels):
            job.run(name, duration, "gemm", shapes=[[8, 8], [8, 8]], types=["float", "float"])
        job.synchronize()
    return sw.read_run(job.write(path))


def panel(page):
    markup = re.search('<section id="operators".*?</section>', page, re.S)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def test_a_trace_with_no_steps_has_a_report_and_a_page(tmp_path):
    trace = traced(tmp_path / "trace.json", 0)
    assert "Nothing was recorded" not in trace.format_report()
    assert "cover the whole trace" in panel(trace.to_html())
    assert "computing 100.0%" in panel(trace.to_html())
    assert "aten::mm 100.0% 10.0 ms 10 └ gemm 100.0% 10.0 ms 10" in panel(trace.to_html())


def test_work_outside_the_steps_is_told_of(tmp_path):
    job = TracedJob()
    job.run(duration=5000)
    job.synchronize()
    for _ in job.steps(2):
        job.run(duration=5000)
        job.synchronize()
    assert "outside its steps" in job.read(tmp_path).operators.note
    assert traced(tmp_path / "whole.json", 2).operators.note is None


@pytest.mark.parametrize("steps", [(0, 0), (0, 3), (1, 1), (2, 6)])
def test_few_steps_or_none_are_compared_with_no_verdict(tmp_path, steps):
    traced(before := tmp_path / "before.json", steps[0])
    traced(after := tmp_path / "after.json", steps[1], 1500)
    result = json.loads(run(STEPWATCH, "compare", before, after, "--json", "--fail-above=5").stdout)
    assert (result["verdict"], result["gate"]) == ("inconclusive", "too_few_steps")
    assert result["per_step"]["interval"] is None
    assert (result["per_step"]["ratio"] is None) == (0 in steps)
    first = result["operators"]["on_device"][0]
    assert (first["name"], first["cause"]) == ("aten::mm", "speed")
    assert first["time"]["difference_s"] == near(0.005)


def test_a_longer_trace_with_no_steps_is_told_of(tmp_path):
    short, long = traced(tmp_path / "a.json", 0), traced(tmp_path / "b.json", 0, kernels=30)
    assert "traced for longer" in sw.compare_runs(short, long).operators.summary
    assert "traced for longer" not in sw.compare_runs(short, short).operators.summary


def test_a_trace_and_a_profiled_run_share_only_operators(tmp_path, runs):
    product = operator("aten::mm", 10, 1, kernels=[("gemm", 10, 10)])
    recorded = profiled_run(runs, profile(product, device=device(10, 10)))
    result = sw.compare_runs(recorded, traced(tmp_path / "a.json", 30), fail_above_percent=5)
    assert result.gate == "not_comparable"
    assert result.operators.on_device[0].cause == "calls"


def test_no_steps_and_one_profile_leave_nothing_to_compare(tmp_path, runs):
    with pytest.raises(sw.Error, match=r"marks no steps.*only the candidate was profiled"):
        sw.compare_runs(Job(runs).steps(30, forward=1).end(), traced(tmp_path / "a.json", 0))


def awkward_trace(path, name, pause):
    """The name is in every place, and in a finding about the host's work."""
    job = TracedJob(device=name)
    for _ in job.steps(25):
        with job.span(name):
            job.run(name, 100, name)
            with job.operator(name):
                job.work(pause)
    return sw.read_run(job.write(path))


@pytest.mark.parametrize("name", [*NAMES, "", "a`<b>c</b>`d", "k" * 100_000], ids=len)
def test_names_stay_text(tmp_path, name):
    before = awkward_trace(tmp_path / "before.json", name, 5000)
    result = sw.compare_runs(before, awkward_trace(tmp_path / "after.json", name, 9000))
    assert "bottleneck" in [finding.kind for finding in before.findings]
    for text in (before.format_report(all=True), result.format_report()):
        assert is_plain_text(text)
        assert max(map(cells, text.splitlines())) <= 400
    rendered = MarkdownIt("gfm-like", {"linkify": False}).render(result.to_markdown())
    assert not re.search(r"<(?!/?(p|strong|code|table|thead|tbody|tr|th|td|ul|li)\b)", rendered)
    page = before.to_html().partition("<main>")[2].partition("</main>")[0]
    assert not re.search("<script|<b>c|[\x1b\u202e]", page)
    assert len(page) < 50_000
