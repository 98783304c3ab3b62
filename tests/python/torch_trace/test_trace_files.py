"""From a file or a folder to a run: layouts, cuts, odd events, limits and refusals."""

import gzip
import json
import os
import random
import re
import zlib

import pytest
from support import PYTHON, STEPWATCH, near, run

import stepwatch as sw
from stepwatch._torch_trace import events as event_array
from stepwatch._torch_trace import files, trace

EPOCH_US = 1_700_000_000_000_000


def event(cat, name, ts, dur, pid=10, tid=10, **args):
    place = {"pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": cat, "name": name, **place, "args": args}


def steps(count=6, kernel_us=300):
    """Each has one product, whose kernel takes `kernel_us`."""
    made = []
    for step in range(count):
        ts, ids = EPOCH_US + 1000 * step, {"correlation": step + 1}
        shapes = {"Input Dims": [[8, 16], [16, 4]], "Input type": ["float", "float"]}
        made += [
            event("user_annotation", f"ProfilerStep#{step}", ts, 1000),
            event("cpu_op", "aten::mm", ts + 10, 50, **shapes),
            event("cuda_runtime", "cudaLaunchKernel", ts + 20, 5, **ids),
            {"ph": "s", "id": step + 1, "pid": 10, "tid": 10, "ts": ts + 20, "cat": "ac2g"},
            event("kernel", "gemm", ts + 30, kernel_us, 0, 7, device=0, stream=7, **ids),
        ]
    return made


def document(events=None, rank=None, **layout):
    header = {"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "A GPU"}, {"id": 1}]}
    if rank is not None:
        header["distributedInfo"] = {"rank": rank, "world_size": 2}
    whole = header | {"traceEvents": steps() if events is None else events, "traceName": "t"}
    return json.dumps(whole, **layout).encode()


@pytest.fixture(params=[1, 700, 2**17], ids="blocks of {}".format)
def _any_blocks(request, monkeypatch):
    monkeypatch.setattr(event_array, "_BLOCK_BYTES", request.param)
    monkeypatch.setattr(files, "_CHUNK_BYTES", max(request.param, 64))


@pytest.fixture
def write(tmp_path):
    def write(data, name="trace.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.fixture
def report(write):
    return lambda data: json.loads(sw.read_run(write(data)).to_json())


def calls(report, table="kernels"):
    return {each["name"]: each["count"] for each in report[table]}


def damage(report):
    return " ".join(f["message"] for f in report["findings"] if f["kind"] == "damaged_file")


def nested_objects():
    made = steps()
    for each in made[::2]:
        each.setdefault("args", {})["notes"] = [{"name": "a"}, {"ph": '"},{"'}, {"x": "},{"}]
    return made


LAYOUTS = {
    "pretty": document(indent=2),
    "minified": document(separators=(",", ":")),
    "sorted keys": document(sort_keys=True),
    "header last": json.dumps(dict(reversed(json.loads(document()).items()))).encode(),
    "bare": json.dumps(steps()).encode(),
    "trailing comma": json.dumps(steps()).encode()[:-1] + b",]",
    "from Windows": b"\xef\xbb\xbf" + document(indent="\t").replace(b"\n", b"\r\n"),
    "gzip": gzip.compress(document()),
    "gzip members": gzip.compress(document()[:999]) + gzip.compress(document()[999:]) + bytes(9),
    "numbers as text": re.sub(rb'("(?:ts|dur|pid|correlation)": )(\d+)', rb'\1"\2"', document()),
    "exponents": document().replace(b'"dur": 300', b'"dur": 3e2'),
    "objects in args": document(nested_objects()),
    "broken metadata": document().replace(b"{", b'{"mine": {unquoted}, ', 1),
    "a Windows path": document().replace(b'"t"', rb'"C:\Users\x"'),
}


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_figures(report, layout):
    got = report(LAYOUTS[layout])
    assert (calls(got), calls(got, "operators")) == ({"gemm": 6}, {"aten::mm": 6})
    assert (got["device"]["span_s"], got["device"]["busy_s"]) == (near(5300e-6), near(1800e-6))
    assert got["operators"][0]["product"]["flops"] == 6 * 2 * 8 * 16 * 4
    assert got["device"]["name"] == (None if layout in ("bare", "trailing comma") else "A GPU")
    assert (got["complete"], damage(got)) == (True, "")


@pytest.mark.parametrize("fraction", [".001", ".0010", ".00099999"])
def test_a_time_since_1970_keeps_its_nanoseconds(report, fraction):
    late = document(steps(2)).replace(b"1030,", f"1030{fraction},".encode())
    assert report(late)["device"]["span_s"] == near(1300.001e-6)


def test_the_profiler_without_kineto_is_read_too(report):
    old = [{"name": "add", "ph": "X", "ts": 1.5, "dur": 2, "tid": 1, "pid": "CPU functions"}]
    assert calls(report(json.dumps(old).encode()), "operators") == {"add": 1}


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize(
    ("written", "read"),
    [
        (b"a\xffb", "a\ufffdb"),
        (b"a\nb\x1b", "a b "),
        (rb"C:\model\x.py", r"C:\model\x.py"),
        (rb"\"\u00e9\\ \ud83d\ude00", '"é\\ 😀'),
        ("é},{".encode(), "é},{"),
    ],
)
def test_an_odd_name_is_read(report, written, read):
    got = report(document().replace(b"gemm", written, 1))
    assert (calls(got), got["complete"]) == ({"gemm": 5, read: 1}, True)


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("value", ["inf", "-nan", "NaN", "", "[1]", "{}", "1e999", "9" * 30])
def test_an_odd_value_loses_no_event(report, value):
    got = report(document().replace(b'"stream": 7', f'"stream": {value}'.encode()))
    assert (calls(got), got["complete"]) == ({"gemm": 6}, True)


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("which", [0, 3, 5])
@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        (b"gemm", b'say "hi"', "malformed JSON"),
        (b"gemm", b'one " quote', "malformed JSON"),
        (b'"dur": 300', b'"dur": 3.0.0', "malformed JSON"),
        (b'"dur": 300', b'"dur": -1', "a missing or impossible time"),
        (b'"dur": 300', b'"dur": 1e300', "a missing or impossible time"),
        (b'"dur": 300', b'"dur": null', "a missing or impossible time"),
    ],
)
def test_a_bad_event_is_left_out_and_counted(report, which, old, new, why):
    parts = document().split(old)
    got = report(old.join(parts[: which + 1]) + new + old.join(parts[which + 1 :]))
    assert (calls(got), got["complete"]) == ({"gemm": 5}, False)
    assert f"1 event was left out for {why}" in damage(got)
    assert "cut short" not in damage(got)


def kernels_whole_in(text):
    return len(re.findall(rb'"stream": 7,\s*"correlation": \d+\s*}\s*}', text))


@pytest.mark.parametrize("packed", [False, True])
def test_a_trace_cut_at_any_byte_gives_what_it_holds(report, packed, monkeypatch):
    monkeypatch.setattr(event_array, "_BLOCK_BYTES", 300)
    text = document(steps(2), indent=1)
    whole = gzip.compress(text) if packed else text
    first_event_end = re.search(rb'"args": {}\s*}', text).end()
    for size in range(len(whole)):
        held = zlib.decompressobj(31).decompress(whole[:size]) if packed else whole[:size]
        if len(held) < first_event_end:
            with pytest.raises(sw.Error, match="cut short" if len(held) > 20 else "nothing can"):
                report(whole[:size])
            continue
        got = report(whole[:size])
        assert calls(got).get("gemm", 0) == kernels_whole_in(held), size
        assert "cut short" in damage(got), size
        assert not got["complete"]


def test_a_second_trace_in_the_file_is_not_passed_over_in_silence(report):
    got = report(document() * 2)
    assert calls(got) == {"gemm": 6}
    assert "goes on after the trace's end" in damage(got)


@pytest.mark.usefixtures("_any_blocks")
def test_a_trace_with_random_changes_is_read_or_refused(write):
    outcomes = set()
    pieces = [*(bytes([each]) for each in b'{}[]",:\\-.e09\0\xff'), b"", b"null", b"9" * 19]
    for seed in range(10_000 if "STRESS" in os.environ else 300):
        chance = random.Random(seed)
        data = bytearray(chance.choice(list(LAYOUTS.values())))
        for _ in range(chance.randint(1, 8)):
            place = chance.randrange(len(data))
            data[place : place + chance.choice([0, 1, 1, 30])] = chance.choice(pieces)
        try:
            changed = sw.read_run(write(data))
        except sw.Error:
            outcomes.add("refused")
            continue
        assert changed.format_report(), seed
        outcomes.add(json.loads(changed.to_json())["complete"])
    assert outcomes == {True, False, "refused"}


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


OTHER_FILES = {
    "empty": (lambda: b"", "it is empty"),
    "binary": (lambda: random.Random(0).randbytes(999), "does not start as a run file or a trace"),
    "other JSON": (lambda: b'{"model_type": "llama"}', 'no list of "traceEvents"'),
    "large JSON": (lambda: b'{"a": "' + b"x" * 2**25, "in its first 16 MiB"),
    "numbers": (lambda: json.dumps([1] * 9999).encode(), "most of what it holds is not an event"),
    "no list": (lambda: b'{"schemaVersion": 1, "traceEvents": 3}', 'no list of "traceEvents"'),
    "Chrome's": (lambda: json.dumps([event("v8", "gc", 1, 2)]).encode(), "none of torch's events"),
    "no events": (lambda: document([]), "recorded no operator"),
    "deep": (lambda: b"[" * 10**6, "nested too deeply"),
    "deep args": (lambda: document().replace(b"{}", b"[" * 10**6 + b"]" * 10**6, 1), "too deeply"),
    "long name": (lambda: document().replace(b"gemm", b"x" * 2**25, 1), "value of over 16 MiB"),
    "bomb": (lambda: gzip.compress(b"[") + gzip.compress(b" " * 2**24) * 999, "over 16 MiB"),
    "bomb of events": (
        lambda: gzip.compress(document()[:-20]) + gzip.compress(b',{"ph":"s"}' * 2**20) * 999,
        "over 200 times its size",
    ),
    "checksum": (lambda: flipped(gzip.compress(document()), -6), "gzip data is damaged"),
    "zstd": (lambda: b"\x28\xb5\x2f\xfd....", "zstd -d"),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_any_other_file_is_refused(write, kind):
    make, why = OTHER_FILES[kind]
    done = run(STEPWATCH, "report", write(make()), status=2)
    assert re.fullmatch(rf"Error: nothing can be read from \S+: .*{why}.*\n", done.stderr)


def test_a_trace_past_the_size_or_the_count_is_refused(write, monkeypatch):
    huge = write(document(), "huge.json")
    os.truncate(huge, files.MAX_BYTES + 1)
    with pytest.raises(sw.Error, match="over 16 GiB"):
        sw.read_run(huge)
    huge.unlink()
    monkeypatch.setattr(trace, "MAX_EVENTS", 29)
    with pytest.raises(sw.Error, match="over 29 events"):
        sw.read_run(write(document()))


@pytest.fixture
def recorded(rec, spend, runs):
    run_id = rec.start(runs)
    for _ in range(20):
        spend("forward", 0.001)
        rec.step()
    rec.stop()
    return run_id


@pytest.mark.usefixtures("recorded")
def test_stepwatchs_own_export_is_refused(runs, tmp_path):
    sw.write_trace(tmp_path / "own.json", sw.read_run(runs))
    with pytest.raises(sw.Error, match=r"not a trace of torch\.profiler"):
        sw.read_run(tmp_path / "own.json")


def test_a_folder_with_runs_is_read_as_before(recorded, runs, write):
    write(document(), "runs/trace.json")
    assert sw.read_run(runs).id == recorded
    (file,) = runs.glob("*.stepwatch")
    assert sw.read_run(file.rename(runs / "renamed.json")).id == recorded


def files_of(loaded):
    return [(process.rank, process.file.name) for process in loaded.processes]


def test_a_folder_is_the_ranks_of_a_job_and_other_files_are_skipped(write, tmp_path):
    write(gzip.compress(document(rank=1)), "job/a")
    write(document()[:-1] + b', "distributedInfo": {"rank": 0, "world_size": 2}}', "job/host/b")
    write(b"a,b", "job/notes\x1b.csv")
    write(b"\0", "job/._a")
    with pytest.warns(UserWarning, match="Skipped .*notes"):
        job = sw.read_run(tmp_path / "job")
    assert (job.id, files_of(job), job.complete) == ("job", [(0, "b"), (1, "a")], True)
    said = run(STEPWATCH, "report", tmp_path / "job", "--json").stderr
    assert re.fullmatch(r"Skipped \S+notes\\x1b.csv: it does not start as .*\n", said)


def test_a_rank_that_cannot_be_read_is_missing(write, tmp_path):
    write(document(rank=0), "job/0.json")
    write(flipped(gzip.compress(document(rank=1)), -6), "job/1.json.gz")
    with pytest.warns(UserWarning, match="gzip data is damaged"):
        assert sw.read_run(tmp_path / "job").missing_ranks == [1]
    write(b"{}", "job/0.json")
    with pytest.raises(sw.Error, match=r"holds no run.*1\.json\.gz.*0\.json"):
        sw.read_run(tmp_path / "job")


def test_each_cycle_of_tensorboards_handler_is_a_run(write, tmp_path):
    def name(rank, cycle):
        return f"node_{70 + rank}.17000000{cycle}000000000{rank}.pt.trace.json"

    for rank, cycle in [(1, 3), (0, 3), (1, 2), (0, 2), (0, 1)]:
        write(document(rank=rank), f"log/{name(rank, cycle)}")
    newest = sw.read_run(tmp_path / "log")
    assert files_of(newest) == [(0, name(0, 3)), (1, name(1, 3))]
    assert (newest.other_runs, newest.processes[0].host) == ([name(0, 1), name(0, 2)], "node")
    assert sw.read_run(tmp_path / "log", name(0, 1)).missing_ranks == [1]
    with pytest.raises(sw.Error, match='holds no run "other"; it holds node_70'):
        sw.read_run(tmp_path / "log", "other")


def test_without_times_in_their_names_traces_are_matched_by_name(write, tmp_path):
    for age, name in enumerate(["rank0_10", "rank1_9", "rank1_10", "rank0_9"]):
        os.utime(write(document(), f"log/{name}"), (0, 99 - age))
    assert files_of(sw.read_run(tmp_path / "log")) == [(0, "rank0_10"), (1, "rank1_10")]


def test_traces_with_no_rank_are_runs_of_their_own(write, tmp_path):
    os.utime(write(document(), "log/before.json"), (0, 1))
    write(document(), "log/after.json")
    newest = sw.read_run(tmp_path / "log")
    assert (newest.id, newest.other_runs) == ("after.json", ["before.json"])


def test_progress_runs_up_to_the_files_size(write):
    told = []
    sw.read_run(write(document()), progress=lambda *both: told.append(both))
    assert told[-1] == (len(document()),) * 2


@pytest.mark.usefixtures("recorded")
def test_the_commands_take_a_trace_or_say_why_not(write, runs, tmp_path):
    path = write(gzip.compress(document(steps(20))), "a trace \udcff")
    assert "aten::mm" in run(STEPWATCH, "report", path).stdout
    run(STEPWATCH, "report", path, "--html", tmp_path / "page.html")
    assert "aten::mm" in (tmp_path / "page.html").read_text()
    for pair in (path, path), (path, runs), (runs, path):
        assert json.loads(run(STEPWATCH, "compare", *pair, "--json").stdout)
    table = run(STEPWATCH, "export", path, "--format", "csv", "-o", "-").stdout
    assert len(table.splitlines()) == 1 + 20
    run(STEPWATCH, "export", path, "--format", "trace", "-o", path, status=2)
    run(STEPWATCH, "export", path, "--format", "pprof", "-o", tmp_path / "out", status=2)
    for command in "top", "serve":
        assert "cannot use a trace" in run(STEPWATCH, command, path, status=2, timeout=60).stderr


@pytest.mark.usefixtures("recorded")
def test_only_a_trace_needs_msgspec(write, runs):
    code = "import sys; sys.modules['msgspec'] = None; from stepwatch.cli import main; main()"
    run(PYTHON, "-c", code, "report", runs)
    done = run(PYTHON, "-c", code, "report", write(document()), status=2)
    assert "pip install msgspec" in done.stderr
