"""The test double itself, since other tests take their truth from it."""

from doubles import with_fake_gpu
from support import PROGRAMS, PYTHON, run


def test_the_fake_gpu_keeps_a_gpus_rules_and_runs_real_programs(tmp_path):
    done = run(PYTHON, PROGRAMS / "fake_gpu_cases.py", env=with_fake_gpu(), cwd=tmp_path)
    assert done.stdout.endswith("7 cases passed\n")
