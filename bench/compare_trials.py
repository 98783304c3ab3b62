"""How often `compare`, with its default options, is wrong on this machine."""

import collections
import statistics
import time
from collections.abc import Callable

import stepwatch as sw

TRIALS = 100
MOST_FALSE = 5
LEAST_FOUND = 95
ROUNDS = 2000


def workload(rounds: int) -> Callable[[], int]:
    def work() -> int:
        state = 1
        for _ in range(rounds):
            state = (state * 75 + 74) % 65537
        return state

    return work


def run_trials(title: str, rounds: int) -> collections.Counter[str]:
    baseline = workload(ROUNDS)
    candidate = baseline if rounds == ROUNDS else workload(rounds)
    started = time.perf_counter()
    results = [sw.compare(baseline, candidate) for _ in range(TRIALS)]
    each_s = (time.perf_counter() - started) / TRIALS
    verdicts = collections.Counter(result.verdict for result in results)
    ratios = [result.ratio for result in results]
    print(
        f"\n{title}: {', '.join(f'{count} {name}' for name, count in verdicts.most_common())}"
        f"\n  ratio {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f}),"
        f" {each_s:.2f} s a trial"
    )
    return verdicts


def main() -> None:
    verdicts = run_trials("a function against itself", ROUNDS)
    false = verdicts["faster"] + verdicts["slower"]
    print(
        f"  called faster or slower in {false} of {TRIALS}"
        f"   at most {MOST_FALSE}: {'met' if false <= MOST_FALSE else 'MISSED'}"
    )
    found = run_trials("10% more work", ROUNDS * 11 // 10)["slower"]
    print(
        f"  found in {found} of {TRIALS}"
        f"   at least {LEAST_FOUND}: {'met' if found >= LEAST_FOUND else 'MISSED'}"
    )


if __name__ == "__main__":
    main()
