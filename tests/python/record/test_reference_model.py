"""Random programs, recorded by stepwatch and by a plain model that keeps every sample."""

import math
import os
import tempfile
from collections import Counter, defaultdict

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from simulated import Job
from support import in_threads

import stepwatch as sw

NAMES = st.sampled_from(["a", "b", "a/b"])
RANKS = st.integers(0, 1)
NANOSECONDS = st.integers(0, 3) | st.floats(0, math.log(1e11)).map(lambda n: round(math.exp(n)))


@pytest.fixture(autouse=True)
def _no_warnings_of_stalls(monkeypatch):
    monkeypatch.setenv("STEPWATCH_QUIET", "1")


class Samples:
    """What a window or a file should hold."""

    def __init__(self):
        self.times = defaultdict(list)
        self.self_ns = Counter()
        self.steps = []
        self.counters = Counter()

    def check(self, snapshot):
        assert set(snapshot.sections) == set(self.times)
        assert snapshot.counters == dict(self.counters)
        for path, times in self.times.items():
            check_distribution(snapshot[path], times)
            assert round(snapshot[path].self_s * 1e9) == self.self_ns[path]
        check_distribution(snapshot.steps, self.steps)


def check_distribution(stats, times):
    assert (stats.count, round(stats.total_s * 1e9)) == (len(times), sum(times))
    if not times:
        return
    ordered = sorted(times)
    assert (round(stats.min_s * 1e9), round(stats.max_s * 1e9)) == (ordered[0], ordered[-1])
    for percent in (1, 25, 50, 90, 99):
        expected = ordered[-(-percent * len(times) // 100) - 1]
        assert stats.percentile(percent) * 1e9 == pytest.approx(expected, rel=0.008)


class Rank:
    def __init__(self, folder, rank, saved):
        self.job = Job(folder, rank=rank, world_size=2)
        self.window, self.saved = Samples(), saved
        self.now = self.step_start = 0
        self.open = []  # each section, its path, its start, and its children's time

    def path_of(self, name):
        return (*self.open[-1][1], name) if self.open else (name,)

    def note(self, path, ns, children_ns=0):
        for samples in (self.window, self.saved):
            samples.times[path].append(ns)
            samples.self_ns[path] += ns - children_ns

    def advance(self, ns):
        self.job.clock.advance(ns / 1e9)
        self.now += ns

    def close(self, *, cancel=False):
        section, path, start, children_ns = self.open.pop()
        if cancel:
            section.cancel()
        else:
            self.note(path, self.now - start, children_ns)
            if self.open:
                self.open[-1][3] += self.now - start
        section.__exit__(None, None, None)


class TwoRanks(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.saved = Samples()
        self.ranks = [Rank(self.folder.name, rank, self.saved) for rank in range(2)]

    @rule(rank=RANKS, name=NAMES, ns=NANOSECONDS)
    def begin(self, rank, name, ns):
        own = self.ranks[rank]
        section = own.job.recorder.section(name).__enter__()
        own.open.append([section, own.path_of(name), own.now, 0])
        own.advance(ns)

    @precondition(lambda self: any(own.open for own in self.ranks))
    @rule(rank=RANKS, cancel=st.sampled_from([False, False, False, True]), ns=NANOSECONDS)
    def end(self, rank, cancel, ns):
        own = self.ranks[rank] if self.ranks[rank].open else self.ranks[1 - rank]
        own.close(cancel=cancel and own.open[-1][3] == 0)
        own.advance(ns)

    @rule(rank=RANKS, name=NAMES, times=st.lists(NANOSECONDS, max_size=20))
    def add_on_another_thread(self, rank, name, times):
        own = self.ranks[rank]
        in_threads(lambda: [own.job.recorder.add(name, ns / 1e9) for ns in times])
        for ns in times:
            own.note((name,), ns)

    @rule(rank=RANKS, name=NAMES, amount=st.integers(1, 2**40))
    def bump(self, rank, name, amount):
        self.ranks[rank].job.recorder.bump(name, amount)
        self.ranks[rank].window.counters[name] += amount
        self.saved.counters[name] += amount

    @rule(rank=RANKS)
    def step(self, rank):
        own = self.ranks[rank]
        own.job.recorder.step()
        for samples in (own.window, self.saved):
            samples.steps.append(own.now - own.step_start)
        own.step_start = own.now
        last = own.job.recorder.recent_steps()[-1]
        top_level_s = sum(time for path, time in last.split.items() if len(path) == 1)
        assert top_level_s + last.unattributed_s - last.overlap_s == pytest.approx(last.duration_s)

    @rule(rank=RANKS, reset=st.booleans())
    def look(self, rank, reset):
        own = self.ranks[rank]
        recorder = own.job.recorder
        own.window.check(recorder.snapshot_and_reset() if reset else recorder.snapshot())
        if reset:
            own.window = Samples()

    @rule()
    def merge_the_files(self):
        assert all(own.job.recorder.flush() for own in self.ranks)
        self.saved.check(sw.read_run(self.folder.name).snapshot)

    def teardown(self):
        with self.folder:
            for own in self.ranks:
                while own.open:
                    own.close()
                own.job.recorder.stop()
            self.saved.check(sw.read_run(self.folder.name).snapshot)


TestTwoRanks = TwoRanks.TestCase
TestTwoRanks.settings = settings(
    max_examples=2000 if "STRESS" in os.environ else 60,
    stateful_step_count=60,
    derandomize="STRESS" not in os.environ,
)
