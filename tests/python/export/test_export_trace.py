import asyncio
import collections
import re
import threading

import perfetto
import pytest
from doubles import ScriptedEvents
from exported import AWKWARD, events_of, export, write_awkward, write_training
from simulated import Job

import stepwatch as sw

USUAL = {"data": 0.01, "forward__mlp": 0.09}


@pytest.fixture
def trace(runs, tmp_path):
    def trace(*options):
        export(runs, "trace", tmp_path / "trace.json", *options)
        return tmp_path / "trace.json"

    return trace


def spans(events):
    return [(each["name"], round(each["ts"]), round(each["dur"])) for each in events]


def serve_requests(job):
    """Three requests that overlap, each 3 s long and a second after the last."""

    async def request(number):
        for _ in range(number):
            await asyncio.sleep(0)
        with job.recorder.section("request"), job.recorder.section("decode"):
            for _ in range(3):
                await asyncio.sleep(0)

    async def tick():
        for _ in range(6):
            job.clock.advance(1)
            await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(*map(request, range(3)), tick())

    asyncio.run(serve())


def test_an_event_that_several_traces_hold_is_written_once(runs, trace):
    job = Job(runs).steps(2, **USUAL)
    assert job.recorder.save_trace()
    job.spend("instant", 0)
    job.spend("instant", 0)
    assert job.recorder.save_trace()
    job.end()
    assert spans(events_of(trace(), track="main thread", ph="X")) == [
        *[("data", 0, 10_000), ("forward", 10_000, 90_000), ("mlp", 10_000, 90_000)],
        *[("data", 100_000, 10_000), ("forward", 110_000, 90_000), ("mlp", 110_000, 90_000)],
        *[("instant", 200_000, 0)] * 2,
    ]


def test_device_work_says_that_its_start_is_an_estimate_and_is_written_once(runs, trace):
    job, device = Job(runs), ScriptedEvents()
    for _ in range(6):  # the device falls ever further behind, so two traces place it differently
        with job.recorder.section("forward", device=device):
            job.clock.advance(0.001)
            device.launch(0.05)
        device.run_all()
        job.steps(1)
    assert job.recorder.save_trace()
    device.run_all()  # the last step's end
    job.end()
    file = trace()
    on_device = [each for each in events_of(file, cat="device") if each["ph"] != "e"]
    assert len(on_device) == 6
    assert {each["track"] for each in on_device} == {"scripted (starts estimated)"}
    assert all(each["args"]["start"].startswith("estimated") for each in on_device)


def test_a_job_that_hangs_shows_what_is_open(runs, trace):
    job = Job(runs).steps(1, data=1)
    with job.recorder.section("backward"), job.recorder.section("all_reduce"):
        job.clock.advance(2)
        assert job.recorder.save_trace()
        job.clock.advance(3)
        job.recorder.flush()
        still_open = events_of(trace(), track="main thread (still open)", ph="X")
        assert spans(still_open) == [("backward", 1e6, 5e6), ("all_reduce", 1e6, 5e6)]
    job.end()
    assert events_of(trace(), track="main thread (still open)") == []
    assert spans(events_of(trace(), name="all_reduce")) == [("all_reduce", 1e6, 5e6)]


def test_a_finding_is_at_its_first_step_which_has_its_sections(runs, trace):
    Job(runs).steps(100, **USUAL).steps(1, **USUAL | {"data": 0.5}).steps(2000, **USUAL).end()
    file = trace()
    for category in ("finding", "saved"):
        (spike,) = events_of(file, cat=category, name="spike")
        assert (round(spike["ts"]), spike["args"]["step"]) == (10e6, 100)
    assert ("data", 10e6, 500_000) in spans(events_of(file, cat="section"))


@pytest.mark.no_asan
def test_a_long_run_is_thinned_and_keeps_its_spikes_and_totals(runs, trace):
    job = Job(runs)
    for step in range(200_000):
        job.clock.advance(0.002 if step % 20_000 == 10_001 else 0.001)
        job.recorder.step()
        if step % 10_000 == 0:
            job.recorder.flush()
    job.end()
    steps = events_of(trace(), cat="step")
    assert len(steps) < 21_000
    assert sum(step["args"]["steps"] for step in steps) == 200_000
    assert sum(step["dur"] for step in steps) == pytest.approx(200_010_000)
    slow = [step["args"]["step"] for step in steps if (step["name"], step["dur"]) == ("step", 2000)]
    assert slow == list(range(10_001, 200_000, 20_000))


@pytest.mark.slow
@pytest.mark.no_asan
def test_of_too_many_sections_those_of_the_rank_that_a_finding_names_are_kept(runs, trace):
    for rank in range(80):
        job = Job(runs, rank=rank, world_size=80)
        with job.recorder.section("forward"):
            for _ in range(4000):
                job.spend("layer", 1e-5)
        job.steps(1).recorder.flush()
        if rank != 79:
            job.recorder.stop()
    text = trace().read_text()
    assert 300_000 <= text.count('"name": "layer"') <= 304_000
    assert re.findall(r"rank (\d+) \([^)]*\), sections left out", text) == ["75", "76", "77", "78"]
    assert "left out" not in trace("--rank", 78).read_text()
    job.end()


def test_ranks_share_a_time_base_and_can_be_chosen(runs, tmp_path):
    for rank in (0, 1):
        saved = Job(runs, rank=rank, world_size=2).steps(1, data=1).end()
    sw.write_trace(file := tmp_path / "trace.json", saved)
    first, second = (step["ts"] / 1e6 for step in events_of(file, cat="step"))
    earlier, later = (process.started_unix_s for process in saved.processes)
    assert second - first == pytest.approx(later - earlier, abs=1e-6)
    sw.write_trace(file, saved, ranks=[1])
    names = [each["args"]["name"][:7] for each in events_of(file, name="process_name")]
    assert names == ["rank 1 ", "run job"]


def test_a_section_that_began_before_the_capture_is_not_before_zero(rec, spend, runs, trace):
    with rec.section("train"):
        spend("load", 5)
        rec.start(runs)
        spend("forward", 1)
    rec.stop()
    file = trace()
    assert spans(events_of(file, cat="section")) == [("train", 0, 6e6), ("forward", 5e6, 1e6)]
    assert events_of(file, cat="run")[0]["ts"] == pytest.approx(5e6)


def test_names_stay_text(runs, trace):
    write_awkward(runs)
    sections = events_of(trace(), cat="section")
    assert [each["args"]["section"] for each in sections] == list(AWKWARD.values())
    assert sections[0]["name"] == "</script><!--"
    assert all(each["name"].isprintable() for each in events_of(trace()))


def record_on_the_real_clock(runs, monkeypatch):
    """Sections of nanoseconds, whose rounding must not break their nesting, on two threads."""
    monkeypatch.setenv("STEPWATCH_RUN_ID", "job")
    recorder, recorded, saved = sw.Recorder(), threading.Event(), threading.Event()
    recorder.start(runs)

    def prefetch():
        with recorder.section("prefetch"):
            pass
        recorded.set()
        saved.wait()

    thread = threading.Thread(target=prefetch)
    thread.start()
    recorded.wait()
    for _ in range(10):
        for _ in range(100):
            with recorder.section("outer"), recorder.section("inner"):
                pass
        recorder.step()
    threading.Event().wait(1.5)  # for a second reading of the sensors
    recorder.stop()
    saved.set()
    thread.join()


@pytest.mark.slow
@pytest.mark.no_asan
def test_perfetto_imports_every_track_slice_and_counter(runs, trace, monkeypatch):
    write_training(runs)
    write_awkward(runs)
    serve_requests(server := Job(runs))
    server.end()
    record_on_the_real_clock(runs, monkeypatch)
    file, saved = trace(), sw.read_run(runs)
    written = collections.Counter(each["cat"] for each in events_of(file) if each["ph"] in "Xib")

    with perfetto.opened(file) as page:

        def ask(sql):
            return perfetto.query(page, sql)

        assert ask("select name from stats where severity != 'info' and value > 0") == []
        assert dict(ask("select category, count(*) from slice group by 1")) == written
        assert ask("select count(*) from slice where dur < 0") == [(0,)]
        assert ask("select count(*), sum(dur) / 1e9 from slice where category = 'step'") == [
            (saved.snapshot.steps.count, pytest.approx(saved.snapshot.steps.total_s))
        ]

        tracks = ask("""
            select distinct substr(process.name, 1, 6), thread.name from slice
            join thread_track on track_id = thread_track.id
            join thread using (utid) join process using (upid)""")
        own = {"steps", "steps on the host", "saved traces", "main thread"}
        own.add("prompt (starts estimated)")
        for rank in ("rank 0", "rank 1"):
            assert {track for process, track in tracks if process == rank} == own
        assert len([track for _, track in tracks if track.startswith("thread ")]) == 1

        nested = ask("""
            select parent.name, child.name, count(*) from slice child
            left join slice parent on child.parent_id = parent.id
            where child.name in ('attention', 'inner', 'decode') group by 1, 2""")
        assert nested == [
            ("forward", "attention", len(events_of(file, name="attention"))),
            ("outer", "inner", 1000),
            ("request", "decode", 3),
        ]
        requests = ask("""
            select (ts - min(ts) over ()) / 1e9, dur / 1e9,
                   track_id in (select id from thread_track)
            from slice where name = 'request' order by ts""")
        assert requests == [(0, 3, 1), (1, 3, 0), (2, 3, 0)]

        peaks = dict(ask("select name, max(value) from counters group by 1"))
        assert (peaks["step time in data (ms)"], peaks["step time (ms)"]) == (5000, 5101)
        assert peaks["step tokens a second"] == pytest.approx(512 / 0.111)
        assert peaks["system resident_bytes"] > 2**20
        assert ask("select count(*) from counter") == [(len(events_of(file, ph="C")),)]

        # Perfetto itself doubles a backslash, so those names need only have loaded.
        names = {name for (name,) in ask("select distinct name from slice")}
        assert names >= {name for name in AWKWARD if name.isprintable() and "\\" not in name}
        page.get_by_text("rank 1 (").first.wait_for()
