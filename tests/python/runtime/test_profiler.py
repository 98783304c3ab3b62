"""A profiler's calls, its report, and its life."""

import asyncio
import gc
import json
import weakref

import pytest
from doubles import ScriptedEvents
from support import counts, near, row, times, violated

import stepwatch as sw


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


@pytest.mark.no_asan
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
