import json

import numpy as np
from support import near


def test_whole_amounts_stay_exact(rec):
    rec.bump("bytes", 2**60)
    rec.bump("bytes")
    assert rec.snapshot().counters == {"bytes": 2**60 + 1}


def test_whole_and_fractional_amounts_add_up(rec):
    rec.bump("x", 2)
    rec.bump("x", amount=0.5)
    assert rec.snapshot().counters == {"x": 2.5}


def test_numpy_scalars_are_numbers(rec):
    rec.bump("whole", np.int64(3))
    rec.bump("real", np.float32(0.5))
    rec.add("time", np.float32(0.25), layer=np.int32(1))
    assert rec.snapshot().counters == {"whole": 3, "real": 0.5}
    assert rec.snapshot()["time"].per_layer[1].total_s == 0.25


def test_a_gauge_keeps_its_latest_value(rec):
    rec.gauge("loss", 3)
    rec.gauge("loss", -1.5)
    assert rec.snapshot().gauges == {"loss": -1.5}


def test_a_hit_and_miss_pair_is_also_a_rate(rec):
    rec.bump("cache_hit", 3)
    rec.bump("cache_miss")
    rec.bump("idle_hit", 0)
    rec.bump("idle_miss", 0)
    assert rec.snapshot().rates == {"cache_hit_rate": 0.75}


def test_a_counter_does_not_overwrite_a_timer_of_the_same_name(rec):
    rec.add("x", 1.5)
    rec.bump("x", 7)
    rec.gauge("x", 9)
    snapshot = rec.snapshot()
    assert (snapshot["x"].total_s, snapshot.counters["x"]) == (1.5, 7)
    assert snapshot.as_dict() == {"time_s/x": 1.5, "calls/x": 1, "counter/x": 7, "gauge/x": 9}


def test_the_flat_dict_holds_steps_and_only_what_was_measured(rec, spend):
    spend("forward", 2)
    rec.work(tokens=100)
    rec.step()
    flat = json.loads(json.dumps(rec.snapshot().as_dict(), allow_nan=False))
    assert flat["step/tokens_per_s"] == near(50)
    assert [type(flat[key]) for key in ("step/count", "step/tokens", "calls/forward")] == [int] * 3
    assert not [key for key in flat if "samples" in key]
