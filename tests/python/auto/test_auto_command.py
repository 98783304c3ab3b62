"""`stepwatch run` on programs that have never heard of stepwatch."""

import json
import signal
import textwrap
import venv
from pathlib import Path

import pytest
from launchers import LOOPBACK, torchrun
from support import PYTHON, REPOSITORY, STEPWATCH, run

import stepwatch as sw

KNOWN_PEAK = {"STEPWATCH_PEAK_TFLOPS": 1}
EXAMPLES = REPOSITORY / "examples"
TRAINING = """
import torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters())
def train(batches):
    for batch in batches:
        model(batch).sum().backward()
        optimizer.step()
"""


@pytest.fixture
def plain(tmp_path):
    """Write a program that does not import stepwatch, and give its path."""

    def plain(*sources):
        path = tmp_path / "plain.py"
        path.write_text("\n".join(map(textwrap.dedent, sources)))
        return path

    return plain


@pytest.fixture
def watch(runs):
    def watch(*command, env=KNOWN_PEAK, **options):
        return run(STEPWATCH, "run", "-o", runs, *command, env=env, **options)

    return watch


def python_with(folder):
    """A Python with `folder` on its path, which the stepwatch command's own Python lacks."""
    return "sh", "-c", f'PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}{folder}" exec "$@"', "sh", PYTHON


def test_a_program_keeps_its_ways_and_gets_an_mfu(plain, watch, runs):
    report = """
    import json, signal, sys
    train([torch.ones(2, 4)] * 3)
    handlers = [str(signal.getsignal(number)) for number in signal.valid_signals()]
    print(json.dumps([sys.argv, sys.path, handlers, __name__, torch.__loader__.__module__]))
    sys.exit(3)
    """
    command = PYTHON, plain(TRAINING, report), "--no-auto", "a b"
    watched = watch(*command, status=3, env={})
    assert json.loads(watched.stdout) == json.loads(run(*command, status=3).stdout)
    snap = sw.read_run(runs).snapshot
    assert snap.steps.count == 3
    assert snap.steps.mfu > 0  # against the peak that it measured afterwards


def test_commands_that_are_given_one_id_make_one_run(script, watch, runs):
    for rank in range(2):
        env = {"STEPWATCH_RUN_ID": "job 7", "RANK": rank, "WORLD_SIZE": 2}
        watch(PYTHON, script("sw.step()"), env=env)
    saved = sw.read_run(runs)
    assert (saved.id, sorted(each.rank for each in saved.processes)) == ("job 7", [0, 1])


def test_ctrl_c_keeps_the_steps_so_far(plain, launch, runs):
    waits = """
    import time
    train([torch.ones(2, 4)] * 3)
    model.register_forward_hook(lambda *_: print("ready", flush=True) or time.sleep(60))
    train([torch.ones(2, 4)])
    """
    job = launch(
        "env",
        "STEPWATCH_PEAK_TFLOPS=1",
        STEPWATCH,
        "run",
        "-o",
        runs,
        PYTHON,
        plain(TRAINING, waits),
    )
    job.send_signal(signal.SIGINT)
    assert job.wait(60) == -signal.SIGINT
    assert sw.read_run(runs).snapshot.steps.count == 3


def test_workers_record_no_passes_of_their_own(plain, watch, runs):
    source = """
    import torch
    from torch.utils.data import DataLoader

    if __name__ == "__main__":
        model, transform = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4).requires_grad_(False)
        optimizer = torch.optim.SGD(model.parameters())
        for start, persistent in [("fork", False), ("fork", True), ("spawn", True)]:
            loader = DataLoader(
                torch.ones(2, 3, 4), None, collate_fn=transform, num_workers=1,
                multiprocessing_context=start, persistent_workers=persistent,
            )
            for _epoch in range(2):
                for batch in loader:
                    model(batch).sum().backward()
                    optimizer.step()
    """
    assert " is off" not in watch(PYTHON, plain(source)).stderr
    saved = sw.read_run(runs)
    snap = saved.snapshot
    assert (snap.steps.count, snap.steps.work.samples) == (12, 36)
    assert snap["forward"].count == 12
    assert 12 + 3 <= snap["data"].count <= 12 + 4  # with the shutdowns; the last may be at exit
    assert len(saved.processes) == 1


@pytest.mark.parametrize(
    "source",
    ["print('mine')", "print('mine'); 1 / 0", "import not_there", "def", None],
    ids=["sound", "raises", "lacks a module", "no Python", "none"],
)
def test_the_programs_sitecustomize_runs_as_it_would(watch, tmp_path, source):
    if source is not None:
        (tmp_path / "sitecustomize.py").write_text(source)
    report = "import sys; print(sys.path, getattr(sys.modules.get('sitecustomize'), '__file__', 0))"
    command = *python_with(tmp_path), "-c", report
    expected, watched = run(*command), watch(*command)
    assert watched.stdout == expected.stdout
    assert watched.stderr.partition("stepwatch: nothing")[0] == expected.stderr


@pytest.mark.parametrize(
    ("command", "env", "reason"),
    [
        ([PYTHON, "-c", "pass"], {"STEPWATCH_DISABLE": 1}, "STEPWATCH_DISABLE is set"),
        (["--no-auto", PYTHON, "-c", "pass"], {}, "--no-auto was given"),
        ([PYTHON, "-c", "import torch"], {}, "called no module, optimizer or DataLoader"),
        ([PYTHON, "-c", "import onnxruntime"], {}, "ran no InferenceSession"),
        ([PYTHON, "-c", "pass"], {}, "it never imported torch or onnxruntime"),
        ([PYTHON, "-I", "-c", "pass"], {}, "one that ignores PYTHONPATH"),
        (["true"], {}, "it started no Python"),
    ],
)
def test_an_empty_run_says_why(watch, command, env, reason):
    (line,) = watch(*command, env=env).stderr.splitlines()
    assert line.startswith("stepwatch: nothing was recorded: ")
    assert reason in line


def test_a_python_that_cannot_load_stepwatch_still_runs_the_job(plain, watch, tmp_path):
    (tmp_path / "torch.py").write_text("version = 'a test double'")
    (tmp_path / "stepwatch.py").write_text("raise ImportError('built for another Python')")
    done = watch(PYTHON, plain("import torch; print(torch.version)"))
    assert done.stdout == "a test double\n"
    warning, outcome = done.stderr.splitlines()
    assert "automatic recording is off: ImportError('built for another Python')" in warning
    assert "could not load stepwatch" in outcome


def test_a_python_without_stepwatch_borrows_the_commands(plain, watch, runs, tmp_path):
    import torch

    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    for entry in Path(torch.__file__).parents[1].iterdir():
        if "stepwatch" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    # Not the PYTHONPATH of a developer who runs these tests from a build folder.
    python = (
        "sh",
        "-c",
        'PYTHONPATH="${PYTHONPATH%%:*}" exec "$@"',
        "sh",
        tmp_path / "bare/bin/python",
    )
    assert "ModuleNotFound" in watch(*python, "-c", "import stepwatch", status=1).stderr
    watch(*python, plain(TRAINING, "train([torch.ones(2, 4)] * 3)"))
    assert sw.read_run(runs).snapshot.steps.count == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ([PYTHON, EXAMPLES / "unmodified/plain_loop.py", "--steps", 4], 4),
        ([PYTHON, EXAMPLES / "unmodified/trainer.py", "--steps", 3], 3),
        ([*torchrun(2), EXAMPLES / "unmodified/ddp_classifier.py", "--epochs", 1], 32),
    ],
    ids=["plain loop", "Trainer", "DDP"],
)
def test_an_examples_steady_steps_are_attributed(watch, runs, command, steps):
    watch(*command, env=KNOWN_PEAK | LOOPBACK)
    stepping = [process for process in sw.read_run(runs).processes if process.step_count]
    assert stepping
    for process in stepping:
        assert process.step_count == steps
        steady = process.read_steps()[1:]
        unattributed = sum(step.unattributed_s for step in steady)
        assert unattributed <= 0.05 * sum(step.duration_s for step in steady)
        assert all(step.work.flops and step.work.samples for step in steady)


@pytest.mark.slow
def test_an_instrumented_program_keeps_its_own_figures(tmp_path):
    def figures(option):
        command = PYTHON, EXAMPLES / "finetune.py", "--steps", 2, "--batch-size", 2
        run(STEPWATCH, "run", "-o", tmp_path / option, option, *command, env=KNOWN_PEAK)
        snap = sw.read_run(tmp_path / option).snapshot
        done = snap.steps.work
        calls = [snap[name].count for name in ("data", "forward", "backward", "optimizer")]
        return snap.steps.count, done.tokens, done.padded_tokens, done.flops, calls

    assert figures("--auto") == figures("--no-auto")


def test_a_framework_whose_own_import_brings_torch_in_is_adapted(runs, tmp_path):
    program = "import lightning, torch; torch.save = print"  # so that only Fabric's call is seen
    program += "; lightning.Fabric(accelerator='cpu').save('x.ckpt', {})"
    done = run(STEPWATCH, "run", "-o", runs, PYTHON, "-c", program, cwd=tmp_path)
    assert " is off" not in done.stderr
    assert sw.read_run(runs).snapshot["checkpoint"].count == 1


def test_work_after_the_loop_is_no_stall(runs):
    program = """
import time, torch
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
for _ in range(50):
    model(torch.ones(1, 2)).sum().backward()
    optimizer.step()
time.sleep(6)
"""
    done = run(
        STEPWATCH, "run", "-o", runs, PYTHON, "-c", program, env={"STEPWATCH_PEAK_TFLOPS": 1}
    )
    assert "stall" not in {finding.kind for finding in sw.read_run(runs).findings}
    assert "stall" not in done.stderr.lower()


def test_a_job_that_is_killed_in_its_set_up_is_said_to_be(runs):
    program = "import os, torch; os.kill(os.getpid(), 9)"
    done = run(STEPWATCH, "run", "-o", runs, PYTHON, "-c", program, status=137)
    assert "signal 9 ended the program before its first batch or pass" in done.stderr


def test_the_readmes_example_is_traced_to_its_line(watch, runs):
    example = EXAMPLES / "unmodified/slow_dataset.py"
    watch(PYTHON, example, env=KNOWN_PEAK)
    lines = example.read_text().splitlines()
    (found,) = (
        each
        for each in sw.read_run(runs).findings
        if "workers" in each.evidence and each.cause == "input"
    )
    assert (found.frames[0].function, found.frames[1].function) == ("encode", "index")
    assert "WORDS.index" in lines[found.frames[0].line - 1]


def test_recording_does_not_fragment_the_programs_heap(plain, watch):
    """A few bytes kept from each step can stop glibc from reusing the blocks of CPU tensors."""
    program = plain("""
        import resource, torch
        from torch import nn
        torch.set_num_threads(1)
        model = nn.Sequential(
            nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
        )
        optimizer = torch.optim.Adam(model.parameters())
        data = torch.utils.data.TensorDataset(torch.rand(25600, 64), torch.zeros(25600).long())
        for step, (inputs, labels) in enumerate(torch.utils.data.DataLoader(data, 64)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
            if step in (20, 399):
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    """)
    early_mib, late_mib = map(int, watch(PYTHON, program).stdout.split())
    assert late_mib - early_mib < 100
