import pytest
from support import counts

import stepwatch as sw


def test_a_forked_worker_does_not_report_its_parents_counts_again(python, runs):
    done = python("""
        sw.start("runs")
        sw.bump("n", 5)
        with sw.section("parent"):
            for _ in range(2):
                if os.fork() == 0:
                    with sw.section("child"):
                        sw.bump("n", 3)
                    print(sw.snapshot().counters["n"], flush=True)
                    os._exit(0)
                os.wait()
    """)
    assert done.stdout.split() == ["3", "3"]
    run = sw.read_run(runs)
    assert run.snapshot.counters == {"n": 11}
    assert counts(run.snapshot) == {("parent",): 1, ("child",): 2}
    assert (len(run.processes), run.complete) == (3, True)


def test_a_section_open_at_a_fork_is_counted_by_the_parent_alone(python, runs):
    python("""
        sw.start("runs")
        with sw.section("both"):
            child = os.fork()
        sw.add("after", 1)
        if child:
            os.wait()
    """)
    assert counts(sw.read_run(runs).snapshot) == {("both",): 1, ("after",): 2}


def test_forking_while_threads_record_and_the_file_is_written(python, runs):
    python("""
        import threading

        def spin():
            while True:
                sw.step()
                sw.snapshot()
                time.sleep(0)

        sw.start("runs", flush_interval_s=0.001)
        threading.Thread(target=spin, daemon=True).start()
        for _ in range(20):
            if os.fork() == 0:
                sw.bump("children")
                os._exit(0)
            assert os.wait()[1] == 0
    """)
    assert sw.read_run(runs).snapshot.counters == {"children": 20}


@pytest.mark.parametrize("how", ["start in main", "start on import", "environment"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_workers_join_the_run(python, runs, method, how):
    python(
        f"""
        import multiprocessing

        if {how == "start on import"}:
            sw.start("runs")

        def work():
            sw.bump("n", 3)

        if __name__ == "__main__":
            if {how == "start in main"}:
                sw.start("runs")
            sw.bump("n", 5)
            for _ in range(2):
                worker = multiprocessing.get_context("{method}").Process(target=work)
                worker.start()
                worker.join()
        """,
        env={"STEPWATCH_DIR": runs} if how == "environment" else {},
    )
    run = sw.read_run(runs)
    assert (run.snapshot.counters, run.other_runs) == ({"n": 11}, [])


def test_a_process_started_after_stop_does_not_join(python, runs):
    python("""
        import subprocess

        child = [sys.executable, "-c", "import stepwatch; stepwatch.bump('n')"]
        sw.start("runs")
        subprocess.run(child, check=True)
        sw.stop()
        subprocess.run(child, check=True)
    """)
    assert sw.read_run(runs).snapshot.counters == {"n": 1}


@pytest.mark.no_asan
def test_dataloader_workers_are_recorded_apart_from_the_steps(python, tmp_path):
    python("""
        @sw.timed
        def collate(items):
            time.sleep(0.05)
            return items

        if __name__ == "__main__":
            from torch.utils.data import DataLoader

            for method, count in [("fork", 2), ("spawn", 1)]:
                sw.start(method)
                loader = DataLoader(
                    range(4), collate_fn=collate, num_workers=count, multiprocessing_context=method
                )
                for batch in sw.iterate(loader):
                    sw.step()
                sw.stop()
    """)
    for method, workers in [("fork", 2), ("spawn", 1)]:
        run = sw.read_run(tmp_path / method)
        assert len(run.processes) == 1 + workers
        assert run.snapshot["collate"].other_processes.count == run.snapshot.steps.count == 4
        assert list(run.snapshot.steps.split) == [("data",)]
        assert run.snapshot.steps.data_wait_s > 0.05
