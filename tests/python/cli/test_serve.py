"""`stepwatch serve`, and a real Prometheus that scrapes it and a job's own endpoint."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from exported import samples_of
from manual import samples
from simulated import Job
from support import PYTHON, STEPWATCH, environment, run

# Every step is 0.125 s on its own clock, however busy the machine is, and it resets all the time.
JOB = """
    import prometheus_client
    from stepwatch.integrations.prometheus import StepwatchCollector

    clock = sw.ManualClock()
    recorder = sw.Recorder(clock=clock)
    recorder.configure(peak_flops=1e12)
    recorder.start("runs", flush_interval_s=0.1)
    prometheus_client.REGISTRY.register(StepwatchCollector(recorder))
    server, _ = prometheus_client.start_http_server(0, addr="127.0.0.1")
    print("ready", server.server_port, sep="\\n", flush=True)
    while True:
        for name, seconds in [("data", 0.025), ('for"ward\\n', 0.1)]:
            with recorder.section(name):
                clock.advance(seconds)
        recorder.work(tokens=100, flops=1e9)
        recorder.step()
        recorder.reset()
        time.sleep(0.02)
"""


def get(url):
    """Past any proxy that the environment names."""
    try:
        answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60)
    except urllib.error.HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode()


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, env=environment(), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(folder, *options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with started(STEPWATCH, "serve", folder, "--port", "0", *options, **pipes) as process:
        yield process, re.fullmatch(r"Serving (\S+)\n", process.stdout.readline())[1]


def steps_at(url):
    status, text = get(url)
    assert status == 200, text
    return samples_of(text)["step_duration_seconds_count"]


def test_it_waits_for_a_run_follows_it_and_moves_on_to_the_next(runs):
    runs.mkdir()
    with serving(runs, "--label", "team=a") as (process, url):
        assert url.startswith("http://127.0.0.1:")
        status, reason = get(url)
        assert (status, str(runs) in reason) == (503, True)
        assert get(url.replace("metrics", "other"))[0] == 404
        job = Job(runs, run_id="first")
        for done in (10, 20):
            job.steps(10, data=1).recorder.flush()
            assert steps_at(url) == {("a",): done}
        job.end()
        Job(runs, run_id="second").steps(3, data=1).end()
        assert steps_at(url) == {("a",): 3}
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert process.stderr.read() == f"Scrapes fail until there is a run: {reason}"


def test_a_scrape_reads_only_what_is_new(runs):
    job = Job(runs, noise=0.1).steps(20_000, data=1, forward=1)
    job.recorder.flush()
    with serving(runs) as (process, url):

        def bytes_read():
            return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])

        assert steps_at(url) == {(): 20_000}
        before = bytes_read()
        job.steps(1, data=1).recorder.flush()
        assert steps_at(url) == {(): 20_001}
        assert bytes_read() - before < next(runs.iterdir()).stat().st_size / 3
    job.end()


def test_what_stops_it_from_starting_is_named(runs):
    assert "runs does not exist" in run(STEPWATCH, "serve", runs, status=2).stderr
    runs.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = run(STEPWATCH, "serve", runs, "--port", port, status=2).stderr
    assert f"cannot listen on '127.0.0.1', port {port}: Address already in use" in said


def eventually(ask):
    deadline = time.monotonic() + 120
    while not (answer := ask()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return answer


@contextlib.contextmanager
def prometheus(folder, config):
    """Start a server, and give a function that answers PromQL with a value for each job."""
    assert shutil.which("prometheus"), "this test needs Prometheus: apt-get install prometheus"
    (folder / "prometheus.yml").write_text("global: {scrape_interval: 500ms}\n" + config)
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    log = folder / "prometheus.log"
    with (
        log.open("w") as errors,
        started(*command, "--web.listen-address=127.0.0.1:0", cwd=folder, stderr=errors) as server,
    ):

        def is_ready():
            assert server.poll() is None, log.read_text()
            text = log.read_text()
            return "ready to receive" in text and re.search(r"address=(127.0.0.1:[1-9]\d*)", text)

        address = eventually(is_ready)[1]

        def ask(query):
            status, text = get(f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}")
            assert status == 200, text
            results = json.loads(text)["data"]["result"]
            return {each["metric"].get("job"): float(each["value"][1]) for each in results}

        yield ask


@pytest.mark.slow
def test_prometheus_scrapes_a_running_job_and_answers_the_manuals_queries(
    launch, script, runs, tmp_path
):
    job = launch(PYTHON, script(JOB))
    own = f"127.0.0.1:{job.stdout.readline().strip()}"
    (config,) = samples("outputs.md", "yaml")
    config += f"  - {{job_name: own, static_configs: [{{targets: ['{own}']}}]}}\n"
    with serving(runs) as (_, url):
        config = config.replace("127.0.0.1:9849", urllib.parse.urlsplit(url).netloc)
        with prometheus(tmp_path, config) as ask:
            eventually(lambda: len(ask("changes(stepwatch_tokens_total[5m]) >= 3")) == 2)
            job.kill()
            # The answers below are of samples that no longer change.
            eventually(lambda: ask("up") == {"own": 0, "training": 1})
            assert ask("resets(stepwatch_tokens_total[5m])") == {"own": 0, "training": 0}
            named = r'stepwatch_section_self_seconds_total{section="for\"ward\\x0a"}'
            assert set(ask(f"last_over_time({named}[5m])")) == {"own", "training"}

            (manual,) = samples("outputs.md", "promql")
            tokens, mfu, p99, data_share = manual.split("\n\n")
            assert ask(data_share) == pytest.approx({"own": 0.2, "training": 0.2}, rel=0.01)
            assert 0.1 < ask(p99)[None] <= 0.15
            assert ask(f"({tokens}\n) / ({mfu}\n)")["training"] == pytest.approx(1e5, rel=0.01)
