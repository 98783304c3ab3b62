import threading

from support import counts, in_threads, near


def test_a_window_has_its_own_extremes(rec, clock):
    rec.add("x", 0.001)
    rec.add("x", 9)
    rec.bump("n")
    clock.advance(50)
    rec.reset()
    rec.add("x", 2)
    clock.advance(5)
    snapshot = rec.snapshot()
    assert (snapshot["x"].count, snapshot["x"].min_s, snapshot["x"].max_s) == near((1, 2, 2))
    assert snapshot.counters.get("n", 0) == 0
    assert snapshot.elapsed_s == near(5)


def test_a_snapshot_does_not_change_later(rec):
    rec.add("x", 1)
    before = rec.snapshot()
    rec.add("x", 1)
    assert (before["x"].count, rec.snapshot()["x"].count) == (1, 2)


def test_a_section_open_during_a_reset_lands_whole_in_the_next_window(rec, clock):
    with rec.section("long"):
        clock.advance(1)
        assert len(rec.snapshot_and_reset()) == 0
        clock.advance(2)
    assert rec.snapshot()["long"].total_s == near(3)


def test_report_and_reset_returns_the_table_and_prints_nothing(rec, capfd):
    rec.add("forward", 1)
    table = rec.report_and_reset(title="epoch 3")
    assert table.startswith("epoch 3\n")
    assert "forward" in table
    assert counts(rec.snapshot()) == {}
    assert tuple(capfd.readouterr()) == ("", "")


def test_each_sample_lands_in_exactly_one_window(rec):
    windows = []
    turn = threading.Barrier(4)

    def record():
        for number in range(20_000):
            rec.add("x", 0.001)
            rec.bump("n")
            if number % 500 == 0:
                turn.wait()
                windows.append(rec.snapshot_and_reset())

    in_threads(record, 4)
    windows.append(rec.snapshot())
    timings = [window["x"] for window in windows if "x" in window]
    assert len(timings) > 10
    assert sum(timing.count for timing in timings) == 80_000
    assert sum(timing.total_s for timing in timings) == near(80)
    assert sum(window.counters.get("n", 0) for window in windows) == 80_000
