import concurrent.futures
import os
import re
import shutil

import prometheus_client
import pytest
from doubles import ScriptedEvents
from exported import AWKWARD, record_every_sort, samples_of, write_awkward, write_training
from hypothesis import given, strategies
from manual import page_named, samples
from simulated import Job
from support import STEPWATCH, in_threads, run, without_findings

import stepwatch as sw
from stepwatch._report.figures import FIGURES
from stepwatch.integrations.prometheus import StepwatchCollector


def metrics(source, **options):
    return samples_of(sw.to_prometheus(source, **options))


def check_with_promtool(text):
    assert shutil.which("promtool"), "these tests need promtool: apt-get install prometheus"
    done = run("promtool", "check", "metrics", input=text)
    assert done.stdout + done.stderr == ""


@pytest.mark.slow
def test_promtool_finds_no_fault_and_the_manual_lists_every_metric(runs):
    job = record_every_sort(Job(runs, rank=0, world_size=1))
    live = sw.to_prometheus(job.recorder, labels={"rank": 0, "team": 'a"\\\n'})
    saved, of_real_clock = sw.to_prometheus(sw.read_run(runs)), sw.Recorder()
    with of_real_clock.section("has a cost"):
        pass
    plain = sw.to_prometheus(of_real_clock)
    for text in (live, saved, plain):
        check_with_promtool(text)

    page = page_named("outputs.md").read_text("utf-8")
    tables = page[page.index("## Metrics") :].split("A saved run has these too")
    both, of_runs = (
        set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M))))
        for table in tables
    )
    # The reference has these. The job has no GPU.
    both |= {each["metric"] for name in ("rates", "work", "requests") for each in FIGURES[name]}
    of_runs |= {each["metric"] for name in ("run", "goodput") for each in FIGURES[name]}
    of_runs.remove("run_peak_gpu_bytes")
    assert set(re.findall(r"# TYPE stepwatch_(\w+)", live + plain)) == both
    assert set(re.findall(r"# TYPE stepwatch_(\w+)", saved + plain)) == both | of_runs


def test_a_slowdown_and_a_stall_have_a_series_only_while_they_last(runs):
    job = Job(runs).steps(100, data=0.1).steps(100, data=0.3)
    assert metrics(job.recorder)["slowdown_ratio"] == {(): pytest.approx(3)}
    job.steps(200, data=0.1).clock.advance(3600)
    during = metrics(job.recorder)
    assert ("slowdown_ratio" in during, during["stalled"]) == (False, {(): 1})
    after = metrics(job.steps(5, data=0.1).recorder)
    assert "stalled" not in after
    assert {kind for kind, _ in after["findings"]} >= {"slowdown", "stall"}


def test_no_reset_lowers_a_counter(rec, spend):
    resets = [rec.reset, rec.snapshot_and_reset, rec.report_and_reset]
    for done, reset in enumerate(resets, 1):
        spend("forward", 0.25)
        in_threads(lambda: rec.add("load", 1))
        rec.bump("cache_hit", 2)
        rec.work(tokens=10)
        rec.step()
        rec.gauge("loss", -done)
        before = metrics(rec)
        reset()
        assert metrics(rec) == before
        assert before["step_duration_seconds_count"] == {(): done}
        assert before["section_duration_seconds_sum"] == {
            ("forward", "1"): done / 4,
            ("load", "1"): done,
        }
        assert (before["events_total"], before["tokens_total"], before["value"]) == (
            {("cache_hit",): 2 * done},
            {(): 10 * done},
            {("loss",): -done},
        )
    assert rec.snapshot().counters == {}


def test_what_was_not_measured_has_no_series(rec, spend):
    spend("forward", 1)
    rec.work(flops=1)
    rec.configure(device="a device that has no peak")
    rec.step()
    names = " ".join(metrics(rec))
    assert "flops_total" in names
    assert not re.search("tokens|mfu|peak|device|request|rank", names)


@given(strategies.lists(strategies.integers(0, 2 * 10**12), min_size=1, max_size=30))
def test_a_bucket_has_every_sample_within_its_bound_and_few_others(samples_ns):
    clock = sw.ManualClock()
    recorder = sw.Recorder(clock=clock)
    for ns in [*samples_ns, 10**8]:
        clock.advance(ns / 1e9)
        recorder.step()
    buckets = metrics(recorder)["step_duration_seconds_bucket"]
    assert (len(buckets), list(buckets)[:2], list(buckets)[-2:]) == (
        44,
        [("0.0001",), ("0.00015",)],
        [("1000.0",), ("+Inf",)],
    )
    for (bound,), count in buckets.items():
        least, most = (
            sum(ns / 1e9 <= float(bound) * slack for ns in [*samples_ns, 10**8])
            for slack in (1, 1.016)
        )
        assert least <= count <= most


def test_the_histograms_of_ranks_add_up_to_the_runs(runs):
    saved = write_training(runs, steps=130)
    name = "section_duration_seconds_bucket"
    first, second = (metrics(sw.read_run(process.file))[name] for process in saved.processes)
    assert first != second
    assert metrics(saved)[name] == {key: first[key] + second[key] for key in first}


def test_names_beyond_the_limit_are_counted_and_the_ones_that_matter_stay(rec, spend):
    with rec.section("forward"):
        for number in range(1000):
            spend(f"request {number}", number)
            rec.bump(f"user {number}", number)
            rec.gauge(f"queue {number}", 1)
    spend("log", 0.001)
    found = metrics(rec, max_names=3)
    assert [section for section, _ in found["section_self_seconds_total"]] == [
        "forward",
        "log",
        "forward/request 999",
    ]
    assert list(found["events_total"].values()) == [999, 998, 997]
    assert found["names_left_out"] == {("sections",): 999, ("counters",): 997, ("gauges",): 997}
    assert sum(map(len, metrics(rec).values())) < 3000


def test_names_stay_text_and_stay_apart(runs):
    text = sw.to_prometheus(write_awkward(runs))
    assert all(line.isprintable() for line in text.split("\n"))
    found = samples_of(text)
    assert {section for section, _ in found["section_self_seconds_total"]} == set(AWKWARD.values())
    names = {(shown.replace(r"\/", "/"),) for shown in AWKWARD.values()}
    assert set(found["events_total"]) == set(found["value"]) == names


@pytest.mark.parametrize("make", [sw.to_prometheus, StepwatchCollector])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"1st": "a"}}, 'the label "1st" is not valid'),
        ({"labels": {"__name__": "a"}}, 'the label "__name__" is not valid'),
        ({"labels": {"le": "a"}}, 'the label "le" is one that stepwatch sets'),
        ({"max_names": -1}, "max_names must not be negative"),
    ],
)
def test_bad_options_are_named(make, options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)


def test_a_scrape_never_calls_the_device(rec):
    device = ScriptedEvents()
    with rec.section("forward", device=device):
        device.launch(2)
    device.run_all()
    assert "section_device_duration_seconds_sum" not in metrics(rec)
    rec.wait_for_devices()
    assert metrics(rec)["section_device_duration_seconds_sum"] == {("forward", "1"): 2}


def test_the_collector_gives_what_the_text_does(runs):
    recorder = record_every_sort(Job(runs)).recorder
    registry = prometheus_client.CollectorRegistry()
    registry.register(StepwatchCollector(recorder, labels={"model": "a"}, max_names=11))

    def sorted_series(text):
        found = samples_of(text)
        return {(name, *sorted(key)): found[name][key] for name in found for key in found[name]}

    recorder.bump("later", 5)
    served = sorted_series(prometheus_client.generate_latest(registry).decode())
    assert served["events_total", "a", "later"] == 5
    assert served == sorted_series(sw.to_prometheus(recorder, labels={"model": "a"}, max_names=11))


def test_a_reader_of_the_file_never_sees_a_part_or_a_lower_count(rec, spend, tmp_path):
    file = tmp_path / "job.prom"
    sw.write_prometheus(file, rec)

    def write():
        for _ in range(200):
            spend("forward", 1)
            rec.step()
            rec.reset()
            sw.write_prometheus(file, rec)

    counts = []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        while not (counts and writer.done()):
            text = file.read_text()
            assert 'stepwatch_dropped_total{reason="device_errors"} 0\n' in text
            counts.append(int(re.search(r"step_duration_seconds_count (\d+)", text)[1]))
        writer.result()
    assert counts == sorted(counts)
    assert (os.listdir(tmp_path), file.read_text()) == (["job.prom"], sw.to_prometheus(rec))
    with pytest.raises(sw.Error, match=r"cannot write .*missing/job.prom: No such file"):
        sw.write_prometheus(tmp_path / "missing" / "job.prom")


def test_a_daemon_thread_may_be_writing_when_the_process_ends(python):
    done = python("""
        import threading

        def write():
            while True:
                sw.write_prometheus("job.prom")

        threading.Thread(target=write, daemon=True).start()
        while not os.path.exists("job.prom"):
            sw.step()
    """)
    assert without_findings(done.stderr) == ""


def test_the_manuals_python_runs(python, tmp_path):
    done = python("\n".join(samples("outputs.md", "python")))
    assert without_findings(done.stderr) == ""
    assert samples_of((tmp_path / "train.prom").read_text())["events_total"] == {
        ("0", "cache_hit"): 1
    }


@pytest.mark.slow
def test_the_manuals_cpp_runs(tmp_path):
    (tmp_path / "main.cpp").write_text(*samples("outputs.md", "cpp"))
    flags = run(STEPWATCH, "config", "--cflags", "--libs").stdout.split()
    run("c++", "main.cpp", *flags, cwd=tmp_path)
    run(tmp_path / "a.out", cwd=tmp_path)
    found = samples_of((tmp_path / "train.prom").read_text())
    assert found["section_duration_seconds_count"] == {("0", "forward", "1"): 1000}
