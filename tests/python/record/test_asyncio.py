import asyncio

import pytest
from support import counts, near, totals


@pytest.fixture
def until(clock):
    """Wait for a millisecond of the manual clock. Those waiting longest go last."""
    now = 0

    async def until(ms):
        nonlocal now
        while now < ms:
            seen = now
            for _ in range(10):  # lets every task that is due run before time moves on
                await asyncio.sleep(0)
            if now == seen:
                now += 1
                clock.advance(0.001)

    return until


@pytest.fixture
def span(rec, until):
    async def span(section, start_ms, end_ms):
        await until(start_ms)
        with rec.section(section) if isinstance(section, str) else section:
            await until(end_ms)

    return span


def together(*coroutines):
    async def main():
        await asyncio.gather(*coroutines)

    asyncio.run(main())


def test_the_last_to_start_is_not_taken_as_the_first_to_end(rec, span):
    together(span("a", 0, 30), span("b", 10, 50))
    assert totals(rec.snapshot()) == near({("a",): 0.030, ("b",): 0.040})


def test_one_section_object_serves_overlapping_tasks(rec, span):
    shared = rec.section("shared")
    together(span(shared, 0, 30), span(shared, 10, 50))
    stats = rec.snapshot()["shared"]
    assert (stats.count, stats.min_s, stats.max_s) == near((2, 0.030, 0.040))


def test_each_task_keeps_its_own_parent(rec, span):
    async def request(name, start_ms):
        with rec.section(name):
            await span("query", start_ms, start_ms + 10)
            rec.add("queue", 0.001)

    together(request("a", 5), request("b", 8))
    assert set(rec.snapshot()) == {
        (name, *child) for name in "ab" for child in [(), ("query",), ("queue",)]
    }


def test_concurrent_children_nest_and_count_once_in_self_time(rec, span, until):
    async def parent():
        with rec.section("parent"):
            await asyncio.gather(span("a", 0, 30), span("b", 10, 50))
            await until(60)

    together(parent())
    snapshot = rec.snapshot()
    assert totals(snapshot) == near(
        {("parent",): 0.060, ("parent", "a"): 0.030, ("parent", "b"): 0.040}
    )
    assert snapshot["parent"].self_s == near(0.010)


def test_tasks_nest_under_the_section_round_the_event_loop(rec, span, spend):
    with rec.section("serve"):
        together(span("a", 0, 3), span("b", 1, 5))
    spend("after", 1)
    assert set(rec.snapshot()) == {("serve",), ("serve", "a"), ("serve", "b"), ("after",)}


def test_a_task_that_outlives_its_creator_moves_up(rec, span):
    async def main():
        with rec.section("outer"):
            with rec.section("creator"):
                task = asyncio.create_task(span("late", 5, 10))
            await task

    together(main())
    assert set(rec.snapshot()) == {("outer",), ("outer", "creator"), ("outer", "late")}


def test_a_cancelled_task_is_recorded(rec, span, until):
    async def main():
        task = asyncio.create_task(span("slow", 0, 1000))
        await until(7)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    together(main())
    assert totals(rec.snapshot()) == near({("slow",): 0.007})


def test_concurrent_tasks_show_as_overlap_in_a_step(rec, clock, span):
    rec.begin_step()
    together(span("a", 0, 30), span("b", 10, 50))
    clock.advance(0.005)
    rec.step()
    (step,) = rec.recent_steps()
    assert step.split == near({("a",): 0.030, ("b",): 0.040})
    assert (step.duration_s, step.overlap_s, step.unattributed_s) == near((0.055, 0.020, 0.005))


def test_thousands_of_tasks_make_one_path(rec):
    @rec.timed
    async def request():
        await asyncio.sleep(0)

    together(*(request() for _ in range(5000)))
    assert counts(rec.snapshot()) == {("request",): 5000}


def test_work_sent_to_a_thread_is_recorded(rec, spend):
    async def main():
        with rec.section("request"):
            await asyncio.to_thread(spend, "blocking", 1)

    together(main())
    assert totals(rec.snapshot()) == near({("request",): 1, ("blocking",): 1})
