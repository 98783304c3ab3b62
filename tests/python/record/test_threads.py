import threading
from concurrent.futures import ThreadPoolExecutor

from support import counts, in_threads, near, totals


def test_a_thread_does_not_nest_under_the_one_that_started_it(rec, spend):
    with rec.section("main"):
        in_threads(lambda: spend("worker", 1))
    assert counts(rec.snapshot()) == {("main",): 1, ("worker",): 1}


def test_threads_that_come_and_go_lose_nothing(rec):
    def record():
        with rec.section("job"):
            rec.add("part", 0.5)
        rec.bump("jobs")

    for _ in range(50):
        in_threads(record, 4)
    snapshot = rec.snapshot()
    assert counts(snapshot) == {("job",): 200, ("job", "part"): 200}
    assert (snapshot["job", "part"].total_s, snapshot.counters["jobs"]) == (100, 200)


def test_one_section_object_serves_overlapping_threads(rec, clock):
    shared = rec.section("shared")
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with shared:
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=second)
    with shared:
        clock.advance(1)
        thread.start()
        entered.wait()
        clock.advance(2)
    clock.advance(4)
    may_leave.set()
    thread.join()
    stats = rec.snapshot()["shared"]
    assert (stats.count, stats.min_s, stats.max_s) == near((2, 3, 6))


def test_a_generator_may_be_resumed_by_another_thread(rec, clock):
    @rec.timed
    def produce():
        for item in range(2):
            clock.advance(1)
            yield item

    generator = produce()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(next, generator).result() == 0
    assert list(generator) == [1]
    assert totals(rec.snapshot()) == near({("produce",): 2})


def test_a_section_ended_by_another_thread_does_not_adopt_later_ones(rec, clock, spend):
    section = rec.section("handed over").__enter__()
    clock.advance(1)
    in_threads(lambda: section.__exit__(None, None, None))
    spend("next", 2)
    assert totals(rec.snapshot()) == near({("handed over",): 1, ("next",): 2})
