import csv
import io
import re
import sys

import duckdb
import pyarrow.parquet as pq
import pytest
from doubles import ScriptedEvents
from exported import AWKWARD, export, write_awkward
from manual import page_named, samples
from simulated import Job
from support import near


def table_of(runs, name):
    export(runs, "parquet", file := runs.with_name(f"{name}.parquet"))
    table = pq.read_table(file)
    table.validate(full=True)
    return table


def rows_of(runs, name, *columns):
    return [tuple(row.values()) for row in table_of(runs, name).select(columns).to_pylist()]


def test_the_manuals_query_compares_many_runs(runs, tmp_path, monkeypatch):
    (tmp_path / "tables").mkdir()
    for name, data_s in [("starved", 0.3), ("fed", 0.025)]:
        for rank in (0, 1):
            job = Job(runs, run_id=name, rank=rank, world_size=2).steps(10, compile=9)
            job.steps(30, {"tokens": 100}, data=data_s, forward__mlp=0.1).end()
        export(runs, "parquet", tmp_path / "tables" / name, "--run", name)
    monkeypatch.chdir(tmp_path)
    (query,) = samples("outputs.md", "sql")
    assert duckdb.sql(query).fetchall() == [
        ("fed", near(125), near(800), "forward", near(0.8)),
        ("starved", near(400), near(250), "data", near(0.75)),
    ]


def test_the_columns_are_the_manuals_in_both_formats_even_with_no_rows(runs, tmp_path):
    Job(runs).end()
    page = page_named("outputs.md").read_text("utf-8").partition("\n## Prometheus\n")[0]
    listed = dict(re.findall(r"^\| `(\w+)` \|[^|]+\| (`.*`) \|$", page, re.M))
    for form in ("csv", "parquet"):
        export(runs, form, tmp_path / form)
        assert {file.stem for file in (tmp_path / form).iterdir()} == set(listed)
    for name, columns in listed.items():
        expected = ["run", "process", "rank", *columns.replace("`", "").split(", ")]
        assert pq.read_schema(tmp_path / "parquet" / f"{name}.parquet").names == expected
        assert (tmp_path / "csv" / f"{name}.csv").read_text().split("\n")[0] == ",".join(expected)


def test_what_was_not_measured_is_null_and_a_zero_is_not(runs):
    Job(runs).steps(9, data=1).steps(1, {"tokens": 0}, data=1).end()
    assert rows_of(runs, "steps", "rank", "tokens") == [(None, None)] * 9 + [(None, 0)]
    assert rows_of(runs, "processes", "peak_flops", "convention") == [(None, None)]
    rows = csv.DictReader(io.StringIO(export(runs, "csv", "-").stdout))
    assert [(row["rank"], row["tokens"]) for row in rows] == [("", "")] * 9 + [("", "0")]


def test_device_time_that_came_after_a_flush_is_in_its_own_steps_row(runs):
    job, device = Job(runs), ScriptedEvents()
    for step in range(20):
        with job.recorder.section("forward", device=device):
            device.launch(step + 1)
        job.steps(1, data=1).recorder.flush()
    device.run_all()
    job.end()
    rows = rows_of(runs, "step_sections", "section", "step", "device_s")
    assert [row[1:] for row in rows if row[0] == "forward"] == [(n, n + 1) for n in range(20)]


def test_steps_are_numbered_through_a_restart(runs):
    for _ in range(2):
        Job(runs, rank=0, world_size=1).steps(2, data=1e-6).end()
    assert rows_of(runs, "steps", "process", "step") == [(0, 0), (0, 1), (1, 2), (1, 3)]


def test_rows_that_a_capture_merged_say_how_many_steps_they_are(runs):
    job = Job(runs, max_file_bytes=65536, noise=0.1)
    for _ in range(40):
        job.steps(500, data=0.01).recorder.flush()
    total_s = job.end().snapshot.steps.total_s
    firsts, counts, durations = zip(
        *rows_of(runs, "steps", "step", "steps", "duration_s"), strict=True
    )
    assert (sum(counts), sum(durations)) == (20_000, pytest.approx(total_s))
    assert max(counts) > 1
    assert [first + count for first, count in zip(firsts, counts, strict=True)][:-1] == [
        *firsts[1:]
    ]


def test_names_are_exact_in_parquet(runs):
    write_awkward(runs)
    assert set(rows_of(runs, "counters", "name")) == {(name,) for name in AWKWARD}
    sections = {re.sub(r"\\(.)", r"\1", each) for (each,) in rows_of(runs, "sections", "section")}
    assert sections == set(AWKWARD)


def test_a_name_with_a_slash_is_not_a_path(runs):
    Job(runs).steps(1, **{"a/b": 1, "a__b": 2}).end()
    assert set(rows_of(runs, "step_sections", "section", "depth", "total_s")) == {
        ("a", 1, 2),
        ("a/b", 2, 2),
        (r"a\/b", 1, 1),
    }


def test_names_stay_text_in_csv(runs):
    write_awkward(runs)
    text = export(runs, "csv", "-", "--table", "step_sections").stdout
    assert all(line.isprintable() for line in text.split("\n"))
    sections = [row["section"] for row in csv.DictReader(io.StringIO(text))]
    assert sorted(sections) == sorted((AWKWARD | {"=1+1": "'=1+1"}).values())


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@SUM(1)", " =1", "'quoted"])
def test_no_cell_starts_a_formula(runs, name):
    job = Job(runs)
    job.recorder.gauge(name, -1)
    job.end()
    (row,) = csv.DictReader(io.StringIO(export(runs, "csv", "-", "--table", "counters").stdout))
    assert (row["name"], row["value"]) == (f"'{name}", "-1")


def test_parquet_without_pyarrow_says_what_to_install(runs, tmp_path, monkeypatch):
    Job(runs).steps(1, data=1).end()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    said = export(runs, "parquet", tmp_path / "tables", status=2).stderr
    assert "pip install 'stepwatch[parquet]'" in said
    assert not (tmp_path / "tables").exists()
    export(runs, "csv", tmp_path / "tables")


PEAK_OF_AN_EXPORT = """
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its own gives memory back on a timer
    from stepwatch.cli import main
    main(sys.argv[1:], standalone_mode=False)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.slow
@pytest.mark.no_asan
def test_memory_does_not_grow_with_the_steps(python, runs, tmp_path):
    job, peaks_kib = Job(runs), {"csv": [], "parquet": []}
    for more in (30, 70):
        for _ in range(more):
            for _ in range(10_000):
                job.clock.advance(0.001)
                job.recorder.step()
            job.recorder.flush()
        for form, peaks in peaks_kib.items():
            arguments = ["export", runs, "--format", form, "-o", f"steps.{form}"]
            peaks.append(int(python(PEAK_OF_AN_EXPORT, *arguments).stdout))
    job.recorder.stop()
    for form, (before, after) in peaks_kib.items():
        sql = f"select count(distinct step), sum(duration_s) from '{tmp_path}/steps.{form}'"
        assert duckdb.sql(sql).fetchall() == [(1_000_000, pytest.approx(1000))]
        # The further rows alone are 85 MiB as columns, and 28 MiB as text.
        assert after - before < 16 * 1024
