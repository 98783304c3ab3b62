import pytest
from support import counts, totals


def test_nothing_is_recorded_while_off(rec, spend):
    rec.set_enabled(False)
    assert not rec.enabled()
    for item in rec.iterate([1]):
        spend("section", item)
        assert list(rec.timed(lambda: (yield 5))()) == [5]
        rec.add("added", 1)
        rec.bump("n")
        rec.gauge("g", 1)
        rec.work(tokens=1)
        rec.step()
    rec.set_enabled(True)
    spend("on", 1)
    assert rec.snapshot().as_dict() == {"calls/on": 1, "time_s/on": 1}


def test_switching_inside_a_section_leaves_the_tree_whole(rec, clock, spend):
    with rec.section("begun on"):
        clock.advance(1)
        rec.set_enabled(False)
    with rec.section("begun off"):
        rec.set_enabled(True)
    spend("next", 2)
    assert totals(rec.snapshot()) == {("begun on",): 1, ("next",): 2}


def test_the_switch_belongs_to_one_recorder(rec):
    other = type(rec)()
    other.set_enabled(False)
    rec.add("x", 1)
    assert counts(rec.snapshot()) == {("x",): 1}


@pytest.mark.parametrize(("value", "on"), [("1", False), ("true", False), ("0", True), ("", True)])
def test_the_environment_overrules_the_program(python, runs, value, on):
    done = python(
        """
        for recorder in (sw, sw.Recorder()):
            recorder.set_enabled(True)
            recorder.start("runs")
            recorder.add("x", 1)
            print(recorder.enabled(), "x" in recorder.snapshot())
        """,
        env={"STEPWATCH_DISABLE": value, "STEPWATCH_DIR": runs},
    )
    assert done.stdout.split() == [str(on)] * 4
    assert runs.exists() == on
