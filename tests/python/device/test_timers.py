import gc
import signal
import threading
import time
import weakref

import pytest
from doubles import ScriptedEvents
from support import in_threads, kinds, near, row

import stepwatch as sw


@pytest.fixture
def device():
    return ScriptedEvents()


class Reports(list):
    def __call__(self, **report):
        self.append(report)


@pytest.fixture
def reports():
    return Reports()


def test_a_nested_interval_is_reported_with_its_own_metadata(device, reports):
    timer = sw.DeviceTimer(reports, device)
    metadata = {"name": "outer"}
    with timer.wrap(metadata):
        device.launch(1)
        metadata["name"] = "inner"
        with timer.wrap(metadata):
            device.launch(2)
    assert (timer.poll(), device.waits, reports) == (0, 0, [])
    assert timer.flush() == 2
    assert reports == [{"t": 2, "name": "inner"}, {"t": 3, "name": "outer"}]


def test_a_block_that_raises_is_timed_and_the_exception_passes(device, reports):
    timer = sw.DeviceTimer(stream=device)
    timer.add_reporter(reports)

    def failing():
        with timer.wrap():
            device.launch(1)
            raise KeyError

    with pytest.raises(KeyError):
        failing()
    timer.flush()
    assert reports == [{"t": 1}]


def test_events_are_reused_and_a_full_queue_is_counted(device, reports):
    timer = sw.DeviceTimer(reports, device, max_pending=3)
    for _ in range(20):
        for _ in range(5):
            with timer.wrap():
                pass
        device.run_all()
        timer.poll()
    assert (timer.counts.delivered, timer.counts.dropped, device.made) == (60, 40, 6)


def test_a_reporter_that_raises_costs_no_other_report(device, reports, capfd):
    timer = sw.DeviceTimer(lambda t, size: 1 / size, device)
    timer.add_reporter(reports)
    for size in (0, 0, 1):
        with timer.wrap({"size": size}):
            pass
    timer.flush()
    assert (len(reports), timer.counts.reporter_errors) == (3, 2)
    assert capfd.readouterr().err.count("ZeroDivisionError") == 1


def test_ctrl_c_in_a_reporter_is_not_swallowed(device, reports, request):
    # A background job starts with it ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    timer = sw.DeviceTimer(lambda t: signal.raise_signal(signal.SIGINT), device)
    timer.add_reporter(reports)
    with timer.wrap():
        pass

    def flush_and_go_on():
        timer.flush()
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        flush_and_go_on()
    assert timer.counts.delivered == 1


def test_a_back_end_that_raises_costs_one_interval(device, reports, monkeypatch):
    timer = sw.DeviceTimer(reports, device)
    with monkeypatch.context() as patch:
        patch.setattr(device, "record", lambda spare: 1 / 0)
        with timer.wrap():
            pass
    with timer.wrap():
        device.launch(2)
    timer.flush()
    assert (reports, timer.counts.failed) == ([{"t": 2}], 1)


def test_a_gap_has_the_later_blocks_metadata_unless_cancelled(device, reports):
    timer = sw.GapTimer(reports, device)
    for index, gap in enumerate([9, 1, 9, 2]):
        device.launch(gap)
        if index == 2:
            timer.cancel()
        with timer.wrap({"index": index}):
            device.launch(100)
    timer.flush()
    assert reports == [{"t": 1, "index": 1}, {"t": 2, "index": 3}]


def test_an_event_timer_waits_as_a_scope_or_by_hand(device):
    timer = sw.EventTimer(device)
    assert timer.elapsed_s is None
    with pytest.raises(RuntimeError, match="record_start"):
        timer.record_end()
    with timer:
        device.launch(3)
    assert (timer.elapsed_s, device.waits) == (3, 1)
    timer.record_start()
    device.launch(4)
    assert timer.record_end() == 4
    device.capturing = True
    with timer:
        pass
    assert (timer.elapsed_s, timer.counts.skipped) == (None, 1)


def test_threads_share_a_timer_with_a_python_back_end(reports):
    class Yielding(ScriptedEvents):
        def record(self, spare):
            time.sleep(0)
            return [0]

        def is_done(self, event):
            time.sleep(0)
            return True

        def elapsed_s(self, start, end):
            return 1

    timer = sw.DeviceTimer(reports, Yielding())

    def work():
        for _ in range(300):
            with timer.wrap():
                pass
        timer.flush()

    in_threads(work, 4)
    assert len(reports) == 1200


def test_an_object_whose_method_reports_is_collected(device):
    class Engine:
        def __init__(self):
            self.timer = sw.DeviceTimer(self.report, device)

        def report(self, t):
            pass

    engine = Engine()
    with engine.timer.wrap():
        pass
    alive = weakref.ref(engine)
    del engine
    gc.collect()
    assert alive() is None


def test_the_default_is_the_host_clock_and_says_so(reports, rec):
    timer = sw.DeviceTimer(reports)
    with timer.wrap(), rec.section("sleep", device="cpu"):
        time.sleep(0.01)
    timer.poll()
    assert reports[0]["t"] >= 0.01
    assert rec.snapshot()["sleep"].device.total_s >= 0.01
    assert list(rec.snapshot().streams) == ["cpu (host clock)"]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sw.DeviceTimer(3), TypeError, "callable"),
        (lambda: sw.DeviceTimer(print, 2.5), TypeError, "float is no device"),
        (lambda: sw.DeviceTimer(print, "cuda:x"), ValueError, "is no device"),
        (lambda: sw.DeviceTimer(print, 7), ValueError, "cuda:7"),
        (lambda: sw.DeviceTimer(print, "cuda:99"), sw.Error, "CUDA is not available|no cuda:99"),
        (lambda: sw.EventTimer("abacus"), sw.Error, "abacus"),
        (lambda: sw.peak_memory("cuda:99"), sw.Error, "CUDA is not available|no cuda:99"),
        (lambda: sw.GapTimer(print, max_pending=-1), ValueError, "max_pending"),
        (lambda: sw.DeviceTimer(print).wrap("decode"), TypeError, "mapping"),
        (lambda: sw.DeviceTimer(print).wrap({1: 2}), TypeError, "str"),
        (lambda: sw.DeviceTimer(print).wrap({"t": 2}), ValueError, '"t"'),
        (lambda: sw.section("x", device="abacus").__enter__(), sw.Error, "abacus"),
    ],
)
def test_bad_input_names_its_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_device_section_returns_at_once_and_is_credited_to_its_step(device, rec, clock):
    @rec.timed("forward", device=device, layer=1)
    def forward(seconds):
        clock.advance(0.001)
        device.launch(seconds)

    rec.configure(thresholds=sw.Thresholds(min_coverage=0))
    for seconds in (0.02, 0.04):
        forward(seconds)
        clock.advance(0.049)
        rec.step()
    assert rec.snapshot()["forward"].device is None
    assert (kinds(rec.snapshot()), device.waits) == (["device_pending"], 0)

    rec.wait_for_devices()
    snap = rec.snapshot()
    assert [step.device_split["forward",] for step in rec.recent_steps()] == near([0.02, 0.04])
    assert snap["forward"].device.per_layer[1].total_s == near(0.06)
    assert snap.streams["scripted"].outside_s == near(0.04)
    assert "2.00 ms  60.0 ms" in row(snap.format_table(), "forward")
    assert "40.0 ms outside timed work" in snap.format_table()


def test_a_cancelled_device_section_leaves_nothing(device, rec):
    with rec.section("x", device=device) as section:
        section.cancel()
    rec.wait_for_devices()
    assert rec.snapshot().as_dict() == {}


def test_exit_and_fork_with_intervals_pending_are_clean(python, runs):
    done = python(
        f"""
        import threading
        sys.path.insert(0, {__file__.rsplit("/", 2)[0]!r})
        from doubles import ScriptedEvents

        device = ScriptedEvents()
        timer = sw.DeviceTimer(print, device)
        with timer.wrap(), sw.section("arrives", device=device):
            device.launch(1)
        if os.fork() == 0:
            with timer.wrap():
                pass
            os._exit(timer.flush() + 10 * timer.counts.failed)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 10
        with sw.section("stuck", device=ScriptedEvents()):
            pass

        def for_ever():
            own = sw.DeviceTimer(lambda t: time.sleep(0), ScriptedEvents())
            while True:
                with own.wrap():
                    pass
                own.flush()

        for _ in range(3):
            threading.Thread(target=for_ever, daemon=True).start()
        time.sleep(0.05)
        device.run_all()
        """,
        env={"STEPWATCH_DIR": runs},
    )
    snap = sw.read_run(runs).snapshot
    assert (snap["arrives"].device.total_s, snap.device_pending, done.stdout) == (1, 1, "")


@pytest.mark.no_asan
def test_peak_memory_of_a_cpu_is_resident_and_resets():
    sw.reset_peak_memory("cpu")
    before = sw.peak_memory("cpu")
    held = b"x" * (200 << 20)
    del held
    peak = sw.peak_memory()
    assert peak.bytes > before + (150 << 20)
    assert "resident" in peak.source
    sw.reset_peak_memory()
    assert sw.peak_memory("cpu") < before + (100 << 20)
    assert sw.peak_memory(ScriptedEvents()) is None


def test_flush_lets_other_threads_run_on_a_real_opencl_queue(reports, rec):
    import pyopencl as cl

    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    with pytest.raises(sw.Error, match="CL_QUEUE_PROFILING_ENABLE"):
        sw.DeviceTimer(reports, cl.CommandQueue(context))
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    timer = sw.DeviceTimer(reports, queue)
    gate = cl.UserEvent(context)
    with timer.wrap({"name": "held"}), rec.section("held", device=queue):
        barrier = cl.enqueue_barrier(queue, wait_for=[gate])
    assert timer.poll() == 0

    threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    assert timer.flush() == 1
    barrier.wait()
    rec.wait_for_devices()
    assert reports[0]["t"] >= 0.04
    assert rec.snapshot()["held"].device.total_s >= 0.04
    assert next(iter(rec.snapshot().streams)).startswith("opencl queue")
