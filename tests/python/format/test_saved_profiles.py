"""Profiles and requests in a saved run, and its table of layers."""

import json

from support import STEPWATCH, kinds, near, row, run

import stepwatch as sw


def test_the_report_of_a_run_has_its_operations_by_layer(rec, clock, profiler, runs):
    profiler.set_num_layers(3)
    profiler.set_role("experts", "matmul")
    rec.start(runs)
    profiler.start_inference()
    for layer in range(2):
        profiler.set_current_layer(layer)
        profiler.measure("experts", clock.advance, 0.003 * (layer + 1))
        profiler.measure("rope", clock.advance, 0.001)
    profiler.stop_inference()
    profiler.set_tokens(5)
    profiler.set_tokens(1)
    rec.request().finish()
    rec.stop()

    text = run(STEPWATCH, "report", runs).stdout
    assert row(text, "decode layer").split()[2:] == ["all", "experts", "rope"]
    assert row(text, "1").split()[1::2] == ["7.00", "6.00", "1.00"]
    assert row(text, "2").split() == ["2", "-", "-", "-"]
    saved = json.loads(run(STEPWATCH, "report", runs, "--json").stdout)
    assert (saved["profile"]["tokens"], saved["profile"]["total_s"]) == (1, near(0.011))
    assert saved["profile"]["checks"]["gemm_dominance"] == "passed"
    assert (saved["requests"]["latency"]["count"], saved["findings"]) == (1, [])


def test_a_saved_run_is_checked_by_the_thresholds_that_it_ran_with(rec, infer, runs):
    for thresholds, expected in [(None, ["wall_coverage"]), (sw.Thresholds(min_coverage=0.5), [])]:
        rec.start(runs)
        infer(1, sw.Profiler(recorder=rec, thresholds=thresholds), a=0.5)
        rec.stop()
        assert kinds(sw.read_run(runs)) == expected


def test_a_warm_up_that_was_cleared_does_not_fail_the_saved_run(rec, profiler, infer, runs):
    rec.start(runs)
    for _ in range(3):
        profiler.record("lm_head", 5)
    profiler.clear()
    profiler.set_tokens(1)
    infer(1, lm_head=1)
    rec.stop()
    saved = sw.read_run(runs)
    assert (kinds(saved), saved.snapshot.profile.operations["lm_head"].count) == ([], 4)


def test_an_imbalance_is_saved(python, runs):
    python('p = sw.Profiler(); p.stop("a"); p.start("b"); del p', env={"STEPWATCH_DIR": runs})
    (finding,) = sw.read_run(runs).findings
    assert '"a" had 1 stop with no start; "b" had 1 start with no stop' in finding.message


def test_plain_sections_get_a_table_of_layers_that_fits(rec, spend, runs):
    rec.start(runs)
    for number in range(20):
        with rec.section(f"part{number}", layer=0):
            spend("inner", number + 1)
    rec.stop()
    text = sw.read_run(runs).format_report(width=60)
    assert row(text, "layer").split() == [
        "layer",
        "all",
        "part19",
        "part18",
        "part17",
        "part16",
        "16",
        "more",
    ]
    assert row(text, "0").split()[1::2] == ["210", "20.0", "19.0", "18.0", "17.0", "136"]
