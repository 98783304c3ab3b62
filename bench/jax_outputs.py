"""How far `track` misses the moment at which an output is ready, and what its polling costs.

The output is a test double that is ready at a known time, so the figures are of stepwatch and the
GIL alone.
"""

import os
import random
import statistics
import time
from collections.abc import Callable
from ctypes import PyDLL

from stepwatch._jax._events import JaxEvents

ROUNDS = 100
HOST_S = 0.05


class Output:
    nbytes = 4

    def __init__(self, takes_s: float) -> None:
        self.ready_s = time.perf_counter() + takes_s

    def is_ready(self) -> bool:
        return time.perf_counter() >= self.ready_s


def run_python() -> None:
    end_s = time.perf_counter() + HOST_S
    while time.perf_counter() < end_s:
        pass


def measure(title: str, host: Callable[[], object]) -> None:
    events, draw, errors_ms = JaxEvents(), random.Random(0), []
    others_s = time.process_time() - time.thread_time()
    for _ in range(ROUNDS):
        start, start_s = events.record(None), time.perf_counter()
        output = Output(draw.uniform(0.1, 0.9) * HOST_S)
        events.hand_over([output])
        end = events.record(None)
        host()
        events.wait(end)
        errors_ms.append(1e3 * (events.elapsed_s(start, end) - (output.ready_s - start_s)))
    cost = (time.process_time() - time.thread_time() - others_s) / (ROUNDS * HOST_S)
    sizes = sorted(map(abs, errors_ms))
    print(
        f"{title:<34} mean error {statistics.mean(errors_ms):+.2f} ms; its size: median "
        f"{statistics.median(sizes):.2f} ms, 95th percentile {sizes[ROUNDS * 95 // 100]:.2f} ms; "
        f"{cost:.1%} of a core"
    )


def main() -> None:
    print(f"\nOutputs of 5 to 45 ms, at a load of {os.getloadavg()[0]:.1f}, while the program")
    measure("  waits", lambda: time.sleep(HOST_S))
    measure("  runs Python", run_python)
    measure("  holds the GIL in one 50 ms call", lambda: PyDLL(None).usleep(round(HOST_S * 1e6)))


if __name__ == "__main__":
    main()
