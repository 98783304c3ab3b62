import gc
import time

import pytest
from support import counts, near, totals

import stepwatch as sw


def test_nested_sections_have_total_and_self_time(rec, clock, spend):
    with rec.section("forward"):
        clock.advance(0.001)
        spend("attention", 0.002)
        spend("attention", 0.006)
    snapshot = rec.snapshot()
    assert counts(snapshot) == {("forward",): 1, ("forward", "attention"): 2}
    assert (snapshot["forward"].total_s, snapshot["forward"].self_s) == near((0.009, 0.001))
    inner = snapshot["forward", "attention"]
    assert (inner.min_s, inner.mean_s, inner.max_s) == near((0.002, 0.004, 0.006))
    assert inner.self_s == inner.total_s == near(0.008)


def test_a_name_may_hold_a_slash(rec, spend):
    spend("a/b", 1)
    with rec.section("a"):
        spend("b", 2)
    snapshot = rec.snapshot()
    assert totals(snapshot) == near({("a/b",): 1, ("a",): 2, ("a", "b"): 2})
    assert sorted(key for key in snapshot.as_dict() if key.startswith("calls")) == [
        "calls/a",
        "calls/a/b",
        "calls/a\\/b",
    ]


def test_names_are_compared_by_their_text(rec, spend):
    for number in range(100):
        spend(f"größe {number % 2}", 1)  # a new object each time, often at the same address
    assert counts(rec.snapshot()) == {("größe 0",): 50, ("größe 1",): 50}


def test_layers_share_a_path_and_are_also_kept_apart(rec, spend):
    for layer, seconds in [(0, 1), (3, 2), (3, 4), (None, 8)]:
        with rec.section("block", layer=layer):
            spend("mlp", seconds)
    snapshot = rec.snapshot()
    assert totals(snapshot) == near({("block",): 15, ("block", "mlp"): 15})
    per_layer = snapshot["block"].per_layer
    assert {layer: timing.total_s for layer, timing in per_layer.items()} == near({0: 1, 3: 6})


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_a_section_that_raises_is_recorded_and_the_exception_passes_on(rec, clock, spend, kind):
    def fail():
        with rec.section("outer"), rec.section("inner"):
            clock.advance(2)
            raise kind("boom")

    with pytest.raises(kind, match="boom"):
        fail()
    spend("after", 1)
    assert totals(rec.snapshot()) == near({("outer",): 2, ("outer", "inner"): 2, ("after",): 1})


@pytest.mark.parametrize("reuse", [False, True])
def test_recursion_counts_each_second_once_in_self_time(rec, clock, reuse):
    kept = rec.section("f")

    def descend(depth):
        with kept if reuse else rec.section("f"):
            clock.advance(1)
            if depth > 1:
                descend(depth - 1)

    descend(3)
    snapshot = rec.snapshot()
    assert totals(snapshot) == near({("f",): 3, ("f", "f"): 2, ("f", "f", "f"): 1})
    assert [snapshot[path].self_s for path in snapshot] == near([1, 1, 1])


def test_a_kept_section_nests_where_it_is_entered(rec, clock):
    kept = rec.section("kept")
    clock.advance(100)
    with kept:
        clock.advance(1)
    with rec.section("outer"), kept:
        clock.advance(2)
    assert totals(rec.snapshot()) == near({("kept",): 1, ("outer",): 2, ("outer", "kept"): 2})


def test_a_cancelled_section_leaves_its_time_with_its_parent(rec, clock, spend):
    with rec.section("outer"):
        with rec.section("attempt") as attempt:
            clock.advance(1)
            attempt.cancel()
        spend("next", 2)
    snapshot = rec.snapshot()
    assert totals(snapshot) == near({("outer",): 3, ("outer", "next"): 2})
    assert snapshot["outer"].self_s == near(1)


def test_cancelling_a_reentered_section_spares_its_outer_call(rec, clock):
    kept = rec.section("f")
    with kept:
        with kept:
            clock.advance(1)
            kept.cancel()
        clock.advance(2)
    assert totals(rec.snapshot()) == near({("f",): 3})


def test_a_section_dropped_while_open_adopts_nothing(rec, spend):
    rec.section("lost").__enter__()
    spend("next", 1)
    assert counts(rec.snapshot()) == {("next",): 1}


def test_sections_may_end_out_of_order(rec, clock, spend):
    first, second = rec.section("first").__enter__(), rec.section("second").__enter__()
    clock.advance(1)
    first.__exit__(None, None, None)
    clock.advance(2)
    second.__exit__(None, None, None)
    spend("next", 4)
    assert totals(rec.snapshot()) == near({("first",): 1, ("first", "second"): 3, ("next",): 4})


def test_add_is_a_child_of_the_open_section(rec, clock):
    with rec.section("outer"):
        clock.advance(3)
        rec.add("kernel", 1, layer=2)
    snapshot = rec.snapshot()
    assert snapshot["outer"].self_s == near(2)
    assert snapshot["outer", "kernel"].per_layer[2].total_s == near(1)


def test_self_time_is_never_negative(rec, clock):
    with rec.section("outer"):
        clock.advance(1)
        rec.add("kernel", 5)
    assert rec.snapshot()["outer"].self_s == 0


def test_what_has_not_finished_is_absent(rec):
    with rec.section("open"):
        snapshot = rec.snapshot()
    assert "open" not in snapshot
    assert snapshot.get("open") is None
    assert len(snapshot) == 0
    with pytest.raises(KeyError, match="open"):
        snapshot["open"]


def test_recorders_share_nothing(rec, spend):
    sw.reset()
    other = sw.Recorder()
    with sw.section("global"), other.section("other"):
        spend("own", 1)
    assert [list(each.snapshot()) for each in (sw, other, rec)] == [
        [("global",)],
        [("other",)],
        [("own",)],
    ]


def test_sections_and_statistics_outlive_their_recorder():
    recorder = sw.Recorder()
    recorder.add("x", 2)
    stats, section = recorder.snapshot()["x"], recorder.section("late")
    del recorder
    gc.collect()
    with section:
        assert stats.total_s == 2


def test_the_real_clock_agrees_with_pythons():
    recorder = sw.Recorder()
    start = time.perf_counter()
    with recorder.section("sleep"):
        time.sleep(0.05)
    around = time.perf_counter() - start
    assert 0.045 < recorder.snapshot()["sleep"].total_s < around * 1.1
