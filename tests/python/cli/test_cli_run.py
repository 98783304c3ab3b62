import os

import pytest
from support import PYTHON, STEPWATCH, run

import stepwatch as sw


@pytest.fixture
def watch(script, tmp_path):
    def watch(source, *arguments, **options):
        job = [PYTHON, script(source), *arguments]
        return run(STEPWATCH, "run", "-o", "runs", "--", *job, cwd=tmp_path, **options)

    return watch


def test_the_job_keeps_its_streams_and_the_report_goes_to_stderr(watch, runs):
    done = watch('sw.add("forward", 1); print(input(), sys.argv[1:])', "-o", "a b", input="hello")
    assert done.stdout == "hello ['-o', 'a b']\n"
    assert "forward" in done.stderr
    assert "stepwatch report runs" in done.stderr
    assert "\x1b" not in done.stderr
    assert sw.read_run(runs).complete


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(7)", 7), ("os.kill(os.getpid(), 9)", 137)]
)
def test_the_exit_status_is_the_jobs(watch, ending, status):
    assert "forward" in watch(f'sw.add("forward", 1); sw.flush(); {ending}', status=status).stderr


def test_processes_that_the_job_starts_make_one_run(script, tmp_path):
    job = script('sw.bump("n")')
    run(STEPWATCH, "run", "sh", "-c", '"$0" "$1"; "$0" "$1"', PYTHON, job, cwd=tmp_path)
    assert sw.read_run(tmp_path / "stepwatch-runs").snapshot.counters == {"n": 2}


def test_a_job_with_a_capture_of_its_own_gets_both(watch, runs, tmp_path):
    assert "forward" in watch('sw.start("own"); sw.add("forward", 1); sw.stop()').stderr
    assert "forward" in sw.read_run(tmp_path / "own").snapshot


def test_nothing_recorded_is_said_and_no_older_run_is_shown(watch):
    watch('sw.add("older", 1)')
    done = watch("sys.exit(3)", status=3)
    assert "nothing was recorded" in done.stderr
    assert "older" not in done.stderr


def test_being_disabled_is_given_as_the_reason(watch):
    assert "STEPWATCH_DISABLE" in watch('sw.add("x", 1)', env={"STEPWATCH_DISABLE": 1}).stderr


def test_a_missing_command_is_bad_usage(tmp_path):
    assert "COMMAND" in run(STEPWATCH, "run", cwd=tmp_path, status=2).stderr
    done = run(STEPWATCH, "run", "./absent", cwd=tmp_path, status=2)
    assert "cannot run ./absent" in done.stderr


def test_an_unwritable_folder_fails_before_the_job_starts(watch, runs):
    runs.touch()
    done = watch('print("started")', status=2)
    assert (done.stdout, "cannot write" in done.stderr) == ("", True)


def test_the_wrapper_itself_leaves_no_file(watch, runs, tmp_path):
    watch('sw.add("x", 1)', env={"STEPWATCH_DIR": tmp_path / "outer"})
    assert len(os.listdir(runs)) == 1
    assert not (tmp_path / "outer").exists()


def test_a_missing_cpu_peak_is_measured_once_and_saved_with_the_run(script, runs):
    job = STEPWATCH, "run", "-o", runs, PYTHON, script("sw.work(bytes=1000); sw.step()")
    assert "measuring this CPU" in run(*job).stderr
    first = sw.read_run(runs)
    assert (first.complete, first.snapshot.throughput.basis.peak.bandwidth_source) == (
        True,
        "measured",
    )
    assert first.snapshot.steps.mbu > 0
    assert "measuring" not in run(*job).stderr


@pytest.mark.parametrize("options", [[], ["--no-auto"], ["--exec"]])
def test_settings_pass_a_launcher_that_forwards_only_pythons_variables(script, tmp_path, options):
    """As DeepSpeed's does for other hosts."""
    launcher = """
        import subprocess
        kept = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        job = "import stepwatch as sw, os; sw.bump(os.environ['STEPWATCH_MODEL_PARALLEL'])"
        for own in ({}, {"STEPWATCH_MODEL_PARALLEL": "4"}):
            subprocess.run([sys.executable, "-c", job], env=kept | own, check=True)
    """
    folder = tmp_path / "a=b $c"
    env = {"STEPWATCH_MODEL_PARALLEL": 2}
    run(STEPWATCH, "run", *options, "-o", folder, PYTHON, script(launcher), env=env)
    assert sw.read_run(folder).snapshot.counters == {"2": 1, "4": 1}


def test_a_setting_that_the_job_unsets_for_its_child_stays_unset(watch, runs):
    child = "import stepwatch as sw; sw.bump('child')"
    watch(f"""
        import subprocess
        sw.bump("parent")
        del os.environ["STEPWATCH_DIR"]
        subprocess.run([sys.executable, "-c", {child!r}], check=True)
    """)
    assert sw.read_run(runs).snapshot.counters == {"parent": 1}


@pytest.mark.parametrize("given", [[], ["LC_CTYPE=C"], ["LC_CTYPE=C.UTF-8"]])
def test_the_job_has_the_locale_that_it_would_have_had(tmp_path, given):
    no_locale = ["env", "-u", "LANG", "-u", "LC_ALL", "-u", "LC_CTYPE", *given]
    job = ["sh", "-c", 'echo "${LC_CTYPE-none}"']
    recorded = run(*no_locale, STEPWATCH, "run", "--", *job, cwd=tmp_path)
    assert recorded.stdout == run(*no_locale, *job).stdout


def test_a_rank_that_recorded_nothing_does_not_say_that_it_is_saved(tmp_path):
    done = run(STEPWATCH, "run", "--", "true", cwd=tmp_path, env={"RANK": 1, "WORLD_SIZE": 2})
    assert "nothing was recorded" in done.stderr
