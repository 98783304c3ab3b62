"""The samples of stacks in a run's files, one by one."""

from collections import Counter
from typing import NamedTuple

from stepwatch import _core

ROLES = ("stepping", "autograd", "other", "worker")
ACTIVITIES = ("holds_gil", "native", "waits_for_gil", "blocked")


class Thread(NamedTuple):
    id: int
    name: str
    role: str
    activity: str
    section: tuple[str, ...]
    functions: list[str]  # the outermost first


class Sample(NamedTuple):
    at_s: float
    weight_s: float
    step: int | None
    threads: list[Thread]

    def with_role(self, role):
        return [thread for thread in self.threads if thread.role == role]


def samples_in(folder):
    """Of the one file that `folder` must hold."""
    (file,) = folder.glob("*.stepwatch")
    return samples_of(file)


def samples_of(file):
    return [
        Sample(now_ns / 1e9, weight_ns / 1e9, step, [_thread(*each) for each in threads])
        for now_ns, weight_ns, step, threads in _core.saved_samples(file)
    ]


def threads_in(samples, role):
    return [thread for sample in samples for thread in sample.with_role(role)]


def in_function(threads, function):
    return [thread for thread in threads if function in thread.functions]


def usual(values):
    """The value of nearly all. A sample's parts are read one after another, so a few disagree."""
    counts = Counter(values)
    ((value, count),) = counts.most_common(1)
    assert count >= 0.7 * counts.total(), counts
    return value


def _thread(thread, name, role, activity, section, lines):
    functions = [function.rpartition(".")[2] for function, _, _ in lines]
    return Thread(thread, name, ROLES[role], ACTIVITIES[activity], tuple(section), functions)
