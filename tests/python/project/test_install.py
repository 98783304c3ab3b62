"""The ways to get stepwatch, and the examples, as a new user meets them."""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from installs import LONG, build_with_subdirectory, check_first_example, fresh_environment
from support import PYTHON, REPOSITORY, STEPWATCH, cmake_build, run

import stepwatch as sw

pytestmark = pytest.mark.slow

PARAGRAPHS = [
    "A training step loads a batch, runs the model forward, and then runs it backward.",
    "The optimizer moves each weight a little, and the loss falls as the steps go by.",
    "A slow loader leaves the device idle, which shows as time spent waiting for data.",
]


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n\n".join(PARAGRAPHS * 4))
    return path


def test_finetune_example_records_a_real_training_loop(text_file, runs):
    job = [PYTHON, REPOSITORY / "examples/finetune.py", text_file, "--steps", 2, "--batch-size", 2]
    done = run(STEPWATCH, "run", "-o", runs, "--", *job, timeout=LONG)
    assert "2 steps in" in done.stderr
    assert "tokens/s" in done.stderr

    snapshot = sw.read_run(runs).snapshot
    for path in ["data", "forward", "backward", ("optimizer", "update")]:
        assert snapshot[path].count == 2
    assert snapshot["tokenize"].other_processes.count == 2
    assert snapshot["load_model"].count == 1
    assert ("load_model",) not in snapshot.steps.split
    assert snapshot.steps.work.samples == 4
    assert 0 < snapshot.steps.work.tokens <= snapshot.steps.work.padded_tokens
    assert snapshot.steps.mfu > 0
    assert "at real lengths" in snapshot.throughput.basis.convention


def test_find_package_builds_a_model_whose_loss_falls(tmp_path, text_file, runs):
    package = run(STEPWATCH, "config", "--cmake-dir").stdout.strip()
    build = tmp_path / "build"
    cmake_build(
        REPOSITORY / "examples", build, f"-Dstepwatch_DIR={package}", "-DCMAKE_BUILD_TYPE=Release"
    )
    done = run(STEPWATCH, "run", "-o", runs, "--", build / "tiny_lm", text_file, 200)

    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert losses[-1] < losses[0] / 2
    snapshot = sw.read_run(runs).snapshot
    assert snapshot.steps.count == snapshot["data"].count == 200
    assert "it writes: A traini" in done.stdout
    assert set(snapshot.profile.operations) == {"embedding", "mlp", "lm_head", "sample"}
    assert snapshot.profile.checks["token_accounting"] == "passed"


def test_add_subdirectory_needs_no_python(tmp_path):
    """check_release.py also builds the library this way, which takes minutes."""
    compiled = build_with_subdirectory(tmp_path, "CMakeFiles/engine.dir/engine.cpp.o")
    assert "stepwatch::snapshot" in run("nm", "--demangle", compiled).stdout


def commit_a_copy(copy):
    """Commit the working tree elsewhere, so that edits not yet committed are tested too."""
    listing = run("git", "ls-files", "-zco", "--exclude-standard", cwd=REPOSITORY).stdout
    for name in listing.split("\0"):
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(REPOSITORY / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Copy")


def test_pip_installs_from_git_into_a_fresh_environment(tmp_path, script):
    commit_a_copy(tmp_path / "source")
    tools = fresh_environment(tmp_path / "fresh")
    # With the same relative paths, ccache has the library already.
    as_make_builds = {
        "SKBUILD_BUILD_DIR": "build/wheel",
        "TMPDIR": tmp_path,
        "CCACHE_BASEDIR": tmp_path,
    }
    run(
        *[tools / "pip", "install", f"git+{(tmp_path / 'source').as_uri()}"],
        cwd=tmp_path,
        env={"CMAKE_BUILD_PARALLEL_LEVEL": os.cpu_count()} | as_make_builds,
        timeout=LONG,
    )
    job = script("""
        print(sw.__file__)
        for batch in sw.iterate(range(5)):
            with sw.section("forward"):
                sum(range(1000))
            sw.work(tokens=10)
            sw.step()
    """)
    done = run(tools / "stepwatch", "run", "--", tools / "python", job, cwd=tmp_path)
    assert done.stdout.startswith(str(tmp_path / "fresh"))
    assert "forward" in done.stderr

    report = json.loads(run(tools / "stepwatch", "report", "--json", cwd=tmp_path).stdout)
    assert (report["steps"]["count"], report["steps"]["tokens"]) == (5, 50)
    assert report["complete"]
    check_first_example(tools, tmp_path)


def test_both_names_of_the_library_lead_to_one_copy():
    folder = Path(sw._core.__file__).parent / "lib"
    soname = f"libstepwatch.so.{sw.__version__.rpartition('.')[0]}"
    assert f"soname: [{soname}]" in run("readelf", "--dynamic", folder / "libstepwatch.so").stdout
    steps = [ctypes.CDLL(folder / name).stepwatch_step for name in ("libstepwatch.so", soname)]
    assert len({ctypes.cast(step, ctypes.c_void_p).value for step in steps}) == 1
