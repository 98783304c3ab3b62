"""What most users do, with nothing installed but stepwatch: record a job, and look at it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

JOB = """
import stepwatch as sw

sw.configure(flops_per_token=1e6, peak_flops=1e12)
for batch in sw.iterate(range(200)):
    with sw.section("forward", device="cpu"):
        sum(range(10_000))
    sw.work(tokens=10)
    sw.step()
"""
ENGINE = """
#include <exception>
#include <stepwatch/error.hpp>
#include <stepwatch/run.hpp>
#include <stepwatch/stepwatch.hpp>
int main() {
  STEPWATCH_SECTION("native");
  try {
    stepwatch::read_run("absent");
  } catch (const stepwatch::Error&) {
    return std::uncaught_exceptions();  // not 0 if the library has a C++ runtime of its own
  }
  return 1;
}
"""


def stepwatch(*arguments):
    command = [Path(sys.executable).with_name("stepwatch"), *arguments]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT)


with tempfile.TemporaryDirectory() as folder:
    assert "forward" in stepwatch("run", "--", sys.executable, "-c", JOB)
    steps = json.loads(stepwatch("report", "--json"))["steps"]
    assert (steps["count"], steps["tokens"]) == (200, 2000)
    assert steps["mfu"] > 0
    stepwatch("report", "--html", "page.html")
    stepwatch("export", "stepwatch-runs", "--format", "trace", "-o", "trace.json")
    for name in ("page.html", "trace.json"):
        assert "forward" in Path(folder, name).read_text("utf-8")
    assert "forward" in stepwatch("top", "stepwatch-runs")

    Path(folder, "engine.cpp").write_text(ENGINE)
    flags = stepwatch("config", "--cflags", "--libs").split()
    subprocess.run(["c++", "engine.cpp", *flags], cwd=folder, check=True)
    assert "native" in stepwatch("run", "--", "./a.out")
print(f"The main job runs on Python {sys.version.split()[0]}")
