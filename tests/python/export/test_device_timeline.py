"""What is shown and exported of a job whose device, a test double, runs behind its host."""

import csv
import io
import json
import os
import re
from unittest import mock

import pytest
import simulated
from doubles import ScriptedEvents
from exported import export, samples_of
from simulated import of_kind, only
from simulated_device import Host, Job, SimulatedStream
from support import row

import stepwatch as sw
from stepwatch import _core
from stepwatch._report.palette import Palette
from stepwatch._report.ranks import rank_map
from stepwatch._report.traces import traces


def near(value):
    return pytest.approx(value, rel=0.02, abs=1e-4)


def saved(job, folder):
    job.run(folder=folder).recorder.stop()
    return sw.read_run(folder)


def top(folder):
    live = _core.LiveJob(folder, "")
    live.refresh(0)
    return live.format(width=120, height=60, color=False, unicode=True)


def cells(table, name, heading="section"):
    """A row by its columns' headings, each of which ends where its cells do."""
    (headings,) = (line for line in table.splitlines() if line.startswith(f"{heading}  "))
    ends = {found.end(): found[0] for found in re.finditer(r"\S+( \S+)*", headings)}
    line = row(table[table.index(headings) :].partition("\n\n")[0], name)
    found = re.finditer(r"\S+( \S+)*", line)
    return {ends[cell.end()]: cell[0] for cell in found if cell.end() in ends}


class Process:
    """A saved process with a stream for its work, and one for collectives."""

    def __init__(self, folder, rank=None):
        self.host = Host()
        self.stream = SimulatedStream(self.host, "compute")
        self.side = SimulatedStream(self.host, "collectives")
        self.recorder = sw.Recorder(clock=self.host.clock)
        rank = {} if rank is None else {"RANK": str(rank), "WORLD_SIZE": "2"}
        with mock.patch.dict(os.environ, {"STEPWATCH_RUN_ID": "job", **rank}):
            self.recorder.start(folder, flush_interval_s=3600)
        self.folder = folder

    def launch(self, name, seconds):
        with self.recorder.section(name, device=self.stream):
            self.stream.launch(seconds, 1e-4)

    def end(self):
        self.stream.synchronize()
        self.recorder.stop()
        return sw.read_run(self.folder)


def overlapped_ranks(folder, forward_s, backward_s=0.03, saves_every=None):
    """As DDP with NCCL: a 20 ms all-reduce runs beside `backward`, and the optimizer awaits it."""
    ranks = [Process(folder, rank) for rank in range(2)]
    for step in range(100):
        for one, seconds in zip(ranks, forward_s, strict=True):
            one.launch("forward", seconds)
            one.side.wait_for(one.stream)
        reduced = max(one.side.free_at for one in ranks) + 20_000_000
        for one in ranks:
            with one.recorder.section("allreduce", device=one.side):
                one.side.free_at = reduced
            one.launch("backward", backward_s)
            with one.recorder.section("optimizer", device=one.stream):
                one.stream.wait_for(one.side)
                one.stream.launch(0.01, 1e-4)
            one.stream.synchronize()
            if saves_every and step % saves_every == saves_every - 1 and one is ranks[0]:
                with one.recorder.section("checkpoint"):
                    one.host.work(2)
            one.recorder.step()
    return [one.end() for one in ranks][-1]


@pytest.fixture(scope="module")
def ahead(tmp_path_factory):
    """The device is the limit: it hides 50 ms of input, and the host gets 50 steps ahead of it."""
    folder = tmp_path_factory.mktemp("ahead")
    return folder, saved(Job(data_s=0.05, sync_every=100, first_pass_s=120), folder)


@pytest.fixture(scope="module")
def starved(tmp_path_factory):
    """Each step is drained, so the device is idle for the 50 ms of input."""
    folder = tmp_path_factory.mktemp("starved")
    return folder, saved(Job(data_s=0.05), folder)


def test_the_tree_is_of_the_timeline_with_a_column_for_the_host(ahead):
    report = ahead[1].format_report(width=140)
    assert "every column but host shows the device's timeline" in " ".join(report.split())
    backward = cells(report, "backward")
    assert float(backward.pop("share")[:-1]) == near(60)
    assert backward == {
        **dict.fromkeys(("total", "self"), "12.0 s"),
        **dict.fromkeys(("mean", "p50", "p99", "max"), "60.0 ms"),
        "host": "240 ms",
        "calls": "200",
    }


def test_a_hidden_section_has_no_percentiles_of_the_hosts(ahead, starved):
    hidden = cells(ahead[1].format_report(width=140), "data")
    assert (hidden["share"], hidden["host"], hidden["p50"]) == ("0.3%", "10.0 s", "-")
    exposed = cells(starved[1].format_report(width=140), "data")
    assert (exposed["share"], exposed["p50"]) == ("33.3%", "50.0 ms")


def test_a_section_outside_steps_keeps_only_its_calls_there(runs):
    process = Process(runs)
    process.launch("forward", 0.5)
    with process.recorder.section("forward"):
        process.host.work(3)
    process.recorder.begin_step()
    for _ in range(20):
        process.launch("forward", 0.5)
        process.recorder.step()
    outside = process.end().format_report().partition("outside steps")[2]
    assert "3.00 s" in row(outside, "forward")


def test_the_table_says_how_many_steps_are_pending():
    recorder = Job(sync_every=None, steps=60).run(finish=False).recorder
    table = " ".join(recorder.format_table().split())
    assert f"stand in for {recorder.snapshot().steps.pending} steps that the device" in table


def test_pending_steps_are_in_the_totals_of_a_saved_run_and_not_in_its_rates(runs, tmp_path):
    Job(sync_every=None, steps=60).run(folder=runs, finish=False).recorder.stop()
    run = sw.read_run(runs)
    steps = json.loads(run.to_json())["steps"]
    assert (steps["tokens"], steps["tokens_per_s"]) == (60 * 4096, near(40_960))
    sw.write_trace(tmp_path / "trace.json", run)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [e for e in events if e.get("cat") == "step" and e["ph"] in "Xb"]
    assert sum("pending" in each["args"] for each in slices) == steps["pending"] > 0


def test_a_logger_is_given_steps_once_the_device_has_finished_them():
    outcome = Job(sync_every=None, steps=60).run(finish=False)
    first, figures = outcome.recorder._figures_since(0)
    assert first == 60 - outcome.recorder.snapshot().steps.pending < 60
    assert figures["step_time_s"] == near(0.1)
    outcome.recorder.wait_for_devices()
    last, figures = outcome.recorder._figures_since(first)
    assert (last, figures["time_s/backward"], figures["host_s/data"]) == (
        60,
        near(0.06),
        near(1e-3),
    )


def test_every_output_has_the_devices_idle_share(starved):
    folder, run = starved
    assert "device idle 33.3%, launch-bound 0.0%" in " ".join(run.format_report().split())
    assert "device idle 33.3%" in " ".join(run.snapshot.format_table().split())
    assert "device idle 33.3%" in top(folder)
    assert len(re.findall(r"<dt>device idle</dt>\s*<dd><data value=.0.333", run.to_html())) == 1
    assert json.loads(run.to_json())["headline"]["device_idle_share"] == near(1 / 3)
    assert run.snapshot.as_dict()["step/device_idle_share"] == near(1 / 3)
    samples = samples_of(sw.to_prometheus(run))
    assert samples["run_device_idle_ratio"][()] == near(1 / 3)
    assert samples["step_device_idle_seconds_total"][()] == near(10)


def test_a_job_that_launches_limit_is_not_shown_as_busy(runs):
    run = saved(Job(launch_s=0.1, device_s=0.04, kernels=30, steps=30), runs)
    assert json.loads(run.to_json())["headline"]["device_launching_share"] > 0.9


def test_a_timeline_of_only_a_few_steps_gives_no_idle_share(runs):
    job, device = simulated.Job(runs), ScriptedEvents()  # its clock stands still while it is idle
    for _ in range(50):
        with job.recorder.section("forward", device=device):
            device.launch(0.01)
        device.run_all()
        job.steps(1, data=0.1)
    report = job.end().format_report()
    assert "idle" not in report
    assert "timeline" not in report


def test_top_has_both_clocks(ahead):
    backward = cells(top(ahead[0]), "backward", "190 steady steps")
    assert (backward["per step"], backward["host"]) == ("60.0 ms", "1.20 ms")


def test_json_and_tables_have_both_clocks(ahead):
    folder, run = ahead
    steady = json.loads(run.to_json())["steps"]["steady"]
    split = {part["path"][0]: (part["total_s"], part["host_s"]) for part in steady["split"]}
    assert split["backward"] == (near(190 * 0.06), near(190 * 0.0012))

    def rows(table):
        lines = csv.DictReader(io.StringIO(export(folder, "csv", "-", "--table", table).stdout))
        return [line for line in lines if line["step"] == "150"]

    (step,) = rows("steps")
    figures = [float(step[key]) for key in ("duration_s", "host_s", "device_idle_s", "pending")]
    assert figures == near([0.1, 0.052, 0, 0])
    (data,) = (line for line in rows("step_sections") if line["section"] == "data")
    assert (float(data["total_s"]), float(data["host_s"])) == near((0, 0.05))


def test_the_page_draws_a_saved_step_with_its_own_device_work(ahead):
    run = ahead[1]
    step = traces(run, run.processes, Palette([]))["views"][-1]["steps"][0]
    assert step["duration_s"] == near(0.1)
    drawn = {(step["rows"][e["row"]] == "simulated", e["name"]): e["at_s"] for e in step["events"]}
    assert (drawn[True, "forward"], drawn[True, "backward"]) == near((0, 0.03))
    assert (drawn[False, "data"], drawn[False, "forward"]) == near((0, 0.05))


def test_the_trace_has_steps_where_their_calls_and_their_device_work_are(ahead, tmp_path):
    sw.write_trace(tmp_path / "trace.json", ahead[1])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    def starts(category, name):
        return [e["ts"] / 1e6 for e in events if (e.get("cat"), e["name"]) == (category, name)]

    on_host, on_device = starts("host step", "step"), starts("step", "step")
    assert len(on_device) == 200
    assert on_device[-1] - on_host[-1] > 4
    assert starts("section", "data")[-60:] == pytest.approx(on_host[-60:], abs=1e-3)
    assert starts("device", "forward")[-60:] == pytest.approx(on_device[-60:], abs=1e-3)


@pytest.mark.parametrize("place", ["in a step", "between steps", "after the last"])
def test_goodput_does_not_count_the_backlog_that_a_checkpoint_waits_for(runs, place):
    process = Process(runs)
    recorder = process.recorder
    process.host.work(7)

    def save():
        with recorder.section("checkpoint"):
            process.stream.synchronize()
            process.host.work(1)

    recorder.begin_step()
    for step in range(100):
        process.launch("forward", 0.1)
        if step == 50 and place == "in a step":
            save()
        recorder.step()
        if step == 50 and place == "between steps":
            save()
            recorder.begin_step()
    if place == "after the last":
        save()
    goodput = process.end().goodput
    assert (goodput.productive_s, goodput.checkpoints_s, goodput.startup_s) == near((10, 1, 7))


def test_collectives_on_a_side_stream_are_no_part_of_a_step(runs):
    run = overlapped_ranks(runs, (0.06, 0.06))
    report = run.format_report(width=140)
    assert (cells(report, "allreduce")["share"], cells(report, "allreduce")["device"]) == (
        "0.0%",
        "4.00 s",
    )
    assert cells(report, "1", "rank")["waiting"] == "0 ns"
    assert run.spread["allreduce",].most_s == 0
    assert [finding.kind for finding in run.findings] == ["all_clear"]


def test_a_straggler_is_found_though_no_host_waits_for_it(runs):
    run = overlapped_ranks(runs, (0.06, 0.09), backward_s=0)
    finding = only(run, "straggler")
    assert (finding.rank, finding.section, finding.ratio) == (1, ("forward",), near(120 / 90))
    for table in (run.format_report(), top(runs)):
        waits = [float(cells(table, rank, "rank")["waiting"].split()[0]) for rank in "01"]
        assert waits == near([30, 0])
    assert "allreduce" not in rank_map(run)["rows"][:2]


def test_the_wait_for_another_ranks_checkpoint_is_blamed_on_that(runs):
    run = overlapped_ranks(runs, (0.06, 0.06), saves_every=20)
    assert of_kind(run, "straggler") == []
    (finding,) = run.findings
    assert finding.section == ("checkpoint",)
    assert "spikes in `checkpoint`" in finding.message
    assert run.goodput.checkpoints_s > 9


def test_compare_is_of_the_timeline(ahead, starved):
    result = sw.compare_runs(ahead[1], starved[1], fail_above_percent=5)
    assert (result.per_step.ratio, result.gate) == (near(1.5), "failed")
    data = result.sections[0]
    assert (data.path, result.cause.section) == (("data",), ("data",))
    assert (data.time.difference_s, data.host.difference_s) == near((0.05, 0))
    assert "on the host" in result.format_report()
    assert "on the device" not in result.format_report()


def test_compare_flags_a_run_that_only_the_host_timed(starved, runs):
    on_host = simulated.Job(runs).steps(100, data=0.05, forward=0.1).end()
    assert on_host.processes[0].definitions == []
    result = sw.compare_runs(on_host, starved[1], fail_above_percent=5)
    assert (result.gate, result.incomparable) == ("not_comparable", ["step"])
    assert "timed by the device" in only(result, "definitions_differ").message
