"""CUDA, torch.Event and NVTX against test doubles. test_gpu.py has what needs hardware."""

import contextlib
import sys
from types import SimpleNamespace

import pytest
from doubles import ScriptedEvents, build_double
from support import run

import stepwatch as sw


def test_cuda_takes_raw_streams_protocols_and_device_names(python, tmp_path):
    driver = build_double("cuda_driver.cpp", tmp_path / "libcuda.so.1")
    done = python(
        """
        import ctypes
        assert "libcuda" not in open("/proc/self/maps").read()
        cuda = ctypes.CDLL(sys.argv[1])
        cuda.double_broken_rules.restype = ctypes.c_char_p
        context, raw = ctypes.c_void_p(), ctypes.c_void_p()
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 1)
        cuda.cuCtxSetCurrent(context)
        cuda.cuStreamCreate(ctypes.byref(raw), 1)

        class Foreign:
            def __cuda_stream__(self):
                return 0, raw.value

        timer = sw.DeviceTimer(lambda t: print(t))
        for stream, handle in [(raw.value, raw), (Foreign(), raw), ("cuda:1", None), (0, None)]:
            with timer.wrap(stream=stream), sw.section("kernel", device=stream):
                cuda.double_launch(handle, ctypes.c_double(250))
        assert timer.poll() == 0
        cuda.double_finish_work()
        timer.poll()
        print(*sorted(label.partition(" 0x")[0] for label in sw.snapshot().streams), sep=", ")
        cuda.double_use_pool(ctypes.c_ulonglong(1 << 20))
        print(sw.peak_memory("cuda:1"))
        assert cuda.double_broken_rules() == b""
        """,
        driver,
    )
    assert done.stdout.splitlines() == [
        *["0.25"] * 4,
        "cuda:1 default stream, cuda:1 stream",
        "1.0 MiB (peak use of the CUDA memory pool)",
    ]


def test_the_cuda_driver_is_never_called_with_the_gil_held(python, tmp_path):
    driver = build_double("cuda_driver.cpp", tmp_path / "libcuda.so.1")
    source, probe = tmp_path / "probe.cpp", tmp_path / "probe.so"
    source.write_text(
        'extern "C" { int PyGILState_Check(); int calls, with_gil;'
        "void note() { ++calls; with_gil += PyGILState_Check(); } }"
    )
    run("c++", "-shared", "-fPIC", source, "-o", probe)
    done = python(
        """
        import ctypes
        cuda, probe = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
        context = ctypes.c_void_p()
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        cuda.cuCtxSetCurrent(context)
        rec = sw.Recorder()
        rec.on_finding(lambda finding: None)  # so that the sensors look for their GPU
        cuda.double_allow_event_waits()
        cuda.double_on_each_call(probe.note)
        timer = sw.DeviceTimer(lambda t: None, "cuda:0")
        for step in range(4):
            with rec.section("kernel", device="cuda:0"), timer.wrap():
                cuda.double_launch(None, ctypes.c_double(250))
            if step % 2:
                cuda.double_finish_work()
            rec.work(flops=1)
            rec.step()
        with sw.EventTimer("cuda:0"):
            pass
        timer.flush()
        rec.wait_for_devices()
        sw.reset_peak_memory("cuda:0")
        sw.peak_memory("cuda:0")
        print(rec.snapshot()["kernel"].device.total_s)
        print(*(ctypes.c_int.in_dll(probe, name).value for name in ("calls", "with_gil")))
        """,
        driver,
        probe,
    )
    device_s, calls, with_gil = done.stdout.split()
    assert (device_s, with_gil) == ("1.0", "0")
    assert int(calls) > 100


def test_real_torch_without_a_gpu_gives_the_host_clock_and_clear_errors(python):
    done = python(
        """
        import torch
        for device in (torch.device("cpu"), torch.cpu.current_stream(), torch.Stream("cpu")):
            with sw.section("x", device=device):
                pass
        with sw.EventTimer() as timer:
            pass
        assert timer.elapsed_s >= 0 and not torch.cuda.is_initialized()
        print(*sw.snapshot().streams, sw.snapshot()["x"].device.count)
        for device in ("cuda", "xpu", torch.device("mps"), "nn"):
            try:
                sw.DeviceTimer(print, device)
            except sw.Error as error:
                print(error)
        """,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    host, cuda, xpu, mps, nonsense = done.stdout.splitlines()
    assert host == "cpu (host clock) 3"
    assert cuda.startswith("CUDA is not available")
    assert "torch.xpu.is_available() is False" in xpu
    assert "torch.mps.is_available() is False" in mps
    assert "none of that kind" in nonsense


@pytest.fixture
def rocm(monkeypatch):
    """A test double of torch on ROCm, where the device is called "cuda" too."""
    device = ScriptedEvents()

    class Device(str):
        type, index = "cuda", 0

    class Stream(contextlib.nullcontext):
        stream_id = id(device)

    class Event:
        def __init__(self, _device, *, enable_timing):
            assert enable_timing

        def record(self, _stream):
            self.mark = device.record(None)

        def query(self):
            assert not device.capturing
            return device.is_done(self.mark)

        def synchronize(self):
            device.wait(self.mark)

        def elapsed_time(self, end):
            return 1000 * device.elapsed_s(self.mark, end.mark)

    Stream.device = Device("cuda:0")
    cuda = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_stream=lambda _index: Stream(),
        is_current_stream_capturing=lambda: device.capturing,
        max_memory_allocated=lambda _index: 4096,
    )
    torch = SimpleNamespace(
        Stream=Stream,
        Event=Event,
        device=Device,
        cuda=cuda,
        cpu=SimpleNamespace(Stream=range),
        version=SimpleNamespace(hip="7.0"),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    return device


def test_torch_events_serve_the_default_stream_and_keep_out_of_a_graph_capture(rocm):
    times = []
    timer = sw.DeviceTimer(lambda t: times.append(t))
    with timer.wrap():
        rocm.launch(0.5)
    rocm.capturing = True
    with timer.wrap():
        pass
    assert (timer.flush(), rocm.waits) == (0, 0)
    rocm.capturing = False
    timer.flush()
    assert (times, timer.counts.skipped, timer.counts.failed) == ([0.5], 1, 0)
    assert repr(sw.peak_memory()) == "PeakMemory(4096, 'peak allocated by torch')"
    with pytest.raises(sw.Error, match="there is no cuda:1"):
        sw.EventTimer("cuda:1")


def test_sections_are_mirrored_as_nvtx_ranges(python, tmp_path):
    tool = build_double("nvtx_tool.cpp", tmp_path / "tool.so")
    source = """
        import asyncio
        time.sleep(0.15)  # so that sections are on the inline path, which must be left
        for _ in range(2):
            with sw.section("forward"):
                pass
        with sw.section("before"):
            print(sw.mirror_to_nvtx(), flush=True)
        with sw.section("forward"):
            with sw.section("attention", layer=1):
                pass

        async def task(name, turns):
            with sw.section(name):
                for _ in range(turns):
                    await asyncio.sleep(0)

        async def main():
            await asyncio.gather(task("a", 1), task("b", 2))

        asyncio.run(main())
        with sw.section("last"):
            sw.mirror_to_nvtx(False)
        with sw.section("after"):
            pass
        """
    assert python(source).stdout == "False\n"
    calls = python(source, env={"NVTX_INJECTION64_PATH": tool}).stdout.splitlines()
    assert ", ".join(calls) == (
        "True, push forward, push attention, pop, pop, start a 1, start b 2, end 1, end 2, "
        "push last, pop"
    )
    settings = {"NVTX_INJECTION64_PATH": tool, "STEPWATCH_NVTX": 1}
    assert python("with sw.section('x'): pass", env=settings).stdout == "push x\npop\n"
