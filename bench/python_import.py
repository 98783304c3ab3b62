"""The cost of `import stepwatch` against `import json`, by `-X importtime`."""

import statistics
import subprocess
import sys

ROUNDS = 21
BAR = 5


def import_ms(module: str) -> float:
    command = [sys.executable, "-X", "importtime", "-c", f"import {module}"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    _own, cumulative_us, name = log.splitlines()[-1].split("|")
    assert name.strip() == module
    return int(cumulative_us) / 1000


def main() -> None:
    rounds = [(import_ms("json"), import_ms("stepwatch")) for _ in range(ROUNDS)]
    json_ms, own_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratio = own_ms / json_ms
    print(
        f"\nimport stepwatch {own_ms:.1f} ms, import json {json_ms:.1f} ms: {ratio:.2f}x"
        f"   at most {BAR}x: {'met' if ratio <= BAR else 'MISSED'}"
    )


if __name__ == "__main__":
    main()
