import json
import math

import pytest
from support import counts, kinds

import stepwatch as sw

WRONG_TYPES = {
    "bytes as a name": lambda rec: rec.section(b"x"),
    "no name": lambda rec: rec.section(),
    "a positional layer": lambda rec: rec.section("x", 1),
    "a fractional layer": lambda rec: rec.section("x", layer=1.5),
    "an unknown keyword": lambda rec: rec.section("x", level=1),
    "a name given twice": lambda rec: rec.bump("x", name="y"),
    "text as a time": lambda rec: rec.add("x", "1"),
    "None as an amount": lambda rec: rec.bump("x", None),
    "a list as a gauge": lambda rec: rec.gauge("x", [1]),
    "positional work": lambda rec: rec.work(5),
    "text as work": lambda rec: rec.work(tokens=1, samples="5"),
    "an argument to step": lambda rec: rec.step(1),
    "timing a number": lambda rec: rec.timed(5),
    "a number as a loop's name": lambda rec: rec.iterate([], 5),
    "None as a folder": lambda rec: rec.start(None),
}


def warnings(capfd):
    lines = capfd.readouterr().err.splitlines()
    assert all(line.startswith("stepwatch: ") for line in lines)
    return lines


@pytest.mark.parametrize("case", WRONG_TYPES)
def test_a_wrong_type_raises_and_records_nothing(rec, case):
    with pytest.raises(TypeError):
        WRONG_TYPES[case](rec)
    assert rec.snapshot().as_dict() == {}


@pytest.mark.parametrize("layer", [-1, 2**31, 2**80])
def test_a_layer_out_of_range_is_refused(rec, layer):
    with pytest.raises(ValueError, match="layer"):
        rec.section("x", layer=layer)


@pytest.mark.parametrize("value", [-1, -0.5, math.nan, math.inf])
def test_a_bad_value_is_a_counted_drop_with_one_warning(rec, capfd, value):
    for amount in (2, value):
        rec.add("x", amount)
        rec.bump("n", amount)
        rec.work(tokens=amount)
    rec.step()
    snapshot = rec.snapshot()
    assert (snapshot["x"].count, snapshot["x"].total_s) == (1, 2)
    assert snapshot.counters["n"] == snapshot.steps.work.tokens == 2
    assert snapshot.dropped["invalid_values"] == 3
    assert kinds(snapshot) == ["invalid_value"]
    assert "Dropped 3" in snapshot.format_table()
    (warning,) = warnings(capfd)
    assert '"x"' in warning


def test_a_loss_that_became_nan_is_shown_and_json_stays_valid(rec, runs):
    rec.start(runs)
    rec.gauge("loss", 2)
    rec.gauge("loss", math.nan)
    rec.stop()
    assert math.isnan(rec.snapshot().gauges["loss"])
    assert json.loads(sw.read_run(runs).to_json())["gauges"] == {"loss": None}


@pytest.mark.parametrize("name", ["", "x" * 257, "é" * 10**6, "\udcff"], ids=len)
def test_a_bad_name_keeps_its_time_under_a_stand_in(rec, spend, capfd, name):
    spend(name, 1)
    rec.add(name, 2)
    rec.bump(name)
    snapshot = rec.snapshot()
    assert counts(snapshot) == {("(invalid name)",): 2}
    assert snapshot["(invalid name)"].total_s == 3
    assert snapshot.dropped["invalid_names"] == 3
    (warning,) = warnings(capfd)
    assert len(warning) < 300


def test_the_longest_name_is_kept(rec):
    rec.add("x" * 256, 1)
    assert "x" * 256 in rec.snapshot()


def test_a_new_name_on_every_call_ends_in_one_overflow_row(rec, capfd):
    for number in range(20_000):
        rec.add(f"request {number}", 1)
    rec.add("request 0", 1)
    snapshot = rec.snapshot()
    assert len(snapshot) <= 16_385
    assert sum(counts(snapshot).values()) == 20_001
    assert snapshot["request 0"].count == 2
    assert snapshot["(overflow)"].count == snapshot.dropped["over_limit"]
    assert kinds(snapshot) == ["overflow"]
    assert len(warnings(capfd)) == 1


def test_a_new_counter_on_every_call_is_bounded(rec, capfd):
    for number in range(5000):
        rec.bump(f"request {number}")
    snapshot = rec.snapshot()
    assert len(snapshot.counters) <= 4096
    assert len(snapshot.counters) + snapshot.dropped["over_limit"] == 5000
    assert len(warnings(capfd)) == 1


def test_deep_recursion_overflows_and_comes_back(rec, spend):
    @rec.timed
    def descend(depth):
        return depth and descend(depth - 1)

    descend(199)
    spend("after", 1)
    snapshot = rec.snapshot()
    assert max(map(len, snapshot)) == 128
    assert snapshot.dropped["over_limit"] == 72
    assert "after" in snapshot


def test_quiet_drops_are_still_counted(rec, capfd, monkeypatch):
    monkeypatch.setenv("STEPWATCH_QUIET", "1")
    rec.add("x", -1)
    assert rec.snapshot().dropped["invalid_values"] == 1
    assert warnings(capfd) == []
