import contextlib
import json
import os
import pty
import subprocess

import pytest
from support import STEPWATCH, environment, near, row, run


@pytest.fixture
def run_id(rec, spend, runs):
    run_id = rec.start(runs)
    for _ in range(4):
        with rec.section("forward"):
            spend('attention "é"\\', 0.1)
        rec.bump("cache_hit")
        rec.work(tokens=50)
        rec.step()
    rec.stop()
    return run_id


def in_a_terminal(*command, columns, **variables):
    ours, theirs = pty.openpty()
    run("stty", "cols", columns, stdin=theirs)
    output = b""
    with subprocess.Popen(command, stdout=theirs, env=environment(TERM="xterm", **variables)):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that its program has ended
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return output.decode()


def test_a_piped_report_has_no_escape_codes(runs, run_id):
    done = run(STEPWATCH, "report", runs)
    assert run_id in done.stdout
    assert "4 steps in 400 ms, 500 tokens/s" in done.stdout
    assert "100.0%" in row(done.stdout, "forward")
    assert "\x1b" not in done.stdout
    assert done.stderr == ""


def test_a_terminal_gets_colour_and_its_own_width(runs, run_id):
    assert "\x1b[" in in_a_terminal(STEPWATCH, "report", runs, columns=120)
    plain = in_a_terminal(STEPWATCH, "report", runs, columns=64, NO_COLOR=1)
    assert "\x1b" not in plain
    assert 40 < max(map(len, plain.splitlines())) <= 64


def test_an_ascii_stream_gets_ascii(runs, run_id):
    text = run(STEPWATCH, "report", runs, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert text.isascii()
    assert "###" in row(text, "forward")


def test_json_is_one_object_with_the_promised_fields(runs, run_id):
    report = json.loads(run(STEPWATCH, "report", runs, "--json").stdout)
    assert (report["schema"], report["run"], report["complete"]) == (1, run_id, True)
    steps = {key: report["steps"][key] for key in ("count", "p50_s", "p99_s", "tokens_per_s")}
    assert steps == near({"count": 4, "p50_s": 0.1, "p99_s": 0.1, "tokens_per_s": 500})
    assert report["steps"]["mfu"] is report["steps"]["data_wait_s"] is None
    outer, inner = report["sections"]
    assert inner["path"] == ["forward", 'attention "é"\\']
    assert [outer[key] for key in ("count", "total_s", "self_s", "p50_s")] == near([4, 0.4, 0, 0.1])
    assert (report["counters"], report["findings"]) == ({"cache_hit": 4}, [])


def test_an_earlier_run_is_offered_and_can_be_chosen(rec, runs, run_id):
    rec.start(runs)
    rec.add("newer", 1)
    rec.stop()
    newest = run(STEPWATCH, "report", runs).stdout
    assert "newer" in newest
    assert f"--run): {run_id}" in newest
    assert "newer" not in run(STEPWATCH, "report", runs, "--run", run_id).stdout
    assert run_id in run(STEPWATCH, "report", runs, "--run", "absent", status=2).stderr


def test_a_cut_off_file_is_reported_with_a_finding(runs, run_id):
    (file,) = runs.iterdir()
    file.write_bytes(file.read_bytes()[:-3])
    report = json.loads(run(STEPWATCH, "report", file, "--json").stdout)
    assert (report["complete"], report["steps"]["count"]) == (False, 4)
    assert "damaged_file" in [finding["kind"] for finding in report["findings"]]


@pytest.mark.parametrize("fault", ["absent", "empty", "junk", "newer", "not UTF-8"])
def test_unreadable_input_is_exit_status_two(runs, run_id, fault):
    (file,) = runs.iterdir()
    content = file.read_bytes()
    file.unlink()
    if fault == "junk":
        file.write_text("some other file")
    elif fault == "newer":
        file.write_bytes(content[:8] + (99).to_bytes(4, "little") + content[12:])
    path = {"absent": runs / "absent", "not UTF-8": runs / "\udcff"}.get(fault, runs)
    done = run(STEPWATCH, "report", path, "--json", status=2)
    assert done.stdout == ""
    assert str(runs) in done.stderr
    assert "Traceback" not in done.stderr
