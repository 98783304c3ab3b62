"""The reader of stacks, built alone for this Python and for each one in OTHER_PYTHONS."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PROGRAMS, PYTHON, REPOSITORY, run

CASES = PROGRAMS / "stack_reader_cases.py"
COMPILER = [*filter(None, [shutil.which("ccache")]), os.environ.get("CXX", "c++")]
FLAGS = ["-std=c++20", "-fPIC", "-D_GLIBCXX_ASSERTIONS"]
FLAGS += [f"-I{REPOSITORY / folder}" for folder in ("include", "src", "bindings")]


def compiled(folder, units, *flags):
    """Give an object file for each list of sources."""

    def compile_unit(sources):
        unit = folder / sources[0].name
        unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        run(*COMPILER, *FLAGS, *flags, "-c", unit, "-o", unit.with_suffix(".o"))
        return unit.with_suffix(".o")

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(compile_unit, units))


@pytest.fixture(scope="module")
def reader_objects(tmp_path_factory):
    stacks = REPOSITORY / "src/system/stacks"
    reader = [stacks / "own_memory.cpp", stacks / "kernel_threads.cpp"]
    reader += sorted(stacks.glob("python_*.cpp"))
    probe = [PROGRAMS / "stack_probe.cpp", REPOSITORY / "src/data/stacks/stack_table.cpp"]
    return compiled(tmp_path_factory.mktemp("reader"), [reader, probe], "-O1")


@pytest.fixture(scope="module", params=[PYTHON, *os.environ.get("OTHER_PYTHONS", "").split()])
def python_and_probe(request, reader_objects, tmp_path_factory):
    python, folder = request.param, tmp_path_factory.mktemp("probe")
    headers = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
    units = [[source] for source in (REPOSITORY / "bindings/stacks").glob("python_*.cpp")]
    objects = compiled(folder, units, "-isystem", headers.strip())
    run(*COMPILER, "-shared", *reader_objects, *objects, "-o", folder / "probe.so")
    return python, folder / "probe.so"


@pytest.mark.parametrize("case", re.findall(r"@case\ndef (\w+)", CASES.read_text("utf-8")))
def test_reader(python_and_probe, case):
    python, probe = python_and_probe
    run(python, CASES, probe, case)
