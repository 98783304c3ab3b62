"""Automatic recording on the fake GPU. It is a test double, and no evidence about hardware."""

from doubles import with_fake_gpu
from support import PROGRAMS, PYTHON, run


def test_transfers_syncs_and_work(tmp_path):
    done = run(PYTHON, PROGRAMS / "auto_device_cases.py", env=with_fake_gpu(), cwd=tmp_path)
    assert done.stdout == "done\n", done.stdout
    assert "is off" not in done.stderr
