import re
from pathlib import Path

from support import PYTHON, STEPWATCH, run

import stepwatch as sw


def test_doctor_names_the_clock_and_the_cost_of_a_section(tmp_path):
    text = run(STEPWATCH, "doctor", cwd=tmp_path).stdout
    fields = dict(line.split(maxsplit=1) for line in text.splitlines())
    assert {"stepwatch", "clock", "section", "cpu", "gpu", "python"} <= set(fields)
    assert re.match(r"[1-9][\d.]* [nµ]s", fields["section"])
    assert list(tmp_path.iterdir()) == []


def test_doctor_invents_no_cost_while_disabled():
    assert "not measured" in run(STEPWATCH, "doctor", env={"STEPWATCH_DISABLE": 1}).stdout


def test_config_names_folders_that_exist():
    include, cmake = run(STEPWATCH, "config", "--include-dir", "--cmake-dir").stdout.splitlines()
    assert Path(include, "stepwatch/stepwatch.hpp").is_file()
    assert Path(cmake, "stepwatch-config.cmake").is_file()


def test_bad_usage_is_exit_status_two():
    assert "--cflags" in run(STEPWATCH, "config", status=2).stderr
    assert "No such command" in run(STEPWATCH, "absent", status=2).stderr


def test_the_package_runs_as_a_module():
    assert run(PYTHON, "-m", "stepwatch", "--version").stdout == f"stepwatch {sw.__version__}\n"
