import ast
import importlib.metadata
import inspect
import shutil
from pathlib import Path

import pytest
from support import PYTHON, run

import stepwatch as sw

PACKAGE = Path(sw.__file__).parent


def test_the_import_pulls_in_nothing_heavy():
    # Without `site`, whose .pth files may import any of these themselves.
    code = "import sys, stepwatch; print(*sys.modules)"
    loaded = set(run(PYTHON, "-S", "-c", code, env={"PYTHONPATH": PACKAGE.parent}).stdout.split())
    assert "stepwatch._core" in loaded
    assert not loaded & {"click", "torch", "numpy", "typing", "inspect"}


def test_recording_without_a_capture_starts_no_thread_and_writes_no_file(python, tmp_path):
    done = python('sw.add("x", 1); sw.step(); print(len(os.listdir("/proc/self/task")))')
    assert (done.stdout, done.stderr) == ("1\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["job.py"]


def test_the_version_is_the_distributions():
    assert sw.__version__ == importlib.metadata.version("stepwatch")


def test_all_lists_every_public_name():
    subpackages = {"cli", "integrations"}
    assert public(vars(sw)) - subpackages == public(sw.__all__)


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.fixture(scope="module")
def strict_mypy(tmp_path_factory):
    """With one cache, since most of a first run goes to torch's annotations."""
    return PYTHON, "-m", "mypy", "--strict", "--cache-dir", tmp_path_factory.mktemp("mypy")


def test_the_generated_stub_passes_strict_mypy(tmp_path, strict_mypy):
    # mypy keeps quiet about an installed stub, in which a bare `dict` would pass unseen.
    shutil.copy(PACKAGE / "_core.pyi", tmp_path / "core.pyi")
    assert "Success" in run(*strict_mypy, "core.pyi", cwd=tmp_path).stdout


def test_the_stub_has_the_parameters_of_the_calls_that_are_not_nanobinds():
    stub = ast.parse((PACKAGE / "_core.pyi").read_text())
    recorder = next(node for node in stub.body if getattr(node, "name", "") == "Recorder")
    declared = {
        node.name: [each.arg for each in node.args.args + node.args.kwonlyargs]
        for node in recorder.body
        if isinstance(node, ast.FunctionDef)
    }
    calls = {name: call for name, call in vars(sw).items() if inspect.isbuiltin(call)}
    assert "section" in calls
    for name, call in calls.items():
        assert declared[name] == ["self", *inspect.signature(call).parameters]


TYPED_JOB = """
from collections.abc import AsyncIterator

import stepwatch as sw


@sw.timed
def forward(batch: list[int]) -> float:
    with sw.section("attention", layer=1):
        return sum(batch)


@sw.timed("serve")
async def serve(requests: AsyncIterator[str]) -> None:
    async for request in sw.Recorder().iterate(requests):
        sw.bump(request)


for batch in sw.iterate([[1, 2]]):
    sw.gauge("loss", forward(batch))
    sw.work(tokens=len(batch))
    sw.step()
seconds: float | None = sw.snapshot()["forward", "attention"].percentile(99)
metrics: dict[str, float] = sw.read_run(sw.start("runs")).snapshot.as_dict()
table: str = sw.report_and_reset(title="epoch")

# Under --strict an ignore that is not needed is an error, so these show that types are not Any.
forward("text")  # type: ignore[arg-type]
sw.section(3)  # type: ignore[arg-type]
wrong: str = next(sw.iterate([1]))  # type: ignore[assignment]
sw.Recorder().add("x", "1")  # type: ignore[arg-type]
sw.Model(layers=1).train_flops(4, "half")  # type: ignore[arg-type]
path: str = next(iter(sw.snapshot()))  # type: ignore[assignment]
rate: float = sw.snapshot().steps.tokens_per_s  # type: ignore[assignment]
"""


def test_a_typed_job_passes_strict_mypy(tmp_path, strict_mypy):
    (tmp_path / "job.py").write_text(TYPED_JOB)
    assert "Success" in run(*strict_mypy, "job.py", cwd=tmp_path).stdout
