"""Jobs on a manual clock, with made-up stacks in place of the sampler's: a test double."""

import itertools
from dataclasses import dataclass

from simulated import Job

from stepwatch import _core

_ROLES = ["stepping", "autograd", "other", "worker"]
_ACTIVITIES = ["holds_gil", "native", "waits_for_gil", "blocked"]


@dataclass(frozen=True)
class Thread:
    """A stack is written outermost first, as "train@train.py:9 load@lib/torch/data.py:70 read".

    A file in "lib/" is a library's, and a name with no file is native code.
    """

    stack: str
    activity: str = "holds_gil"
    role: str = "stepping"
    id: int = 1
    name: str = ""

    def as_given(self):
        lines = [_line(frame) for frame in self.stack.split()]
        return self.id, self.name, _ROLES.index(self.role), _ACTIVITIES.index(self.activity), lines


def worker(stack, number=0, activity="holds_gil"):
    loop = "_worker_loop@lib/torch/utils/data/_utils/worker.py:349"
    return Thread(f"{loop} {stack}", activity, "worker", 100 + number, f"worker {number}")


def idle_worker(number=0):
    return worker("Queue.get@lib/multiprocessing/queues.py:113 poll", number, "blocked")


def _line(frame):
    function, _, place = frame.partition("@")
    file, _, line = place.partition(":")
    return function, file, int(line or 0), bool(file) and not file.startswith("lib/")


class SampledJob(Job):
    """A step is a list of parts: `(section, seconds, stack or Thread, *other threads)`.

    The section "_" is outside any. There is a sample every `interval` seconds, on average.
    """

    def __init__(self, folder, *, interval=0.005, **options):
        super().__init__(folder, **options)
        self.interval = interval
        self.step = 0
        self._until_sample = interval

    def run(self, count, *parts):
        for _ in range(count):
            for section, same in itertools.groupby(parts, lambda part: part[0]):
                self.within(section, *(part[1:] for part in same))
            self.recorder.step()
            self.step += 1
        return self

    def within(self, section, *parts):
        """`forward__mlp` is the section "mlp" inside "forward"."""
        if section == "_":
            for part in parts:
                self.sample_for(*part)
            return
        outer, _, inner = section.partition("__")
        with self.recorder.section(outer):
            self.within(inner or "_", *parts)

    def sample_for(self, seconds, *threads):
        given = [(Thread(each) if isinstance(each, str) else each).as_given() for each in threads]
        seconds *= self._random.lognormvariate(0, self._noise)
        while seconds >= self._until_sample:
            self.clock.advance(self._until_sample)
            seconds -= self._until_sample
            _core.add_made_up_sample(self.recorder, round(self.interval * 1e9), self.step, given)
            self._until_sample = self.interval * self._random.uniform(0.5, 1.5)
        self.clock.advance(seconds)
        self._until_sample -= seconds
