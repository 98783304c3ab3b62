"""The checks that a report makes on itself."""

import re

import pytest
from doubles import ScriptedEvents
from support import in_threads, kinds, violated

import stepwatch as sw


def only(report):
    (finding,) = report.violations
    return finding


@pytest.mark.parametrize(
    ("covered", "outcome"),
    [(0.0849, "violated"), (0.085, "passed"), (0.1, "passed"), (0.1001, "violated")],
)
def test_coverage_is_from_85_to_100_percent(infer, covered, outcome):
    assert infer(0.1, a=covered - 0.03, b=0.03).checks["wall_coverage"] == outcome


def test_a_violation_has_its_severity_figures_and_remedy(infer):
    finding = only(infer(0.1, a=0.06))
    assert (finding.kind, finding.severity) == ("wall_coverage", "error")
    assert finding.message.endswith(
        "60.0% of the inference (60.0 ms of 100 ms), under the minimum of 85%."
    )
    assert finding.advice.startswith("Time what")


def test_nested_time_counts_once(profiler, clock):
    profiler.start_inference()
    with profiler.section("block"), profiler.section("attention"):
        clock.advance(0.5)
    clock.advance(0.5)
    profiler.stop_inference()
    assert "cover 50.0%" in only(profiler.report()).message


def test_operations_before_the_span_do_not_cover_it(profiler, infer):
    profiler.record("warm_up", 0.09)
    assert "cover 1.0%" in only(infer(0.1, a=0.001)).message


@pytest.mark.parametrize(
    ("each", "outcome"), [(0.2, "violated"), (0.25, "not_applicable"), (0.85, "passed")]
)
def test_worker_threads_may_have_run_side_by_side(profiler, infer, each, outcome):
    in_threads(lambda: profiler.record("a", each), 4)
    report = infer(1)
    assert report.checks["wall_coverage"] == outcome
    assert f"{each:.1%} to {min(4 * each, 1):.1%}" in str(report)


def test_a_running_inference_is_not_unbalanced(profiler):
    profiler.start_inference()
    profiler.record("a", 1)
    assert (violated(profiler.report()), profiler.report().total_source) == ([], "operations")


def test_what_is_inside_a_matrix_product_is_part_of_it(profiler, spend):
    with profiler.section("q_proj"):
        spend("kernel", 1)
    assert profiler.report().checks["gemm_dominance"] == "passed"


def test_a_count_that_the_passes_do_not_bear_out_is_a_violation(profiler):
    with profiler.forward_pass("decode"):
        profiler.record("lm_head", 0)
    profiler.set_tokens(500)
    assert "set to 500 tokens, but the decode passes have 1" in only(profiler.report()).message


def test_one_thread_over_the_span_is_an_error_though_it_has_ended(profiler, infer):
    in_threads(lambda: profiler.record("a", 0.9), 3)
    assert violated(infer(1)) == []
    in_threads(lambda: profiler.record("a", 1.5))
    assert (
        "150.0% of the inference (1.50 s of 1.00 s) on one thread"
        in only(profiler.report()).message
    )


def test_one_stream_over_the_span_is_an_error(profiler, clock):
    streams = ScriptedEvents(), ScriptedEvents()
    streams[1].label = "second"
    profiler.start_inference()
    for stream in streams:
        with profiler.section("kernel", device=stream):
            stream.launch(0.75)
    clock.advance(1)
    profiler.stop_inference()
    assert violated(profiler.report()) == []
    with profiler.section("kernel", device=streams[0]):
        streams[0].launch(0.5)
    assert "125.0%" in only(profiler.report()).message


@pytest.mark.parametrize(("head", "expected"), [(0.0099, ["sync_fidelity"]), (0.01, [])])
def test_the_head_takes_ten_times_a_norm(profiler, head, expected):
    profiler.record("LmHead", head)
    for name in ("RmsNorm", "final_layer_norm"):
        profiler.record(name, 0.001)
    with profiler.section("prefill"):
        profiler.record("RmsNorm", 5)
    assert violated(profiler.report()) == expected


def test_a_synchronous_profiler_is_not_suspected_of_timing_launches(rec, runs):
    rec.start(runs)
    profiler = sw.Profiler(recorder=rec)
    profiler.set_synchronous()
    for name in ("lm_head", "rms_norm"):
        profiler.record(name, 1)
    rec.stop()
    for report in (profiler.report(), sw.read_run(runs).snapshot.profile):
        assert report.checks["sync_fidelity"] == "not_applicable"


@pytest.mark.parametrize(
    ("calls", "outcome"), [(10, "passed"), (11, "passed"), (1, "violated"), (22, "violated")]
)
def test_eleven_tokens_take_ten_or_eleven_calls_of_the_head(profiler, calls, outcome):
    with profiler.section("prefill"):
        profiler.record("lm_head", 1)
    for _ in range(calls):
        profiler.record("lm_head", 1)
    profiler.set_tokens(11)
    assert profiler.report().checks["token_accounting"] == outcome


@pytest.mark.parametrize(("calls", "outcome"), [(1, "passed"), (2, "violated")])
def test_a_batched_pass_takes_one_call_of_the_head(profiler, calls, outcome):
    with profiler.forward_pass("decode", tokens=8):
        for _ in range(calls):
            profiler.record("lm_head", 0)
    assert profiler.report().checks["token_accounting"] == outcome


def test_matrix_products_take_half_the_time(profiler):
    for name, seconds in [("q_proj", 0.1), ("lm_head", 0.2), ("softmax", 0.3)]:
        profiler.record(name, seconds)
    assert profiler.report().checks["gemm_dominance"] == "passed"
    profiler.record("rope", 0.2)
    finding = only(profiler.report())
    assert (finding.kind, finding.severity) == ("gemm_dominance", "warning")
    assert "37.5%" in finding.message
    assert '"softmax"' in finding.message
    profiler.set_role("softmax", "matmul")
    assert violated(profiler.report()) == []


ROLES = {
    "head": "LmHead LMHead lm_head lm-head model.lm_head LM_HEAD lmhead output_head head logits",
    "norm": "RmsNorm RMSNorm rms_norm input_layernorm LayerNorm ln_1 ln_f q_norm lm_head.norm",
    "matmul": "attention_qkv QkvProjection mlp_gate_up MlpDown q_proj self_attn.o_proj c_fc fc2 "
    "GEMM matmul_q4 FfnUp attn_output flash_attn OutputProjection linear_forward",
    "other": "attention mlp softmax rope split_heads attention_head overhead normal_sample "
    "projector_load common qkv_bias embedding lm_head_cast",
}


@pytest.mark.parametrize("role", ROLES)
def test_usual_names_have_their_role_in_any_spelling(profiler, role):
    for name in ROLES[role].split():
        profiler.record(name, 1)
    roles = {name: op.role for name, op in profiler.report().operations.items()}
    assert roles == dict.fromkeys(ROLES[role].split(), role)


def test_a_check_without_its_roles_or_span_neither_passes_nor_fires(profiler):
    profiler.record("something", 1)
    profiler.set_tokens(3)
    report = profiler.report()
    assert [kind for kind, outcome in report.checks.items() if outcome != "not_applicable"] == [
        "unbalanced"
    ]
    assert re.search("; gemm_dominance[^;]* did not apply", " ".join(str(report).split()))


def test_with_nothing_recorded_no_check_runs(profiler, capfd):
    profiler.add_check("mine", lambda profile: "fired")
    profiler.set_tokens(3)
    report = profiler.report()
    assert (set(report.checks.values()), report.is_real_data) == ({"not_applicable"}, False)
    assert capfd.readouterr().err == ""


def test_stops_and_starts_that_do_not_pair_are_named(profiler):
    profiler.stop("a")
    assert only(profiler.report()).severity == "error"
    profiler.stop_inference()
    profiler.start("b")
    in_threads(lambda: profiler.start("c"))
    message = only(profiler.report()).message
    assert '"a" had 1 stop with no start; "b" had 1 start with no stop' in message
    assert '"inference" had 1 stop' in message
    profiler.stop("b")
    assert '"b"' not in only(profiler.report()).message


@pytest.mark.parametrize(("cost", "expected"), [(0.005, []), (0.0051, ["overhead"])])
def test_measuring_takes_at_most_one_percent(rec, infer, cost, expected):
    assert violated(infer(1, sw.Profiler(recorder=rec, call_cost_s=cost), a=0.5, b=0.5)) == expected


def test_what_sampled_passes_take_longer_is_overhead(rec, clock):
    profiler = sw.Profiler(recorder=rec, sample_every=10)
    for _ in range(30):
        with profiler.forward_pass("decode") as one:
            profiler.measure("mlp", clock.advance, 2 if one.sampled else 1)
    report = profiler.report()
    assert (violated(report), report.overhead) == (["overhead"], pytest.approx(3 / 33))


def test_the_cost_of_real_calls_is_estimated():
    rec = sw.Recorder()
    profiler = sw.Profiler(recorder=rec, thresholds=sw.Thresholds(max_overhead=0, min_coverage=0))
    profiler.start_inference()
    profiler.measure("empty", int)
    profiler.stop_inference()
    assert violated(profiler.report()) == ["overhead"]
    assert rec.snapshot().own_cost_s > 0


def test_each_kind_is_printed_once_and_that_can_be_turned_off(rec, infer, capfd):
    infer(1, a=0.1)
    infer(1, a=0.1)
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("stepwatch: error: wall_coverage: Operations cover 10.0%")
    report = infer(1, sw.Profiler(recorder=rec, print_violations=False), a=0.1)
    assert (violated(report), capfd.readouterr().err) == (["wall_coverage"], "")


def test_thresholds_are_the_profilers_own_or_else_the_recorders(rec, infer):
    rec.configure(thresholds=sw.Thresholds(min_coverage=0.5))
    assert violated(infer(1, a=0.5)) == []
    strict = sw.Profiler(recorder=rec, thresholds=sw.Thresholds(min_coverage=0.99))
    assert "under the minimum of 99%" in only(infer(1, strict, a=0.9)).message


def test_users_add_checks_and_a_broken_one_does_not_fail_the_report(profiler):
    profiler.add_check("slow", lambda profile: f"{profile.total_s} s", severity="error")
    profiler.add_check("fine", lambda profile: None)
    profiler.add_check("broken", lambda profile: profile.operations["absent"])
    profiler.add_check("vague", lambda profile: True)
    profiler.record("a", 2)
    report = profiler.report()
    broken, slow, vague = report.violations
    assert (slow.kind, slow.severity, slow.message) == ("slow", "error", "2.0 s")
    assert "The check itself failed: KeyError('absent')" in broken.message
    assert "not a str or None" in vague.message
    assert report.checks["fine"] == "passed"


@pytest.mark.parametrize(
    ("added", "expected"),
    [(0.84, ["wall_coverage"]), (0.85, []), (1, []), (1.01, ["wall_coverage"])],
)
def test_steps_are_checked_for_coverage_too(rec, clock, added, expected):
    rec.begin_step()
    rec.add("forward", added)
    clock.advance(1)
    rec.step()
    assert kinds(rec.snapshot()) == expected
    rec.configure(thresholds=sw.Thresholds(min_coverage=0, max_coverage=float("inf")))
    assert rec.snapshot().checks["wall_coverage"] == "passed"


def test_steps_with_no_sections_have_no_coverage_to_check(rec, clock):
    clock.advance(1)
    rec.step()
    assert set(rec.snapshot().checks.values()) == {"not_applicable"}


@pytest.mark.parametrize(("device_s", "expected"), [(1.125, []), (2, ["wall_coverage"])])
def test_a_stream_may_run_a_little_behind_its_steps(rec, clock, device_s, expected):
    device = ScriptedEvents()
    for _ in range(10):
        with rec.section("forward", device=device):
            device.launch(device_s)
            clock.advance(1)
        rec.step()
    device.run_all()
    assert kinds(rec.snapshot()) == expected


def test_steps_are_checked_for_overhead_too():
    rec = sw.Recorder()
    rec.configure(thresholds=sw.Thresholds(max_overhead=0, min_coverage=0))
    with rec.section("empty"):
        pass
    rec.step()
    assert kinds(rec.snapshot()) == ["overhead"]
