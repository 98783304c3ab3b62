"""Why the slowest requests were slow, on a simulated server."""

import json

import pytest
from simulated import Job, of_kind
from simulated_server import Client, Server, diagnosed, random_clients, served

import stepwatch as sw

CAUSES = ("queue", "prefill", "other_prefills", "decode", "garbage_collection", "compilation")
CAUSES += ("pause", "other")

ENGINES = {
    "counts": {},
    "lengths and sections": {"lengths": True, "sections": True},
    "steps of one phase": {"mixed": False},
    "no prompt_tokens": {"prompt_tokens": False},
    "no start": {"starts": False},
}
each_engine = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)


def usual_clients(count=80, seed=0):
    return random_clients(count, rate=10, seed=seed)


def warnings(findings):
    slow = [finding for finding in findings if finding.kind == "slow_requests"]
    return {finding.cause: finding for finding in slow if finding.severity == "warning"}


def split_of(request):
    return {cause: getattr(request.split, f"{cause}_s") for cause in CAUSES}


@each_engine
def test_a_burst_is_queued(engine):
    clients = usual_clients() + [Client(4) for _ in range(40)]
    recorder = diagnosed(clients, batch=8, **engine)
    found = warnings(recorder.diagnose())
    assert list(found) == ["queue"]
    assert "larger batch" in found["queue"].advice
    worst = max(clients, key=lambda client: client.tokens[0] - client.arrival)
    slowest = recorder.snapshot().requests.slowest.first_token.requests[0]
    assert slowest.time_s == pytest.approx(worst.tokens[0] - worst.arrival)
    assert slowest.split.queue_s == pytest.approx(worst.started - worst.arrival, rel=0.1)
    assert 1 < slowest.running <= 8


@each_engine
def test_a_long_prompt_is_slow_and_holds_the_others_up(engine):
    others = [Client(3.9, output=40), Client(4.2)]
    recorder = diagnosed([*usual_clients(), *others, Client(4, prompt=10_000)], batch=32, **engine)
    found = warnings(recorder.diagnose())
    assert sorted(found) == ["long_prompt", "other_prefills"]
    for finding in found.values():
        assert finding.evidence["cause_s"] == pytest.approx(1, rel=0.2)
        assert finding.evidence["share_of_latency"] > 0.9
    assert "chunked prefill" in found["other_prefills"].advice
    assert ("10,000 tokens" in found["long_prompt"].message) == engine.get("prompt_tokens", True)


def test_chunked_prefill_leaves_only_the_prompt_itself_slow():
    clients = [*usual_clients(), Client(50, output=200), Client(50.1, prompt=10_000)]
    assert list(warnings(diagnosed(clients, chunk=256).diagnose())) == ["long_prompt"]


@each_engine
@pytest.mark.parametrize(
    ("section", "cause"), [(None, "pause"), ("gc", "gc"), ("compile", "compilation")]
)
def test_a_pause_is_no_queue_and_no_prefill(engine, section, cause):
    clients = [*usual_clients(), Client(3.9, output=40)]
    found = warnings(diagnosed(clients, pauses=[(4, 0.8, section)], **engine).diagnose())
    assert list(found) == [cause]
    assert found[cause].evidence["cause_s"] == pytest.approx(0.8, rel=0.05)


def test_a_pause_in_a_step_that_prefills_is_no_long_prompt():
    clients = [*usual_clients(), Client(50)]
    assert list(warnings(diagnosed(clients, pauses=[(50, 1, None)]).diagnose())) == ["pause"]


def test_a_pause_between_two_steps_counts(rec, clock):
    for number in range(6):
        with rec.request() as request:
            for token in range(10):
                clock.advance(2 if (number, token) == (3, 5) else 0)
                rec.begin_step()
                clock.advance(0.01)
                request.chunk()
                rec.work(decode_tokens=1)
                rec.step()
        clock.advance(5)
    assert list(warnings(rec.diagnose())) == ["pause"]


def test_many_output_tokens_are_no_fault():
    findings = diagnosed([*usual_clients(), Client(1, output=600)], sections=True).diagnose()
    (note,) = (finding for finding in findings if finding.kind == "slow_requests")
    assert (note.cause, note.severity, note.advice) == ("long_output", "info", None)
    assert "That is expected" in note.message
    assert "all_clear" in [finding.kind for finding in findings]


def test_a_slow_first_prefill_is_a_warmup():
    clients = [Client(0), *(Client(5 + at) for at in range(20))]
    findings = diagnosed(clients, pauses=[(0, 3, None)]).diagnose()
    assert [one.cause for one in findings if one.kind == "slow_requests"] == ["warmup"]


def mixture():
    burst = [Client(2) for _ in range(40)]
    return [*usual_clients(120), *burst, Client(19.9, output=40), Client(20, prompt=15_000)]


def test_each_cause_of_a_mixture_is_found_in_a_saved_run(tmp_path):
    clients = [*mixture(), Client(9.9, output=40)]
    run = served(tmp_path, clients, batch=8, sections=True, pauses=[(10, 2, None)])
    assert sorted(warnings(run.findings)) == ["long_prompt", "other_prefills", "pause", "queue"]
    assert not of_kind(run, "all_clear")
    assert "by longest ITL" in run.format_report()
    saved = json.loads(run.to_json())["slowest_requests"]
    for figure in ("first_token", "chunk_gap", "latency"):
        slowest = getattr(run.snapshot.requests.slowest, figure).requests
        assert slowest[0].time_s == pytest.approx(getattr(run.snapshot.requests, figure).max_s)
        assert [one["time_s"] for one in saved[figure]["requests"]] == [
            one.time_s for one in slowest
        ]
    mean = sum(saved["latency"]["mean"].values())
    assert mean == pytest.approx(run.snapshot.requests.latency.mean_s)


def test_the_slowest_outlast_compaction_and_come_from_all_processes(tmp_path):
    first = Job(tmp_path, rank=0, world_size=2, max_file_bytes=1 << 16)
    server = Server(first.recorder, first.clock, pauses=[(0.1, 2, None)])
    for batch in range(60):
        server.serve([Client(10 * batch + at / 20) for at in range(20)])
        first.recorder.flush()
    first.end()
    second = Job(tmp_path, rank=1, world_size=2)
    Server(second.recorder, second.clock, batch=8).serve([Client(0) for _ in range(80)])
    run = second.end()
    assert sorted(warnings(run.findings)) == ["pause", "queue"]
    assert warnings(run.findings)["queue"].evidence["requests"] == 60 * 20 + 80


def test_requests_with_no_steps_show_their_queue_and_guess_no_more(tmp_path):
    clients = [*mixture(), Client(9.9, output=40)]
    run = served(tmp_path, clients, batch=8, steps=False, pauses=[(10, 2, None)])
    assert sorted(warnings(run.findings)) == ["long_prompt", "queue", "unexplained"]


def test_a_request_that_outlasts_the_kept_steps_is_still_split():
    clients = [Client(0, output=6000), Client(1, prompt=10_000)]
    slowest = diagnosed(clients).snapshot().requests.slowest.latency.requests[0]
    assert slowest.split.other_prefills_s == pytest.approx(1, rel=0.1)
    assert sum(split_of(slowest).values()) == pytest.approx(clients[0].tokens[-1])


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        *((15, engine) for engine in ENGINES.values()),
        (1, {}),
        (1.5, {"batch": 1}),
        (15, {"chunk": 128, "lengths": True}),
    ],
)
def test_a_healthy_server_gets_no_warning_and_no_spike(rate, options):
    findings = diagnosed(random_clients(250, rate, spread=0.7), **options).diagnose()
    assert [one.message for one in findings if one.severity != "info" or one.kind == "spike"] == []


def test_a_snapshot_with_no_request_has_no_slowest():
    slowest = sw.Recorder().snapshot().requests.slowest.latency
    assert (slowest.requests, slowest.mean) == ([], None)


@pytest.mark.parametrize("lengths", [False, True])
def test_decoding_that_slows_down_is_found_though_the_batch_varies(rec, clock, lengths):
    server = Server(rec, clock, lengths=lengths)
    server.serve(random_clients(200, 15))
    server.decode_s *= 1.5
    server.serve([Client(server.now + one.arrival) for one in random_clients(100, 10)])
    (slowdown,) = (finding for finding in rec.diagnose() if finding.kind == "slowdown")
    assert slowdown.ratio == pytest.approx(1.5, rel=0.1)


def test_a_mild_tail_that_withholds_the_all_clear_leads_the_report(tmp_path):
    run = served(tmp_path, [*usual_clients(), Client(4, prompt=1500)], batch=32, sections=True)
    assert {(each.kind, each.severity) for each in run.findings} == {("slow_requests", "info")}
    report = run.format_report()
    assert report.index("A request's") < report.index("\nsection ")
