"""The files of `make wheels`, each installed outside the checkout. `make test-wheels` runs it."""

import re
import sys

import pytest
from installs import LONG, build_with_subdirectory, check_first_example, fresh_environment
from support import PROGRAMS, REPOSITORY, counts, run

import stepwatch as sw

DIST = REPOSITORY / "dist"
OLD_LIBRARIES = REPOSITORY / "build/manylinux/runtime/lib"


@pytest.mark.parametrize("minor", range(10, 15), ids="3.{}".format)
def test_a_wheel_installs_with_no_compiler_and_runs_on_an_old_cpp_library(tmp_path, minor):
    (wheel,) = DIST.glob(f"stepwatch-{sw.__version__}-cp3{minor}-*-manylinux_2_28_x86_64.whl")
    python = REPOSITORY / f"build/python-3.{minor}/bin/python"
    tools = fresh_environment(tmp_path / "fresh", python)
    run(tools / "pip", "install", "--only-binary=:all:", wheel, cwd=tmp_path, env={"PATH": tools})

    for library in tools.parent.glob("lib/*/site-packages/stepwatch/**/*.so*"):
        searched = re.findall(r"path: \[(.*)\]", run("readelf", "--dynamic", library).stdout)
        assert all(each.startswith("$ORIGIN") for each in ":".join(searched).split(":") if each)

    run(tools / "python", "-I", PROGRAMS / "main_job.py", cwd=tmp_path)
    code = "import stepwatch; print(open('/proc/self/maps').read())"
    old = {"LD_PRELOAD": OLD_LIBRARIES / "libstdc++.so.6", "LD_BIND_NOW": 1}
    maps = run(tools / "python", "-c", code, cwd=tmp_path, env=old).stdout
    assert {line.rpartition("/")[2] for line in maps.splitlines() if "libstdc++" in line} == {
        "libstdc++.so.6.0.24"
    }
    if minor == sys.version_info.minor:
        check_first_example(tools, tmp_path)


@pytest.mark.timeout(2 * LONG)
def test_the_sdist_installs(tmp_path):
    tools = fresh_environment(tmp_path / "fresh")
    sdist = DIST / f"stepwatch-{sw.__version__}.tar.gz"
    # With the same relative paths as `make` has, ccache has the library already.
    as_make_builds = {"SKBUILD_BUILD_DIR": "build/wheel", "TMPDIR": tmp_path}
    as_make_builds["CCACHE_BASEDIR"] = tmp_path
    run(tools / "pip", "install", sdist, cwd=tmp_path, env=as_make_builds, timeout=LONG)
    check_first_example(tools, tmp_path)


@pytest.mark.timeout(LONG)
def test_a_cmake_project_builds_the_library_as_its_subdirectory(tmp_path, runs):
    engine = build_with_subdirectory(tmp_path, "engine")
    assert "forward" in run(engine, env={"STEPWATCH_DIR": runs}).stdout
    assert counts(sw.read_run(runs).snapshot) == {("forward",): 1}
