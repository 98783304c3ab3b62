"""Starting, stopping and recording operations, and what the report makes of them."""

import asyncio
import gc
import json
import random
import threading
import weakref

import pytest
from doubles import ScriptedEvents
from hypothesis import given
from hypothesis import strategies as st
from support import counts, in_threads, near, row, violated

import stepwatch as sw


def times(table):
    return {
        name: (op.count, near(op.total_s), near(op.own_s)) for name, op in table.operations.items()
    }


@pytest.fixture
def play(profiler, clock):
    """ "+a" starts a, "-a" stops it, ">a" laps to it, and a number lets that many seconds pass."""

    def play(script):
        calls = {"+": profiler.start, "-": profiler.stop, ">": profiler.lap}
        for word in script.split():
            if word[0] in calls:
                calls[word[0]](word[1:] or None)
            else:
                clock.advance(float(word))
        return profiler.report()

    return play


def test_an_operation_has_its_statistics_in_all_and_for_each_layer(profiler):
    profiler.set_num_layers(3)
    for layer, seconds in [(0, 0.001), (0, 0.002), (2, 0.006)]:
        profiler.set_current_layer(layer)
        profiler.record("attention", seconds)
    profiler.set_current_layer(None)
    profiler.record("attention", 0.003)
    profiler.record("rope", 0.001, layer=1)
    report = profiler.report()
    op = report.operations["attention"]
    assert (op.count, op.total_s, op.mean_s) == (4, near(0.012), near(0.003))
    assert (op.min_s, op.max_s) == (0.001, 0.006)
    assert op.percentile(50) == pytest.approx(0.002, rel=0.01)
    assert {at: (one.count, one.total_s) for at, one in op.per_layer.items()} == {
        0: (2, near(0.003)),
        2: (1, near(0.006)),
    }
    assert (report.num_layers, list(report.operations["rope"].per_layer)) == (3, [1])


def test_an_operation_keeps_the_layer_of_its_start(profiler):
    profiler.set_current_layer(4)
    profiler.start("block")
    profiler.set_current_layer(5)
    profiler.stop("block")
    assert list(profiler.report().operations["block"].per_layer) == [4]


def test_the_report_ranks_operations_and_says_what_its_total_is(profiler, infer):
    profiler.record("small", 1)
    profiler.record("large", 3)
    profiler.set_tokens(8)
    report = profiler.report()
    assert (report.total_s, report.total_source, report.tokens_per_s) == (4, "operations", 2)
    assert report.hottest().name == "large"
    assert [op.name for op in report.sorted_by_time()] == ["large", "small"]
    assert report.percentage_breakdown() == {"large": 75, "small": 25}
    assert "the sum of the operations" in str(report)
    report = infer(5, small=0.5)
    assert (report.total_s, report.total_source, report.tokens_per_s) == (5, "span", 1.6)
    assert report.percentage_breakdown() == {"large": 60, "small": 30}
    assert row(str(report), "unattributed").split()[1] == "10.0%"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("+a 1 +b 2 -b 4 -a", {"a": (1, 7, 5), "b": (1, 2, 2)}),
        ("+a 1 +b 2 -a 4 -b", {"a": (1, 3, 1), "b": (1, 6, 6)}),
        ("+a 1 +b 2 -a 4 +c 8 -b 16 -c", {"a": (1, 3, 1), "b": (1, 14, 6), "c": (1, 24, 24)}),
        ("+a 1 +a 2 -a 4 -a", {"a": (2, 9, 7)}),
        (">a 1 >b 2 >a 4 -", {"a": (2, 5, 5), "b": (1, 2, 2)}),
        ("+layer +a 1 >b 2 -b 4 -layer", {"layer": (1, 7, 4), "a": (1, 1, 1), "b": (1, 2, 2)}),
    ],
)
def test_operations_nest_overlap_recurse_and_lap(play, script, expected):
    report = play(script)
    assert times(report) == expected
    assert violated(report) == []


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.integers(0, 9)), max_size=40))
def test_in_any_order_totals_are_exact_and_each_moment_counts_once(moves):
    clock = sw.ManualClock()
    rec = sw.Recorder(clock=clock)
    profiler = sw.Profiler(recorder=rec)
    rec.begin_step()
    now, busy, starts, totals = 0, 0, {name: [] for name in "abc"}, {}
    closing = [(name, False, 1) for name, _, _ in moves]
    for name, starting, seconds in moves + closing:
        if starting:
            profiler.start(name)
            starts[name].append(now)
        elif starts[name]:
            profiler.stop(name)
            totals[name] = totals.get(name, 0) + now - starts[name].pop()
        clock.advance(seconds)
        now += seconds
        busy += seconds if any(starts.values()) else 0
    rec.step()
    report, steps = profiler.report(), rec.snapshot().steps
    assert {name: op.total_s for name, op in report.operations.items()} == totals
    assert (report.covered_s, violated(report)) == (busy, [])
    assert (steps.unattributed_s, steps.overlap_s) == (now - busy, 0)


def test_overlaps_in_ever_new_orders_do_not_use_up_the_paths(rec, clock, profiler):
    starts, total = {}, 0
    for now, name in enumerate(random.Random(0).choices("abcdefghij", k=60_000)):
        if name in starts:
            profiler.stop(name)
            total += now - starts.pop(name)
        else:
            profiler.start(name)
            starts[name] = now
        clock.advance(1)
    report = profiler.report()
    assert sum(op.total_s for op in report.operations.values()) == total
    assert (report.dropped, len(rec.snapshot()) < 2100) == (0, True)


def test_a_block_is_timed_from_each_entry_and_a_coroutine_until_its_end(profiler, clock):
    block = profiler.section("block")
    for _ in range(2):
        clock.advance(10)
        with block:
            clock.advance(1)

    async def fetch():
        await asyncio.sleep(0)
        clock.advance(4)
        return 7

    assert asyncio.run(profiler.measure("fetch", fetch)) == 7
    assert times(profiler.report()) == {"block": (2, 2, 2), "fetch": (1, 4, 4)}


def test_profilers_inside_each_other_keep_their_own_figures(rec, clock, profiler):
    inner = sw.Profiler(recorder=rec)
    profiler.start_inference()
    profiler.start("model")
    inner.start_inference()
    inner.start("mlp")
    profiler.measure("copy", clock.advance, 1)
    clock.advance(2)
    inner.stop("mlp")
    inner.stop_inference()
    inner.start("idle")
    profiler.lap("sample")
    inner.stop("idle")
    clock.advance(4)
    profiler.stop()
    profiler.stop_inference()
    outer = profiler.report()
    assert times(outer) == {"model": (1, 3, 2), "copy": (1, 1, 1), "sample": (1, 4, 4)}
    assert times(inner.report()) == {"mlp": (1, 3, 3), "idle": (1, 0, 0)}
    assert (inner.report().total_source, violated(outer), violated(inner.report())) == (
        "span",
        [],
        [],
    )


def test_an_operation_of_a_cancelled_task_catches_no_later_task(rec, profiler):
    async def stuck():
        profiler.start("abandoned")
        await asyncio.Event().wait()

    async def handler():
        with rec.section("handler"):
            await asyncio.sleep(0)

    async def main():
        for _ in range(20):
            task = asyncio.create_task(stuck())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            del task
            gc.collect(0)
        await asyncio.gather(*(handler() for _ in range(100)))
        for _ in range(200):
            profiler.start("forgotten")

    asyncio.run(main())
    assert (counts(rec.snapshot()), profiler.report().dropped) == ({("handler",): 100}, 0)
    assert '"abandoned" had 20 starts' in profiler.report().violations[0].message


def test_an_operation_may_outlive_the_section_round_its_start(rec, clock, profiler):
    with rec.section("launch"):
        profiler.start("copy")
        clock.advance(1)
    clock.advance(2)
    profiler.stop("copy")
    assert times(profiler.report()) == {"copy": (1, 3, 3)}
    assert rec.snapshot()["launch"].total_s == 1


def test_measure_gives_the_result_and_times_a_failure_too(profiler, clock):
    assert profiler.measure("sum", sum, [1, 2], start=4) == 7
    with pytest.raises(ZeroDivisionError):
        profiler.measure("fail", lambda: clock.advance(2) or 1 / 0)
    assert times(profiler.report()) == {"sum": (1, 0, 0), "fail": (1, 2, 2)}


def test_a_disabled_profiler_does_nothing_and_says_so(rec, capfd):
    profiler = sw.Profiler(enabled=False, recorder=rec)
    profiler.start_inference()
    profiler.lap("a")
    profiler.stop("never_started")
    profiler.record("b", 1)
    assert profiler.measure("c", int, "3") == 3
    with profiler.forward_pass("decode") as one:
        assert not one.sampled
    report = profiler.report()
    assert (report.is_real_data, report.operations, report.violations) == (False, {}, [])
    assert (report.total_s, report.tokens_per_s, report.hottest()) == (None, None, None)
    assert "No real data" in str(report)
    assert (len(rec.snapshot()), capfd.readouterr().err) == (0, "")
    profiler.enabled = True
    profiler.record("b", 1)
    profiler.start("open")
    profiler.enabled = False
    rec.add("later", 1)
    assert (list(profiler.report().operations), violated(profiler.report())) == (["b"], [])
    assert ("later",) in rec.snapshot()


def test_operations_are_sections_and_sections_inside_are_operations(rec, profiler, spend):
    spend("before", 1)
    with rec.section("serve"):
        profiler.start_inference()
        spend("attention", 2, layer=1)
        profiler.record("lm_head", 0)
        profiler.stop_inference()
    assert times(profiler.report()) == {"attention": (1, 2, 2), "lm_head": (1, 0, 0)}
    assert counts(rec.snapshot())["serve", "inference", "lm_head"] == 1


def test_profilers_and_the_recorders_window_are_cleared_apart(rec, profiler):
    other = sw.Profiler(recorder=rec)
    profiler.record("a", 1)
    other.record("a", 2)
    rec.reset()
    profiler.set_tokens(5)
    profiler.set_current_layer(1)
    profiler.start("open")
    profiler.record("b", 9)
    profiler.clear()
    profiler.record("a", 4)
    report = profiler.report()
    assert (times(report), report.tokens, violated(report)) == ({"a": (1, 4, 4)}, None, [])
    assert (report.operations["a"].min_s, report.operations["a"].per_layer) == (4, {})
    assert times(other.report()) == {"a": (1, 2, 2)}
    assert counts(rec.snapshot()) == {("a",): 1, ("open", "b"): 1}


def test_a_new_profiler_inherits_nothing_from_a_dead_one(rec):
    for seconds in (1, 2):
        profiler = sw.Profiler(recorder=rec)
        profiler.record("a", seconds)
        assert (times(profiler.report()), violated(profiler.report())) == (
            {"a": (1, seconds, seconds)},
            [],
        )
        profiler.start("left_open")
        del profiler


def test_memory_does_not_grow_with_calls_profilers_or_forgotten_stops(python):
    done = python("""
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        def work(profiler):
            for call in range(20_000):
                profiler.set_current_layer(call % 8)
                profiler.start("forgotten")
                profiler.measure("mlp", int)
                sw.Profiler().record("short_lived", 1e-6)

        profiler = sw.Profiler(print_violations=False)
        work(profiler)
        before = resident()
        work(profiler)
        report = profiler.report()
        print(resident() - before, report.operations["mlp"].count, report.violations[0].message)
    """)
    growth, calls, message = done.stdout.split(maxsplit=2)
    assert int(growth) < 1 << 20
    assert (calls, done.stderr) == ("40000", "")
    assert message.startswith('"forgotten" had 40,000 starts with no stop')


def test_threads_share_a_profiler_and_each_pairs_its_own_calls(profiler, clock):
    started, advanced = threading.Barrier(4), threading.Barrier(4, action=lambda: clock.advance(1))

    def work():
        profiler.start("matmul")
        started.wait()
        advanced.wait()
        profiler.stop("matmul")

    profiler.start_inference()
    in_threads(work, 4)
    profiler.stop_inference()
    report = profiler.report()
    assert (times(report), report.total_s, violated(report)) == ({"matmul": (4, 4, 4)}, 1, [])


def test_tasks_pair_their_own_calls(profiler, clock):
    async def task(turns):
        profiler.start("fetch")
        for _ in range(turns):
            await asyncio.sleep(0)
        clock.advance(1)
        profiler.lap("parse")
        profiler.stop()

    async def main():
        profiler.start_inference()
        await asyncio.gather(task(1), task(2), task(3))
        profiler.stop_inference()

    asyncio.run(main())
    report = profiler.report()
    fetch = report.operations["fetch"]
    assert (fetch.count, fetch.min_s, fetch.max_s, violated(report)) == (3, 1, 3, [])
    assert report.operations["parse"].count == 3


def test_a_forked_child_starts_afresh(python):
    done = python("""
        profiler = sw.Profiler()
        profiler.record("parent", 1)
        profiler.start("across")
        if os.fork() == 0:
            profiler.record("child", 1)
            print(*profiler.report().operations, flush=True)
            os._exit(0)
        os.wait()
        profiler.stop("across")
        print(*profiler.report().operations)
    """)
    assert (done.stdout, done.stderr) == ("child\nacross parent\n", "")


def test_prefill_is_not_charged_to_decode(profiler, clock):
    profiler.start_inference()
    with profiler.section("prefill"):
        profiler.measure("mlp", clock.advance, 0.1)
    for _ in range(10):
        profiler.measure("mlp", clock.advance, 0.01)
    profiler.stop_inference()
    profiler.set_tokens(10)
    report = profiler.report()
    assert report.tokens_per_s == pytest.approx(100)
    assert (report.prefill.rates.wall_s, report.total_s) == (near(0.1), near(0.2))
    assert [phase.operations["mlp"].count for phase in (report.prefill, report.decode)] == [1, 10]


def test_prefill_goes_by_any_spelling_and_a_warm_up_is_not_in_it(rec, profiler, infer):
    profiler.record("prefill", 0.08)
    profiler.set_tokens(10)
    assert infer(0.2, Prefill=0.1, decode=0.1).tokens_per_s == pytest.approx(100)
    profiler.clear()
    with rec.section("prefill"):
        profiler.record("mlp", 0.1)
    profiler.record("mlp", 0.1)
    profiler.set_tokens(10)
    assert profiler.report().as_dict()["decode/tokens_per_s"] == pytest.approx(100)


def test_a_pass_that_raises_has_its_time_and_no_tokens(profiler, clock):
    with profiler.forward_pass("decode", tokens=8):
        clock.advance(1)
    with pytest.raises(MemoryError), profiler.forward_pass("decode", tokens=8):
        raise MemoryError(clock.advance(1))
    assert profiler.report().tokens_per_s == 4


@pytest.mark.parametrize("every", [1, 2])
def test_a_worker_threads_operations_belong_to_the_sampled_passes(rec, clock, every):
    profiler = sw.Profiler(recorder=rec, sample_every=every)
    for _ in range(4):
        with profiler.forward_pass("decode") as one:
            if one.sampled:
                in_threads(lambda: profiler.measure("lm_head", clock.advance, 1))
            else:
                clock.advance(1)
    report = profiler.report()
    assert (report.total_s, report.covered_s, violated(report)) == (4 / every, 4 / every, [])


def test_a_first_token_that_came_from_prefill_is_not_decoded(profiler):
    profiler.record("prefill", 0.1)
    for _ in range(10):
        profiler.record("lm_head", 0.01)
    profiler.set_tokens(11)
    assert profiler.report().tokens_per_s == pytest.approx(100)


def test_passes_give_rates_from_all_and_operations_from_a_sample(rec, clock):
    rec.configure(peak_bandwidth=1e9)
    profiler = sw.Profiler(recorder=rec, sample_every=5)
    with profiler.forward_pass("prefill", tokens=50):
        profiler.measure("lm_head", clock.advance, 0.1)
    for _ in range(10):
        with profiler.forward_pass("decode", bytes=5e6):
            profiler.measure("lm_head", clock.advance, 0.01)
        profiler.record("between_passes", 1)
    report = profiler.report()
    assert (report.prefill.rates.tokens_per_s, report.tokens_per_s) == pytest.approx((500, 100))
    assert (report.decode.rates.mbu, report.basis.peak.bandwidth) == (pytest.approx(0.5), 1e9)
    assert (report.decode.sampled.count, report.decode.unsampled.count) == (2, 8)
    assert times(report.decode) == {"lm_head": (2, 0.02, 0.02)}
    assert "10 calls outside them left out" in " ".join(str(report).split())
    assert (report.total_s, report.total_source, violated(report)) == (near(0.12), "passes", [])
    assert row(str(report).split("basis")[0], "decode").split()[3:7] == [
        "10",
        "100",
        "0.5",
        "50.0%",
    ]


def test_device_time_ranks_operations_and_a_clear_drops_what_is_still_on_its_way(profiler, clock):
    device = ScriptedEvents()
    with profiler.section("warm_up", device=device):
        device.launch(9)
    profiler.clear()
    with profiler.forward_pass("decode", device=device), profiler.section("block", device=device):
        for name, seconds in [("rms_norm", 0.25), ("lm_head", 3)]:
            with profiler.section(name, layer=0, device=device):
                clock.advance(0.001)
                device.launch(seconds)
        device.launch(0.5)
    report = profiler.report()
    own = {name: op.own_s for name, op in report.operations.items()}
    assert own == {"block": 0.5, "rms_norm": 0.25, "lm_head": 3}
    assert (report.total_s, violated(report)) == (3.75, [])
    assert report.operations["lm_head"].device.per_layer[0].total_s == 3


def test_the_json_has_the_operations_phases_and_checks(profiler, infer):
    profiler.set_tokens(1)
    profile = json.loads(infer(1, lm_head=0.5).to_json())
    assert [(op["name"], op["role"], op["own_s"]) for op in profile["operations"]] == [
        ("lm_head", "head", 0.5)
    ]
    assert (profile["prefill"], profile["decode"]["tokens_per_s"]) == (None, 1)
    assert profile["checks"]["wall_coverage"] == "violated"
    assert profile["violations"][0]["severity"] == "error"


def test_bad_names_and_times_are_counted_and_lose_nothing_else(profiler, capfd):
    profiler.record("kept", 1)
    profiler.record("negative", -1)
    profiler.record("nan", float("nan"))
    profiler.start("")
    profiler.stop("")
    report = profiler.report()
    assert (set(report.operations), report.dropped) == ({"kept", "(invalid name)"}, 2)
    assert violated(report) == ["overhead"]
    assert '"negative", which is negative' in capfd.readouterr().err


def test_names_past_the_limit_are_dropped_and_still_balance(profiler):
    for number in range(16_400):
        profiler.start(f"op{number}")
        profiler.stop(f"op{number}")
    report = profiler.report()
    assert (len(report.operations), report.dropped, violated(report)) == (16_384, 16, ["overhead"])


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda p: p.start(3), TypeError, "str"),
        (lambda p: p.record("a", "1"), TypeError, "seconds"),
        (lambda p: p.set_current_layer(-2), ValueError, "layer"),
        (lambda p: p.set_tokens(-1), ValueError, "tokens"),
        (lambda p: p.set_num_layers(-1), ValueError, "layers"),
        (lambda p: p.set_role("a", "gemm"), ValueError, '"matmul"'),
        (lambda p: p.forward_pass("generate").__enter__(), ValueError, '"decode"'),
        (lambda p: p.add_check("mine", 3), TypeError, "callable"),
        (lambda p: p.add_check("overhead", str), ValueError, "built-in"),
        (lambda p: sw.Profiler(sample_every=0), ValueError, "sample_every"),
        (lambda p: sw.Thresholds(min_coverage=85), ValueError, "min_coverage"),
        (lambda p: sw.Thresholds(max_overhead=float("nan")), ValueError, "max_overhead"),
    ],
)
def test_bad_arguments_are_named(profiler, call, error, cause):
    with pytest.raises(error, match=cause):
        call(profiler)


def test_a_profiler_whose_check_refers_to_it_is_collected():
    profiler = sw.Profiler()
    profiler.add_check("mine", lambda profile, own=profiler: None)
    alive = weakref.ref(profiler)
    del profiler
    gc.collect()
    assert alive() is None
