"""What the HTML report holds, read without a browser."""

import html
import json
import random
import re

import pytest
from simulated import Job, ranks_in_step
from simulated_stacks import SampledJob, Thread
from support import PYTHON, STEPWATCH, near, run

import stepwatch as sw

LIMIT = 10 * 2**20
USUAL = {"data": 0.002, "forward__mlp": 0.04, "backward": 0.06}


def charts(page):
    return json.loads(re.search('<script type="application/json" id="data">(.*)</script>', page)[1])


def panels(page):
    return re.findall('<section id="([a-z]+)"', page)


def panel(page, name):
    return re.search(f'<section id="{name}".*?</section>', page, re.S)[0]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def values(markup):
    return [float(value) for value in re.findall('<data value="([^"]*)"', markup)]


def test_the_totals_agree_with_the_json_report(runs, tmp_path):
    job = Job(runs, noise=0.02)
    job.recorder.configure(peak_flops=1e12)
    work = {"tokens": 512, "flops": 4e10}
    job.steps(200, work, **USUAL).steps(100, work, **USUAL | {"data": 0.05}).end()
    done = run(STEPWATCH, "report", runs, "--json", "--html", tmp_path / "run.html")
    report, page = json.loads(done.stdout), (tmp_path / "run.html").read_text("utf-8")

    steps, rates = report["steps"], report["throughput"]["run"]
    headline = [steps["p50_s"], rates["tokens_per_s"], rates["mfu"]]
    assert values(panel(page, "headline"))[:3] == pytest.approx(headline)
    assert "peak 1 TFLOP/s" in words(panel(page, "headline"))
    totals = [steps["total_s"], steps["unattributed_s"], *(s["total_s"] for s in steps["split"])]
    assert sorted(values(panel(page, "calls"))) == pytest.approx(sorted(totals))
    assert sum(values(panel(page, "goodput"))) == pytest.approx(report["elapsed_s"], rel=1e-3)

    timeline = charts(page)["timeline"]
    assert sum(timeline["steps"]) == steps["count"]
    stacked = {band["name"]: sum(band["seconds"]) for band in timeline["bands"]}
    outermost = {s["path"][0]: s["total_s"] for s in steps["split"] if len(s["path"]) == 1}
    assert stacked == pytest.approx(outermost, rel=1e-5)
    shown = words(panel(page, "verdict")).replace(" ", "")
    assert report["findings"]
    for finding in report["findings"]:
        assert re.sub("[ `]", "", finding["message"]) in shown


@pytest.mark.parametrize(
    ("usual", "slow", "verdict"),
    [(200, 0, "No fault was found"), (200, 100, "Steps slowed down"), (1, 0, "No verdict")],
)
def test_the_verdict(runs, usual, slow, verdict):
    job = Job(runs).steps(usual, **USUAL).steps(slow, **USUAL | {"backward": 0.1})
    assert words(panel(job.end().to_html(), "verdict")).startswith(verdict)


def test_what_was_not_measured_is_left_out(runs):
    page = Job(runs).steps(50, **USUAL).end().to_html()
    assert not {"ranks", "layers", "figures"} & set(panels(page))
    assert not re.search("tokens/s|MFU|Basis", panel(page, "headline"))
    assert "device" not in panel(page, "calls")


def test_a_run_in_which_nothing_was_recorded_has_only_a_verdict(runs):
    assert panels(Job(runs).end().to_html()) == ["verdict"]


def test_flops_with_no_known_peak_give_no_mfu(runs):
    job = Job(runs)
    job.recorder.configure(device="An unheard-of accelerator")
    headline = words(panel(job.steps(50, {"flops": 1e10}, **USUAL).end().to_html(), "headline"))
    assert "no peak TFLOP/s" in headline
    assert not re.search(r"MFU \d", headline)


def test_a_profile_has_its_operations_by_layer_its_requests_and_its_checks(runs, rec, clock):
    rec.start(runs)
    profiler = sw.Profiler(recorder=rec, print_violations=False)
    with rec.request() as request:
        profiler.start_inference()
        for layer in (0, 1, 2):
            profiler.record("q_proj", 0.01 * (layer + 1), layer=layer)
        profiler.record("rms_norm", 0.001, layer=2)
        clock.advance(0.5)
        request.chunk()
        profiler.stop_inference()
    rec.stop()
    page = sw.read_run(runs).to_html()
    (heat_map,) = charts(page)["layers"]
    assert (heat_map["rows"], heat_map["layers"]) == (["q_proj", "rms_norm"], [0, 1, 2])
    assert heat_map["seconds"] == [near([0.01, 0.02, 0.03]), [None, None, near(0.001)]]
    assert "violated What was timed covers the wall time" in words(panel(page, "checks"))
    assert "time to first token (TTFT) 1 500 ms" in words(panel(page, "figures"))
    assert "timeline" not in panels(page)


def test_a_slow_step_is_beside_a_normal_one_and_an_open_step_is_shown(runs):
    job = Job(runs).steps(100, **USUAL).steps(1, **USUAL | {"data": 0.5}).steps(20, **USUAL)
    with job.recorder.section("backward"):
        job.clock.advance(7)
        job.recorder.save_trace("loss is NaN")
    asked, spike = charts(job.end().to_html())["traces"]["views"][:2]
    assert spike["title"] == "spike at 100"
    assert spike["steps"][0]["title"].startswith("Normal step")
    data_s = [e["for_s"] for step in spike["steps"] for e in step["events"] if e["name"] == "data"]
    assert data_s == near([0.002, 0.002, 0.5, 0.002])
    unfinished = asked["steps"][-1]
    assert unfinished["title"] == "Unfinished step"
    assert [(e["name"], e["for_s"], e["open"]) for e in unfinished["events"]] == [
        ("backward", 7, True)
    ]


def test_a_job_that_hung_and_was_killed_shows_where(runs, script, launch):
    job = script("""
        sw.start("runs", flush_interval_s=0.05)
        for _ in range(30):
            with sw.section("forward"):
                time.sleep(0.001)
            sw.step()
        with sw.section("backward"):
            sw.save_trace("hung")
            sw.flush()
            print("ready", flush=True)
            time.sleep(600)
    """)
    process = launch(PYTHON, job)
    process.kill()
    process.wait()
    page = sw.read_run(runs).to_html()
    assert "incomplete" in words(page[page.index("<header>") : page.index("</header>")])
    (event,) = charts(page)["traces"]["views"][0]["steps"][-1]["events"]
    assert (event["name"], event["open"]) == ("backward", True)


def test_a_million_steps_are_small_and_keep_a_single_spike(runs):
    job = Job(runs)
    advance, step = job.clock.advance, job.recorder.step
    for index in range(1_000_000):
        with job.recorder.section("forward"):
            advance(0.25 if index == 654_321 else 0.001)
        step()
    page = job.end().to_html()
    timeline = charts(page)["timeline"]
    assert len(page.encode()) < LIMIT
    assert sum(timeline["steps"]) == 1_000_000
    assert max(zip(timeline["slowest_s"], timeline["slowest_step"], strict=True)) == (0.25, 654_321)


def test_1024_ranks_are_small_and_keep_their_straggler(runs):
    for rank in range(1024):
        late_s = 0.05 if rank == 777 else 0
        job = Job(runs, rank=rank, world_size=1024)
        job.steps(40, backward=0.1 + late_s, communication=0.06 - late_s).recorder.stop()
    page = sw.read_run(runs).to_html()
    heat_map = charts(page)["ranks"]
    assert len(page.encode()) < LIMIT
    assert [777, near(0.15)] in heat_map["cells"][heat_map["rows"].index("backward")]
    assert re.search(r"waiting 777 \S+ 40 .*? 10.0 ms", words(panel(page, "ranks")))
    assert "1,016 more" in panel(page, "ranks")
    assert all(view["title"].endswith("rank 777") for view in charts(page)["traces"]["views"])


def test_ranks_that_lack_a_section_have_no_figure_for_it(runs):
    def compute(rank, step):
        return {"forward": 0.1} | ({"log": 0.001} if rank == 0 else {})

    heat_map = charts(ranks_in_step(runs, 30, compute, world_size=2).to_html())["ranks"]
    assert heat_map["cells"][heat_map["rows"].index("log")] == [[0, near(0.001)], None]


def test_thousands_of_long_paths_and_many_traces_are_capped(runs):
    job = Job(runs)
    for turn in range(20):
        for index in range(500):
            with job.recorder.section(f"{turn} {index} " + "<&" * 120, layer=index):
                job.clock.advance(1 if (turn, index) == (13, 321) else 0.01)
            job.recorder.bump(f"{index} " + "<&" * 120)
        job.recorder.step()
        job.clock.advance(20)
        job.recorder.save_trace(f"turn {turn}")
    page = job.end().to_html()
    assert len(page.encode()) < LIMIT
    assert charts(page)["trees"][0][1]["name"].startswith("13 321 <&")
    assert re.search("Showing 800 of 10,00. rows", panel(page, "calls"))
    assert re.search(r"Showing 8 of \d+ saved traces", panel(page, "traces"))
    assert "Showing 40 of 500 rows" in panel(page, "figures")
    assert "Showing 32 of 10,000 rows" in charts(page)["layers"][0]["cap"]


@pytest.mark.parametrize("target", ["missing/run.html", "folder"])
def test_an_output_that_cannot_be_written_is_an_error_and_leaves_nothing(runs, tmp_path, target):
    Job(runs).steps(3, **USUAL).end()
    (tmp_path / "folder").mkdir()
    before = set(tmp_path.rglob("*"))
    done = run(STEPWATCH, "report", runs, "--html", tmp_path / target, status=2)
    assert done.stderr.startswith(f"Error: cannot write {tmp_path / target}: ")
    assert set(tmp_path.rglob("*")) == before


def test_a_snapshot_is_a_plain_table_in_a_notebook(rec, spend):
    with rec.section("forward"):
        spend("<script>alert(1)</script>\x1b[31m", 0.25)
    rec.step()
    table = rec.snapshot()._repr_html_()
    assert "<script" not in table
    assert r"<script>alert(1)</script>\x1b[31m 100.0% 250 ms 250 ms 1" in words(table)


def test_an_empty_snapshot_says_so_and_plotly_is_not_imported(python):
    done = python("print(sw.snapshot()._repr_html_(), 'plotly' in sys.modules)")
    assert words(done.stdout) == "No sections were recorded. False"


def test_the_flame_graph_is_bounded_and_loses_no_time(runs):
    job, choose = SampledJob(runs, interval=0.01), random.Random(0).randrange
    idle = [Thread("wait@lib/pool.py:1", "blocked", "other", 2 + at) for at in range(40)]
    for step in range(800):
        stack = " ".join(f"f{choose(4)}@a.py:{depth}" for depth in range(20))
        job.run(1, (f"section {step % 40}", 0.02, stack, *idle))
        if step % 100 == 0:
            job.recorder.flush()
    page = job.end().to_html()
    (process,) = charts(page)["flame"]["processes"]
    assert len(process["nodes"]) < 8000 < len(process["nodes"]) + process["nodes_left_out"]
    assert (len(process["threads"]), process["threads_left_out"]) == (32, 9)
    assert len(process["sections"]) == 1 + 24
    of_loop = sum(micros for _, thread, _, _, _, micros in process["times"] if thread == 0)
    assert of_loop / 1e6 == pytest.approx(16, rel=0.02)
    assert len(json.dumps(process)) < 2**20


def test_a_creep_shows_its_first_steps_against_its_last(runs):
    job = SampledJob(runs, noise=0.01)
    for step in range(600):
        job.run(1, ("forward", 0.05, "f@a.py:1"), ("_", 0.0001 * step, "g@a.py:2"))
    (process,) = charts(job.end().to_html())["flame"]["processes"]
    before, after = (process["spans"][at]["title"] for at in process["slowdowns"][0]["spans"])
    assert re.fullmatch(r"steps 10 to 1?\d\d", before)
    assert re.fullmatch(r"steps 4\d\d to 599", after)


def test_the_hottest_lines_need_no_script_and_a_run_without_stacks_has_no_panel(runs, tmp_path):
    parts = ("forward", 0.075, "Net.forward@/job/net.py:12"), ("_", 0.025, "log@/job/train.py:8")
    page = SampledJob(runs).run(200, *parts).end().to_html()
    rows = r"forward net.py:12 7[45]\.\d% forward log train.py:8 2[45]\.\d%"
    assert re.search(rows, words(panel(page, "flame")))
    assert "flame" not in panels(Job(tmp_path / "plain").steps(20, forward=0.1).end().to_html())
