"""The manual's samples run, and its description of the run file is enough to read one."""

import re
import struct
import zlib

import pytest
from support import REPOSITORY, STEPWATCH, kinds, near, run

import stepwatch as sw

FIXTURES = REPOSITORY / "tests" / "fixtures"


def samples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.S)
    assert found
    return found


@pytest.mark.parametrize(
    "page",
    [
        "recording",
        "capture",
        "devices",
        "benchmarking",
        "throughput",
        "models",
        "peaks",
        "profiler",
        "checks",
        "engines",
        "auto",
        "diagnosis",
        "ranks",
        "html",
    ],
)
def test_a_pages_python_runs_from_top_to_bottom(python, page):
    saved_run = "sw.start('runs')\nsw.step()\nsw.stop()\n"
    assert python(saved_run + "\n".join(samples(f"docs/{page}.md", "python"))).stderr == ""


@pytest.mark.parametrize(("language", "section"), [("cpp", "attention"), ("c", "decode")])
def test_the_native_samples_build_and_print_a_table(tmp_path, language, section):
    (tmp_path / f"main.{language}").write_text(samples("docs/cpp.md", language)[0])
    include = run(STEPWATCH, "config", "--include-dir").stdout.strip()
    compiler = ["c++", "-std=c++20"] if language == "cpp" else ["cc"]
    libraries = run(STEPWATCH, "config", "--libs").stdout.split()
    run(*compiler, f"-I{include}", f"main.{language}", *libraries, cwd=tmp_path)
    assert re.search(rf"[├└] {section} ", run(tmp_path / "a.out").stdout)


def test_every_link_leads_to_a_file():
    for page in [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_a_file_of_format_1_opens_whole():
    saved = sw.read_run(FIXTURES / "format-1.stepwatch")
    snap = saved.snapshot
    assert (saved.complete, kinds(saved)) == (True, ["invalid_value", "wall_coverage", "overhead"])
    assert (snap.steps.count, snap.steps.work.tokens, snap.steps.total_s) == (4, 400, near(0.12))
    assert snap["forward", "attention"].per_layer[1].total_s == near(0.04)
    assert snap["forward"].device.total_s == 1
    assert snap["prefetch"].other_threads.count == 1
    assert (snap.counters, snap.gauges) == ({"cache_hit": 4, "cost": 2.0}, {"loss": 3})
    assert snap.throughput.run.mfu == pytest.approx(300e9 / 0.09 / 312e12)
    profile = snap.profile
    assert (profile.total_s, profile.tokens_per_s, profile.num_layers) == (0.5, 4, 2)
    assert (profile.hottest().role, profile.hottest().per_layer[1].count) == ("matmul", 1)
    assert snap.requests.latency.total_s == 0.5
    (process,) = saved.processes
    assert (process.rank, process.world_size) == (3, 8)
    assert [open_section.path for open_section in process.open_sections] == [("save",)]
    assert [step.device_split for step in process.read_steps()] == [{("forward",): 0.25}] * 4


def test_the_framing_is_as_documented():
    data = (FIXTURES / "format-1.stepwatch").read_bytes()
    assert data[:12] == bytes.fromhex("89 53 54 45 50 57 0D 0A 01 00 00 00")
    at, types = 12, []
    while at < len(data):
        marker, kind, length, checksum, own = struct.unpack_from("<4s4sIII", data, at)
        assert (marker, own) == (bytes.fromhex("F5 73 77 63"), zlib.crc32(data[at : at + 16]))
        assert checksum == zlib.crc32(data[at + 20 : at + 20 + length])
        at += 20 + length
        types.append(kind)
    assert (types[0], types[-1]) == (b"PROC", b"OPEN")
    assert set(types) == {b"PROC", b"PATH", b"PEAK", b"DECL", b"STAT", b"STEP", b"OPEN"}
