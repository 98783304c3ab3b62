"""Loaders whose workers each stay in a known place until their parent's file shows them there."""

import glob
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


def hold(name):
    while not os.path.exists(name):
        time.sleep(0.01)


def import_slowly():
    hold("imported")


if __name__ == "__mp_main__":
    import_slowly()

import torch  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402


def set_up_worker(_number):
    hold(f"set-up-{os.environ['ROUND']}")


class Rows:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        hold(f"loaded-{os.environ['ROUND']}")
        return torch.ones(2)


def workers_now():
    from saved_stacks import samples_of

    import stepwatch as sw

    time.sleep(0.1)
    sw.flush()
    (file,) = glob.glob("runs/*.stepwatch")
    return [thread for sample in samples_of(file)[-1:] for thread in sample.with_role("worker")]


def until(condition):
    deadline = time.monotonic() + 200
    while not condition(workers := workers_now()):
        assert time.monotonic() < deadline, workers
    return workers


def until_all_in(function, count):
    return until(lambda workers: sum(function in each.functions for each in workers) == count)


def epoch(loader, name, *, is_new=True):
    os.environ["ROUND"] = name
    batches = iter(loader)
    if is_new:
        if name == "spawn":
            until_all_in("import_slowly", loader.num_workers)
            Path("imported").touch()
        until_all_in("set_up_worker", loader.num_workers)
        Path(f"set-up-{name}").touch()
        until_all_in("__getitem__", loader.num_workers)
        Path(f"loaded-{name}").touch()
    assert len(list(batches)) == 4


def loader_of(method, workers, **options):
    return DataLoader(
        Rows(),
        num_workers=workers,
        worker_init_fn=set_up_worker,
        multiprocessing_context=method,
        **options,
    )


def forked():
    restarted = loader_of("fork", 2)
    for name in ("first", "second"):
        epoch(restarted, name)
        until(lambda workers: not workers)

    other = multiprocessing.get_context("fork").Process(target=hold, args=("over",))
    other.start()
    kept = [loader_of("fork", 1, persistent_workers=True) for _ in range(2)]
    for index, loader in enumerate(kept):
        epoch(loader, f"kept-{index}")
        epoch(loader, "", is_new=False)
    idle = until_all_in("get", 2)
    assert len(idle) == 2, idle
    os.kill(idle[0].id, signal.SIGSTOP)
    try:
        until(lambda workers: workers[0].name == "worker 0 (stopped)")
    finally:
        os.kill(idle[0].id, signal.SIGCONT)
    until(lambda workers: [each.name for each in workers] == ["worker 0"] * 2)
    Path("over").touch()
    other.join()


def spawned():
    epoch(loader_of("spawn", 1), "spawn")
    epoch(loader_of("forkserver", 1), "forkserver")


if __name__ == "__main__":
    if "STEPWATCH_DIR" not in os.environ:
        import stepwatch

        stepwatch.start("runs")
        stepwatch.auto()
    {"forked": forked, "spawned": spawned}[sys.argv[1]]()
    with open("/proc/sysvipc/shm") as segments:
        own = [line.split() for line in segments if line.split()[4] == str(os.getpid())]
    print(*(fields[2] for fields in own))
