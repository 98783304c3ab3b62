"""What every format of `stepwatch export` promises: the report's totals, and whole files."""

import json
import os
import resource
import stat

import duckdb
import pytest
from exported import events_of, export, samples_of, write_training
from simulated import Job
from support import STEPWATCH, run

FILES = {"trace": "t.json", "prometheus": "m.prom", "parquet": "s.parquet", "csv": "s.csv"}
each_format = pytest.mark.parametrize("form", FILES)


def close(expected):
    if isinstance(expected, list):
        return list(map(close, expected))
    return expected and pytest.approx(expected, rel=1e-9)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "runs"
    write_training(folder)
    return folder


@pytest.fixture(scope="module")
def report(training):
    return json.loads(run(STEPWATCH, "report", training, "--json").stdout)


def by_section(entries, *keys):
    return {"/".join(entry["path"]): close([entry[key] for key in keys]) for entry in entries}


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_the_tables_totals_are_the_reports(training, report, tmp_path, form):
    export(training, form, tmp_path / "tables")

    def sums(table, key, *columns):
        listed = ", ".join(f"sum({column}::double)" for column in columns)
        sql = f"select {key}, {listed} from '{tmp_path}/tables/{table}.{form}' group by 1"
        return {name: rest for name, *rest in duckdb.sql(sql).fetchall()}

    steps, sections = report["steps"], report["sections"]
    keys = ["count", "total_s", "unattributed_s", "tokens", "flops", "samples"]
    columns = ["steps", "duration_s", *keys[2:]]
    assert steps["count"] == 400
    assert sums("steps", "run", *columns) == {"job": close([steps[key] for key in keys])}
    assert sums("steps", "rank", *columns) == {
        rank["rank"]: close([rank["steps"][key] for key in keys]) for rank in report["ranks"]
    }
    assert sums("step_sections", "section", "calls", "total_s", "device_s") == by_section(
        steps["split"], "count", "total_s", "device_s"
    )
    assert sums("sections", "section", "calls", "total_s", "self_s") == by_section(
        sections, "count", "total_s", "self_s"
    )
    (forward,) = [each["device"] for each in sections if each["device"]]
    on_device = sums("sections", "section", "device_calls", "device_s")
    assert on_device["forward"] == close([forward["count"], forward["total_s"]])
    assert on_device["data"] == [None, None]
    (layers,) = [each["layers"] for each in sections if each["layers"]]
    assert sums("layers", "layer", "calls", "total_s") == {
        each["layer"]: close([each["count"], each["total_s"]]) for each in layers
    }
    assert sums("counters", "name", "value")["cache_hit"] == [report["counters"]["cache_hit"]]
    assert sums("processes", "process", "pid", "steps") == {
        place: [each["pid"], each["step_count"]] for place, each in enumerate(report["processes"])
    }


def test_the_metrics_totals_are_the_reports(training, report):
    text = run(STEPWATCH, "export", training, "--format", "prometheus", "-o", "-").stdout
    found, steps = samples_of(text), report["steps"]

    def of_sections(*names):
        return {key[0]: [found[name][key] for name in names] for key in found[names[0]]}

    assert found["step_duration_seconds_count"] == {(): steps["count"]}
    assert found["step_duration_seconds_sum"] == {(): steps["total_s"]}
    assert found["step_unattributed_seconds_total"] == {(): steps["unattributed_s"]}
    assert (found["tokens_total"], found["flops_total"]) == ({(): 204800}, {(): steps["flops"]})
    assert found["mfu_ratio"] == {(): report["throughput"]["window"]["mfu"]}
    assert found["goodput_ratio"] == {(): report["goodput"]["share"]}
    assert of_sections("step_section_seconds_total") == by_section(steps["split"], "total_s")
    assert of_sections(
        "section_duration_seconds_count",
        "section_duration_seconds_sum",
        "section_self_seconds_total",
    ) == by_section(report["sections"], "count", "total_s", "self_s")
    assert of_sections("section_device_duration_seconds_sum") == {
        "/".join(each["path"]): [each["device"]["total_s"]]
        for each in report["sections"]
        if each["device"]
    }
    assert found["events_total"] == {(name,): n for name, n in report["counters"].items()}
    assert found["value"] == {(name,): value for name, value in report["gauges"].items()}
    for name, key in [("step", "total_s"), ("communication", "communication_s")]:
        assert found[f"rank_{name}_seconds_total"] == {
            (str(rank["rank"]),): rank["steps"][key] for rank in report["ranks"]
        }
    assert sum(found["findings"].values()) == len(report["findings"])


def test_the_traces_totals_are_the_reports(training, report, tmp_path):
    export(training, "trace", file := tmp_path / "trace.json")
    steps = events_of(file, cat="step")
    assert len(steps) == report["steps"]["count"]
    assert sum(step["dur"] for step in steps) / 1e6 == close(report["steps"]["total_s"])
    assert sum(step["args"]["tokens"] for step in steps) == report["steps"]["tokens"]
    findings = [(each["name"], each["args"]["message"]) for each in events_of(file, cat="finding")]
    assert findings == [(each["kind"], each["message"]) for each in report["findings"]]


@each_format
@pytest.mark.parametrize(
    ("folder", "reason"), [("missing", "No such file"), ("a-file", "Not a directory")]
)
def test_a_path_that_cannot_be_written_is_named(training, tmp_path, form, folder, reason):
    (tmp_path / "a-file").touch()
    for target in (tmp_path / folder / FILES[form], tmp_path / folder / "tables"):
        assert f"cannot write {target}: {reason}" in export(training, form, target, status=2).stderr
    assert os.listdir(tmp_path) == ["a-file"]


@each_format
def test_a_folder_is_not_replaced_by_a_file(training, tmp_path, form):
    (target := tmp_path / FILES[form]).mkdir()
    assert f"{target}: Is a directory" in export(training, form, target, status=2).stderr
    assert list(tmp_path.rglob("*")) == [target]


def export_to_a_full_disk(folder, form, target, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = [STEPWATCH, "export", folder, "--format", form, "-o", target]
    return run(*command, preexec_fn=limit, status=2).stderr


@each_format
def test_a_write_that_fails_half_way_leaves_the_old_file(training, tmp_path, form):
    (target := tmp_path / FILES[form]).write_text("old")
    said = export_to_a_full_disk(training, form, target, 2000)
    assert said == f"Error: cannot write {target}: File too large\n"
    assert (os.listdir(tmp_path), target.read_text()) == ([target.name], "old")


def test_no_table_is_replaced_unless_all_can_be(training, tmp_path):
    export(training, "csv", tmp_path / "whole")
    room_for_steps = (tmp_path / "whole" / "steps.csv").stat().st_size
    (old := tmp_path / "old").mkdir()
    (old / "steps.csv").write_text("old")
    for folder in (old, tmp_path / "new"):
        assert "step_sections.csv" in export_to_a_full_disk(training, "csv", folder, room_for_steps)
    assert {file.name: file.read_text() for file in old.iterdir()} == {"steps.csv": "old"}
    assert not (tmp_path / "new").exists()


def test_a_link_and_a_files_mode_stay(training, tmp_path):
    (link := tmp_path / "link").symlink_to("real")
    export(training, "prometheus", link)
    (tmp_path / "real").chmod(0o640)
    export(training, "trace", link)
    assert link.is_symlink()
    assert stat.S_IMODE(link.stat().st_mode) == 0o640
    assert len(events_of(tmp_path / "real", cat="step")) == 400


def test_the_standard_output_is_added_to_and_not_replaced(training, tmp_path):
    command = f"echo first; {STEPWATCH} export {training} --format prometheus -o -; echo last"
    run("sh", "-c", f"({command}) > log", cwd=tmp_path)
    first, second, *_, last = (tmp_path / "log").read_text().splitlines()
    assert (first, second[:6], last) == ("first", "# HELP", "last")


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("csv", ["--rank", 0], "--rank is for --format trace"),
        ("trace", ["--table", "steps"], "--table is for --format parquet or csv"),
        ("trace", ["--max-names", 100], "--max-names is for --format prometheus"),
        ("trace", ["--rank", 2], "the run has no rank 2"),
        ("trace", ["--run", "other"], 'holds no run "other"'),
        ("prometheus", ["--label", "team"], "'team' is not NAME=VALUE"),
        ("prometheus", ["--label", "a-b=c"], 'the label "a-b" is not valid'),
        ("prometheus", ["--label", "rank=0"], 'the label "rank" is one that stepwatch sets'),
    ],
)
def test_bad_usage_is_named(training, tmp_path, form, options, message):
    assert message in export(training, form, tmp_path / "out", *options, status=2).stderr
    assert os.listdir(tmp_path) == []


def test_the_runs_own_file_is_not_written_over(runs):
    file = Job(runs).steps(1, data=1).end().processes[0].file
    before = file.read_bytes()
    assert "it is a file of the run" in export(runs, "trace", file, status=2).stderr
    assert file.read_bytes() == before


@each_format
def test_a_cut_off_run_is_exported_with_a_warning(runs, tmp_path, form):
    job = Job(runs).steps(5, data=1)
    job.recorder.flush()
    file = job.steps(5, data=1).end().processes[0].file
    file.write_bytes(file.read_bytes()[:-10])
    assert "it is cut off" in export(runs, form, tmp_path / FILES[form]).stderr
    assert (tmp_path / FILES[form]).stat().st_size > 300


def test_an_earlier_run_can_be_chosen(runs):
    Job(runs, run_id="first").steps(1, data=1).end()
    Job(runs, run_id="second").steps(1, data=1).end()
    assert '\n"second",' in export(runs, "csv", "-").stdout
    assert '\n"first",' in export(runs, "csv", "-", "--run", "first").stdout
