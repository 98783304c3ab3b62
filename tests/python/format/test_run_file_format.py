"""Old run files open, and the manual's description of the file is enough to read one."""

import struct
import zlib

import pytest
from support import REPOSITORY, kinds, near

import stepwatch as sw

FIXTURES = REPOSITORY / "tests" / "fixtures"


def test_a_file_of_format_1_opens_whole():
    saved = sw.read_run(FIXTURES / "format-1.stepwatch")
    snap = saved.snapshot
    assert (saved.complete, kinds(saved)) == (True, ["invalid_value", "wall_coverage", "overhead"])
    assert (snap.steps.count, snap.steps.work.tokens, snap.steps.total_s) == (4, 400, near(0.12))
    assert snap["forward", "attention"].per_layer[1].total_s == near(0.04)
    assert snap["forward"].device.total_s == 1
    assert snap["prefetch"].other_threads.count == 1
    assert (snap.counters, snap.gauges) == ({"cache_hit": 4, "cost": 2.0}, {"loss": 3})
    assert snap.throughput.run.mfu == pytest.approx(300e9 / 0.09 / 312e12)
    profile = snap.profile
    assert (profile.total_s, profile.tokens_per_s, profile.num_layers) == (0.5, 4, 2)
    assert (profile.hottest().role, profile.hottest().per_layer[1].count) == ("matmul", 1)
    assert snap.requests.latency.total_s == 0.5
    (process,) = saved.processes
    assert (process.rank, process.world_size) == (3, 8)
    assert [open_section.path for open_section in process.open_sections] == [("save",)]
    assert [step.device_split for step in process.read_steps()] == [{("forward",): 0.25}] * 4


def test_the_framing_is_as_documented():
    data = (FIXTURES / "format-1.stepwatch").read_bytes()
    assert data[:12] == bytes.fromhex("89 53 54 45 50 57 0D 0A 01 00 00 00")
    at, types = 12, []
    while at < len(data):
        marker, kind, length, checksum, own = struct.unpack_from("<4s4sIII", data, at)
        assert (marker, own) == (bytes.fromhex("F5 73 77 63"), zlib.crc32(data[at : at + 16]))
        assert checksum == zlib.crc32(data[at + 20 : at + 20 + length])
        at += 20 + length
        types.append(kind)
    assert (types[0], types[-1]) == (b"PROC", b"OPEN")
    assert set(types) == {b"PROC", b"PATH", b"PEAK", b"DECL", b"STAT", b"STEP", b"OPEN"}


def test_a_run_of_format_1_with_a_shortened_file_opens_whole():
    saved = sw.read_run(FIXTURES / "format-1-ranks")
    assert (saved.complete, [rank.steps.count for rank in saved.ranks]) == (True, [260, 2200])
    steps = saved.read_steps(1)
    assert (steps[0].count > 1, sum(step.work.tokens for step in steps)) == (True, 64 * 2200)
    events = {(each.kind, each.section, each.onset_step) for each in saved.findings}
    assert events >= {("stall", ("data",), 40), ("slowdown", ("forward",), 150)}
    process = saved.processes[0]
    assert {trace.reason for trace in process.read_traces()} == {
        "spike",
        "stall",
        "slowdown",
        "end",
    }
    assert process.read_sensors()[0].values["resident_bytes"] > 1e6
