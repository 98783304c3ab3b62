"""Files as a later release might write them, built by hand from docs/reference/format.md."""

import struct

import pytest
from chunks import chunk, fields
from simulated import of_kind, only
from support import near, totals

import stepwatch as sw

SECOND = 10**9
SECTION, OPERATION, PASS, NEW_KIND = 0, 1, 3, 40
MORE = b"\x07 fields of a later release"


def tally(ns, count=1):
    shift = ns.bit_length() - 7
    return (ns * count, ns * count, ns, ns, [(64 * shift + (ns >> shift), count)])


NO_TALLY = (0, 0, 0, 0, [])


def row(count, ns, *, index=0, work=0, shares=()):
    slowest = (0, ns) if count > 1 else ()
    return (2 * index, count, 0, count * ns, 0, 0, slowest, work, list(shares), [])


def paths(*entries):
    """They are numbered from 2. Each is a parent, a name and a kind."""
    listed = [(parent, 0, name, kind) for parent, name, kind in entries]
    return "PATH", (1, [(0, 0, "(overflow)", SECTION), *listed])


def statistics(sections=(), *, steps=0, work=0, shares=(), device=(), drops=(), metered=()):
    """Each step takes a second."""
    durations = tally(SECOND, steps) if steps else NO_TALLY
    wall = steps * SECOND
    return "STAT", (
        ([(0, path, each) for path, each in sections], [], [("seen", 5, 0.0)], []),
        (durations, row(steps, SECOND, work=work, shares=shares), wall, wall),
        (list(device), [], [], [], 0),
        list(drops),
        (0, 0, 0, 0),
        list(metered),
        (0, 0, 0, 0, [], 0, 0),
        (0, 0),
        (0, NO_TALLY, [], []),
        (NO_TALLY, row(0, 0), 0, [], [], 0),
        (0, 0, NO_TALLY, 0),
        (*[0] * 6, 0, 0),
    )


def status(*, ended=1, open_sections=()):
    return "OPEN", (1e9 + 200, 200 * SECOND, ended, list(open_sections), 0, 4097, 0)


@pytest.fixture
def read(tmp_path):
    def read(*chunks, last=None, more=b"", whole=True):
        process = ("PROC", ("later", "host", 7, 1, 0, 0, "", 1e9, 0, ["train"], ["new_definition"]))
        data = b"\x89STEPW\r\n" + struct.pack("<I", 1)
        for tag, values in (process, *chunks, last or status()):
            data += chunk(tag, fields(values) + more)
        (tmp_path / "later.stepwatch").write_bytes(data)
        saved = sw.read_run(tmp_path)
        assert (of_kind(saved, "damaged_file") == []) == whole
        assert saved.format_report()
        return saved

    return read


def readings(sensors):
    """Two seconds in which one core was busy, with 4,096 bytes resident."""

    def values(cpu_us):
        return [cpu_us + 1, *[0] * 7, 4097, *[0] * 7, 99, 99][:sensors]

    return "SENS", [(SECOND, values(0)), (3 * SECOND, values(2_000_000))]


def trace(*events):
    return "TRAC", ("asked", 4, [(3, 0, SECOND, 0b101)], ["stream"], list(events), 0, 0)


def slowdown(onset, *, scope=0, moved=()):
    before = row(10, SECOND // 2, index=onset - 10, shares=[(1, 5 * SECOND, 10)])
    during = row(10, SECOND, index=onset, shares=[(1, 10 * SECOND, 10)])
    return (onset, 1, onset + 10, 2.0, 2.0, 2 * scope, before, during, 10.0, 0, 1, list(moved))


def spikes(stage):
    return (["forward"], ["forward"], stage, 1, 3, 5, 8, 4.0, 1.0, 9.0, [5, 8, 15])


def shortened(*, slowdowns=(), spike_groups=()):
    """A run whose steps were merged, so that its findings come from its DIAG."""
    shares = [(1, 100 * SECOND, 100)]
    stall = (90, 30.0, 1.0, 0, ["forward"], 30.0)
    tails = (0, 0, 0, 0) * len(slowdowns)
    return (
        paths((0, "forward", SECTION)),
        statistics([(2, tally(SECOND, 100))], steps=100, shares=shares),
        ("STEP", ([row(100, SECOND, shares=shares)], 0, 0)),
        ("DIAG", (0, 0.0, 10.0, 29.0, 1, list(slowdowns), list(spike_groups), [stall], tails)),
    )


def test_fields_at_the_end_of_every_kind_of_chunk_are_skipped(read):
    chunks = (
        *shortened(slowdowns=[slowdown(20)], spike_groups=[spikes(0)]),
        ("PEAK", ("GPU", "bf16", "table", "", "", "", "", 1 << 6, 10**12, 1, 0)),
        ("DECL", ([], 0, 0, [], [], "", 0, 0, 0)),
        readings(16),
        trace((2, 0, 2, 0, SECOND)),
    )
    today = read(*chunks).to_json()
    later = read(*chunks, ("NEXT", "a new kind"), more=MORE)
    assert later.to_json() == today
    (process,) = later.processes
    assert (only(later, "slowdown").onset_step, later.snapshot["forward"].count) == (20, 100)
    assert (len(process.read_sensors()), len(process.read_traces()[0].events)) == (1, 1)


@pytest.mark.parametrize("sensors", [9, 16, 18])
def test_a_reading_may_have_more_sensors_or_fewer(read, sensors):
    (sample,) = read(readings(sensors)).processes[0].read_sensors()
    assert (sample.time_s, sample.values) == (3, {"cpu_cores": near(1), "resident_bytes": 4096})


def test_new_amounts_and_forms_of_work_are_skipped(read):
    # Tokens are a number and samples text. After the known amounts: a number, a real, text.
    work = (1 | 3 << 4 | 2 << 6 | 1 << 40 | 2 << 42 | 3 << 44, 64, "new", 2.5, 7, -1.0, "new")
    shares = [(1, SECOND, 1)]
    saved = read(
        paths((0, "forward", SECTION)),
        statistics([(2, tally(SECOND))], steps=1, work=work, shares=shares),
        ("STEP", ([row(1, SECOND, work=work, shares=shares)], 0)),
    )
    (step,) = saved.processes[0].read_steps()
    for found in (step.work, saved.snapshot.steps.work):
        assert (found.tokens, found.samples, found.flops, found.bytes) == (64, None, 2.5, None)
    assert step.split == {("forward",): 1}


def test_new_kinds_of_drop_are_skipped(read):
    snapshot = read(statistics(drops=[3, *[0] * 9, 77])).snapshot
    assert {name: count for name, count in snapshot.dropped.items() if count} == {
        "invalid_names": 3
    }
    assert snapshot.counters == {"seen": 5}


def test_new_bits_of_flags_are_ignored(read):
    saved = read(
        statistics(steps=2),
        ("STEP", ([row(1, SECOND), row(1, SECOND)], 8, 16)),
        trace(),
        last=status(ended=2),
    )
    (process,) = saved.processes
    assert [step.duration_s for step in process.read_steps()] == [1, 1]
    (traced,) = process.read_traces()[0].steps
    assert (traced.normal, traced.partial, process.ended) == (True, False, False)


def test_a_path_of_a_new_kind_is_in_no_figure(read):
    shares = [(1, SECOND // 2, 1), (0, SECOND // 4, 1), (0, SECOND // 8, 1)]
    sections = [(2, tally(SECOND // 2)), (3, tally(SECOND // 4)), (4, tally(SECOND // 8))]
    saved = read(
        paths((0, "new", NEW_KIND), (0, "forward", SECTION), (2, "inside", OPERATION)),
        statistics(
            sections,
            steps=1,
            shares=shares,
            device=[(2, tally(SECOND)), (3, tally(SECOND))],
            metered=[(2, 1, 1 << 6, 500, SECOND, 0)],
        ),
        ("STEP", ([row(1, SECOND, shares=shares)], 0)),
        trace((2, 0, 2, 0, SECOND), (3, 0, 0, 2 * SECOND, SECOND)),
        last=status(open_sections=[(2, 1, 1, SECOND), (3, 1, 1, SECOND)]),
    )
    known = {("forward",): 0.25, ("new", "inside"): 0.125}
    (process,) = saved.processes
    assert totals(saved.snapshot) == process.read_steps()[0].split == known
    assert (saved.snapshot["forward"].device.total_s, saved.snapshot.profile) == (1, None)
    assert [(each.path, each.start_s) for each in process.read_traces()[0].events] == [
        (("forward",), 1)
    ]
    assert [each.path for each in process.open_sections] == [("forward",)]


def test_a_pass_of_a_new_phase_is_not_taken_for_decoding(read):
    saved = read(
        paths(
            (0, "decode", PASS), (2, "mlp", OPERATION), (0, "verify", PASS), (4, "mlp", OPERATION)
        ),
        statistics([(path, tally(path * SECOND)) for path in (2, 3, 4, 5)]),
    )
    decode = saved.snapshot.profile.decode
    assert (decode.sampled.count, decode.sampled.total_s) == (1, 2)
    assert decode.operations["mlp"].total_s == 3
    assert saved.snapshot["verify", "mlp"].total_s == 5


def test_a_new_role_is_other_and_new_thresholds_are_skipped(read):
    thresholds = [0.5, 1.5, 2.0, 0.25, 0.125, 42.0]
    profile = read(
        paths((0, "lm_head", OPERATION), (0, "mix", OPERATION)),
        ("DECL", ([("lm_head", 9), ("mix", 3)], 13, 0, thresholds, [], "", 0, 0)),
        statistics([(2, tally(SECOND)), (3, tally(SECOND))]),
    ).snapshot.profile
    roles = {name: operation.role for name, operation in profile.operations.items()}
    assert roles == {"lm_head": "other", "mix": "matmul"}
    assert (profile.num_layers, profile.thresholds.max_overhead) == (12, 0.125)


def test_a_new_kind_of_trace_event_is_skipped_and_the_next_is_placed_from_it(read):
    events = (2, 7, 2 * 5, 2 * SECOND, SECOND), (2, 0, 2 * 1, 4 * SECOND, SECOND // 2)
    (saved,) = read(paths((0, "forward", SECTION)), trace(*events)).processes[0].read_traces()
    assert [(each.thread, each.start_s, each.duration_s) for each in saved.events] == [(6, 3, 0.5)]


def test_a_slowdown_of_a_new_scope_is_skipped_and_its_time_stays_lost(read):
    saved = read(*shortened(slowdowns=[slowdown(20, scope=4), slowdown(60)]))
    found = only(saved, "slowdown")
    assert (found.onset_step, found.end_step, found.ratio) == (60, 70, 2)
    assert (only(saved, "stall").onset_step, saved.goodput.slowdowns_s) == (90, 10)


def test_the_move_of_a_new_sensor_is_skipped(read):
    moved = [(16, 1.0, 9.0), (9, 1900.0, 900.0)]
    message = only(read(*shortened(slowdowns=[slowdown(20, moved=moved)])), "slowdown").message
    assert "from 1,900 to 900 MHz" in message
    known = read(*shortened(slowdowns=[slowdown(20, moved=moved[1:])]))
    assert message == only(known, "slowdown").message


def test_spikes_in_a_new_stage_are_in_none(read):
    later = only(read(*shortened(spike_groups=[spikes(8)])), "spike")
    assert (later.section, later.onset_step) == (("forward",), 5)
    assert later.message == only(read(*shortened(spike_groups=[spikes(0)])), "spike").message


@pytest.mark.parametrize(
    ("chunk", "fault"),
    [
        (("SENS", (1, SECOND, 2, 1, b"\x80")), "ends too soon"),
        (("STEP", [row(1, SECOND, work=(2, -1.0))]), "work is out of range"),
        (("STEP", [row(1, SECOND, work=(3 << 12, 99))]), "length is out of range"),
        (paths((5, "orphan", NEW_KIND)), "parent is out of range"),
        (("PATH", (16386, [(0, 0, "far", SECTION)])), "path is out of range"),
        (("DIAG", (0, float("nan"))), "not finite"),
        (("DECL", ([], 0, 2, 1.0, [], [])), "presence is out of range"),
    ],
)
def test_a_corrupt_payload_is_still_damage(read, chunk, fault):
    saved = read(chunk, statistics(), whole=False)
    assert fault in only(saved, "damaged_file").message
    assert saved.snapshot.counters == {"seen": 5}
