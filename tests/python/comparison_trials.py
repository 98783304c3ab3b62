"""How often a comparison is right, on seeded runs whose true change is known.

Each trial saves two runs, the second 10% slower, and compares their files. For the table in
docs/reference/benchmarking.md:
STEPWATCH_QUIET=1 python tests/python/comparison_trials.py 2000
"""

import math
import random
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from simulated import Job

import stepwatch as sw

TRUE_RATIO = 1.1
WARMUP = 10


@dataclass(frozen=True)
class Noise:
    name: str
    steps: int = 200
    correlation: float = 0.0  # of 3% noise, from one step to the next
    jitter: float = 0.0  # more noise, which is independent
    spike_chance: float = 0.0  # of a step that takes three times as long
    ranks: int = 1
    slow_start: int = 0  # the second run's steps after its warm-up, falling from twice the time
    varies_tokens: bool = False


TESTED_NOISES = [
    Noise("correlated 0.5, 20 steps", correlation=0.5, steps=20),
    Noise("correlated 0.9", correlation=0.9),
    Noise("correlated 0.8, 4 ranks in lockstep", correlation=0.8, ranks=4),
    Noise("correlated 0.5, one run starts slowly for 30 steps", correlation=0.5, slow_start=30),
    Noise("correlated 0.5, tokens vary by 30%", correlation=0.5, varies_tokens=True),
    Noise("2% of steps take 3 times as long", spike_chance=0.02),
]
NOISES = [
    Noise("independent"),
    Noise("correlated 0.9, 1,000 steps", correlation=0.9, steps=1000),
    *TESTED_NOISES,
    # These runs are too short to show their own noise.
    Noise("correlated 0.95, under 3% of independent noise", correlation=0.95, jitter=0.03),
    Noise("correlated 0.9, 20 steps", correlation=0.9, steps=20),
    Noise("correlated 0.99", correlation=0.99),
]


@dataclass(frozen=True)
class Outcome:
    coverage: float  # of the true ratio
    naive_coverage: float  # were all steps independent
    false_alarms: float  # with the limit at the true change
    power: float  # with the limit at 5%
    half_width: float  # the median


def series(noise, scale, chance):
    """Give each step's seconds and tokens."""
    state = chance.gauss(0, 1)
    for step in range(-WARMUP, noise.steps):
        fresh = math.sqrt(1 - noise.correlation**2) * chance.gauss(0, 1)
        state = noise.correlation * state + fresh
        factor = math.exp(0.03 * state + noise.jitter * chance.gauss(0, 1))
        if chance.random() < noise.spike_chance:
            factor *= 3
        if step < 0:
            factor *= 5
        elif step < noise.slow_start and scale != 1:
            factor *= 2 - step / noise.slow_start
        tokens = round(1000 * chance.uniform(0.7, 1.3)) if noise.varies_tokens else 1000
        yield 1e-4 * tokens * scale * factor, tokens


def saved(folder, steps, ranks):
    for rank in range(ranks):
        job = Job(folder, rank=rank, world_size=ranks)
        advance, work, step = job.clock.advance, job.recorder.work, job.recorder.step
        for seconds, tokens in steps:
            advance(seconds)
            work(tokens=tokens)
            step()
        job.recorder.stop()
    return sw.read_run(folder)


def naive_covers(both, ranks):
    means, variance = [], 0.0
    for steps in both:
        each = [seconds / tokens for seconds, tokens in steps[WARMUP:]]
        mean = statistics.fmean(each)
        means.append(mean)
        variance += sum((x / mean - 1) ** 2 for x in each) / (len(each) - 1) / len(each) / ranks
    return abs(math.log(means[1] / means[0] / TRUE_RATIO)) <= 1.96 * math.sqrt(variance)


def measure(noise, trials, folder):
    rows = []
    for trial in range(trials):
        chance = random.Random(f"{noise.name} {trial}")
        both = [list(series(noise, scale, chance)) for scale in (1, TRUE_RATIO)]
        runs = [saved(folder / str(at), steps, noise.ranks) for at, steps in enumerate(both)]
        at_the_truth = sw.compare_runs(*runs, fail_above_percent=10)
        low, high = at_the_truth.per_token.interval
        rows.append(
            (
                low <= TRUE_RATIO <= high,
                naive_covers(both, noise.ranks),
                at_the_truth.gate == "failed",
                sw.compare_runs(*runs, fail_above_percent=5).gate == "failed",
                math.sqrt(high / low) - 1,
            )
        )
        shutil.rmtree(folder)
    *events, widths = zip(*rows, strict=True)
    return Outcome(*map(statistics.fmean, events), statistics.median(widths))


def main(trials):
    print("| Noise | Covers | Naive | Half-width | False alarms | Power |\n|---" + "|--:" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for noise in NOISES:
            got = measure(noise, trials, Path(scratch, "runs"))
            shares = (got.coverage, got.naive_coverage, got.half_width, got.false_alarms, got.power)
            print(f"| {noise.name} |", *(f"{share:.1%} |" for share in shares), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
