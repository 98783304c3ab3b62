import pytest
from saved_stacks import in_function, samples_in, threads_in
from support import PROGRAMS, PYTHON, STEPWATCH, run

pytestmark = pytest.mark.slow

JOB = PROGRAMS / "sampled_workers.py"
MARKED_FOR_REMOVAL = "1600\n"  # the one segment's mode


def test_forked_workers_are_in_their_parents_samples_from_their_own_entry(runs, tmp_path):
    done = run(STEPWATCH, "run", "-o", runs, "--", PYTHON, JOB, "forked", cwd=tmp_path)

    samples = samples_in(runs)
    workers = threads_in(samples, "worker")
    loading = in_function(in_function(workers, "hold"), "__getitem__")
    assert len({each.id for each in workers}) == 2 + 2 + 1 + 1
    assert {each.name for each in loading} == {"worker 0", "worker 1"}
    assert {each.functions[0] for each in loading} == {"_worker_loop"}
    assert not in_function(workers, "epoch")
    assert ["_worker_loop", "get"] in [each.functions[:2] for each in workers]
    assert not in_function(threads_in(samples, "other"), "_watch"), "stepwatch's own thread"
    assert done.stdout == MARKED_FOR_REMOVAL


def test_spawned_workers_are_sampled_from_their_imports_on_under_auto(runs, tmp_path):
    # A spawned Python looks in its working folder first, until it is given its parent's path.
    (tmp_path / "stepwatch.py").touch()
    run(PYTHON, JOB, "spawned", cwd=tmp_path)

    workers = threads_in(samples_in(runs), "worker")
    assert {each.functions[0] for each in in_function(workers, "import_slowly")} == {"_main"}
    loading = in_function(in_function(workers, "hold"), "__getitem__")
    assert len({each.id for each in loading}) == 2
    assert {(each.name, each.functions[0]) for each in loading} == {("worker 0", "_worker_loop")}


def test_auto_samples_until_it_is_removed_unless_the_program_has_said_otherwise(python):
    python("""
        import multiprocessing, torch
        is_on = sw._core.any_recorder_samples_stacks
        start = multiprocessing.Process.start

        with sw.auto():
            assert is_on() and multiprocessing.Process.start is not start
        assert not is_on() and multiprocessing.Process.start is start
        for asked in (True, False):
            sw.sample_stacks(asked)
            with sw.auto():
                assert is_on() == asked
            assert is_on() == asked
        """)
