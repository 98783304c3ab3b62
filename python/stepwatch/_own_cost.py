"""Measures what Python adds to the cost of a section, for the check on overhead."""

import time

from stepwatch import _core


def measure() -> None:
    # Switched off, so that nothing is recorded and the core's own part is left out.
    idle = _core.Recorder()
    idle.set_enabled(False)
    section, calls, fastest = idle.section, range(32), float("inf")
    for _round in range(6):
        start = time.perf_counter()
        for _call in calls:
            with section("cost"):
                pass
        fastest = min(fastest, time.perf_counter() - start)
    _core.set_python_cost(fastest / len(calls))
