"""The manual's samples run."""

import re

import pytest
from support import REPOSITORY, STEPWATCH, run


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
