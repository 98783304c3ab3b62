import asyncio
import time
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import counts, in_threads, near, row

import stepwatch as sw


@pytest.fixture
def loader(clock):
    class Loader:
        def __len__(self):
            return 3

        def __iter__(self):
            for item in range(3):
                clock.advance(0.05)
                yield item

    return Loader()


def durations(recorder):
    return [step.duration_s for step in recorder.recent_steps()]


def test_each_step_keeps_its_duration_work_and_split(rec, clock, spend, loader):
    for item in rec.iterate(loader):
        spend("forward", item + 1)
        clock.advance(0.2)
        rec.work(tokens=10)
        rec.work(tokens=item, samples=2)
        rec.step()
    last = rec.recent_steps()[-1]
    assert (last.index, last.duration_s, last.unattributed_s) == near((2, 3.25, 0.2))
    assert last.split == near({("data",): 0.05, ("forward",): 3})
    assert (last.work.tokens, last.work.samples, last.work.flops) == (12, 2, None)
    steps = rec.snapshot().steps
    assert (steps.count, steps.total_s, steps.tokens_per_s) == near((3, 6.75, 33 / 6.75))
    assert rec.snapshot()["data"].count == 3


def test_data_loading_does_not_read_zero(rec, loader):
    for _ in rec.iterate(loader):
        rec.step()
    assert "data wait 50.0 ms per step" in rec.report_and_reset()
    rec.step()
    assert rec.snapshot().steps.data_wait_s is None
    assert "data wait not measured" in rec.format_table()


def test_a_real_wait_for_data_is_measured():
    recorder = sw.Recorder()
    for _ in recorder.iterate(map(time.sleep, [0.05, 0.05])):
        recorder.step()
    assert recorder.snapshot().steps.data_wait_s > 0.09


def test_time_before_and_between_loops_belongs_to_no_step(rec, spend, loader):
    epoch = rec.iterate(loader)
    assert len(epoch) == 3
    for _ in range(2):
        spend("set-up", 100)
        for _ in epoch:
            rec.step()
    assert durations(rec) == near([0.05] * 6)
    assert "200 s" in row(rec.format_table(), "outside steps")


def test_a_loop_left_by_break_ends_too(rec, spend, loader):
    for _ in range(2):
        for _ in rec.iterate(loader):
            rec.step()
            break
        spend("checkpoint", 100)
    assert durations(rec) == near([0.05] * 2)


def test_an_inner_loop_does_not_restart_the_step(rec, loader):
    for _ in rec.iterate(loader):
        list(rec.iterate(loader, "microbatch"))
        rec.step()
    assert durations(rec) == near([0.2] * 3)


def test_next_works_as_on_an_iterator(rec, loader):
    batches = rec.iterate(loader)
    assert [next(batches), *batches] == [0, 1, 2]
    assert rec.snapshot()["data"].count == 3


def test_peeking_at_a_loader_does_not_empty_later_epochs(rec, loader):
    batches = rec.iterate(loader)
    next(batches)
    list(batches)
    assert list(batches) == [0, 1, 2]


def test_a_loader_that_raises_is_recorded(rec):
    with pytest.raises(ZeroDivisionError):
        list(rec.iterate(1 / n for n in [1, 0]))
    assert counts(rec.snapshot()) == {("data",): 2}


def test_iterate_does_not_keep_a_batch_alive(rec):
    batches = rec.iterate(set() for _ in range(2))
    batch = weakref.ref(next(batches))
    assert batch() is None


def test_iterate_takes_an_async_source(rec, clock, spend):
    async def source():
        for item in range(3):
            await asyncio.sleep(0)
            clock.advance(1)
            yield item

    async def main():
        clock.advance(100)
        async for item in rec.iterate(source()):
            spend("forward", item)
            rec.step()

    asyncio.run(main())
    assert durations(rec) == near([1, 2, 3])
    assert rec.snapshot().steps.split == near({("data",): 3, ("forward",): 3})


def test_begin_step_drops_the_time_and_work_so_far(rec, spend):
    spend("warm-up", 100)
    rec.work(tokens=5)
    rec.begin_step()
    spend("forward", 1)
    rec.step()
    (step,) = rec.recent_steps()
    assert (step.duration_s, step.split, step.work.tokens) == (1, {("forward",): 1}, None)


def test_a_section_round_many_steps_is_split_among_them(rec, clock):
    with rec.section("epoch"):
        for seconds in (1, 2):
            clock.advance(seconds)
            rec.step()
    assert [step.split for step in rec.recent_steps()] == [{("epoch",): 1}, {("epoch",): 2}]


def test_other_threads_are_shown_apart_but_their_work_counts(rec, spend):
    def prefetch():
        rec.add("prefetch", 30)
        rec.work(bytes=64)

    spend("forward", 1)
    in_threads(prefetch)
    rec.step()
    snapshot = rec.snapshot()
    assert (snapshot.steps.split, snapshot.steps.total_s) == ({("forward",): 1}, 1)
    assert snapshot.steps.work.bytes == 64
    assert snapshot["prefetch"].other_threads.total_s == 30
    assert snapshot["prefetch"].stepping_thread.mean_s is None
    assert "30.0 s" in row(snapshot.format_table(), "other threads")


def test_without_steps_their_figures_are_absent(rec):
    steps = rec.snapshot().steps
    assert (steps.count, steps.p50_s, steps.tokens_per_s) == (0, None, None)


def test_only_the_latest_steps_are_kept_one_by_one(rec):
    for _ in range(1500):
        rec.step()
    assert rec.snapshot_and_reset().steps.count == 1500
    recent = rec.recent_steps()
    assert [step.index for step in recent] == list(range(476, 1500))
    assert [step.index for step in recent[-1:-4:-2]] == [1499, 1497]
    with pytest.raises(IndexError):
        recent[-1025]


ACTIONS = st.sampled_from(["enter", "leave", "cancel", "add", "step", "begin_step", "snapshot"])


@given(st.lists(st.tuples(ACTIONS, st.sampled_from("ab"), st.integers(0, 1000)), max_size=40))
def test_the_split_always_adds_up_to_the_step(actions):
    clock = sw.ManualClock()
    recorder = sw.Recorder(clock=clock)
    opened, expected_ms, open_ms = [], [], 0
    recorder.begin_step()
    for action, name, ms in [*actions, ("step", "", 0)]:
        clock.advance(ms / 1000)
        open_ms += ms
        if action == "enter":
            opened.append(recorder.section(name).__enter__())
        elif action == "leave" and opened:
            opened.pop().__exit__(None, None, None)
        elif action == "cancel" and opened:
            opened.pop().cancel()
        elif action == "add":
            recorder.add(name, 0.25)
        elif action == "snapshot":
            recorder.snapshot()
        elif action in ("step", "begin_step"):
            getattr(recorder, action)()
            expected_ms += [open_ms] * (action == "step")
            open_ms = 0

    assert durations(recorder) == near([ms / 1000 for ms in expected_ms])
    whole = recorder.snapshot().steps
    for part, seconds in [
        (whole, whole.total_s),
        *((s, s.duration_s) for s in recorder.recent_steps()),
    ]:
        top_level = sum(share for path, share in part.split.items() if len(path) == 1)
        assert top_level + part.unattributed_s - part.overlap_s == near(seconds)
