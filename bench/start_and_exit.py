"""What `stepwatch run` adds before a job's first step and after its last."""

import random
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 9
PLAIN = "import time; print(time.monotonic()); print(time.monotonic())"
TRAINING = """
import time, torch

model = torch.nn.Linear(16, 4)
optimizer = torch.optim.SGD(model.parameters())
for number, batch in enumerate(torch.utils.data.DataLoader(torch.ones(400, 16), batch_size=4)):
    model(batch).sum().backward()
    optimizer.step()
    if number in (0, 99):
        print(time.monotonic())
"""


def start_and_exit_s(command: list[str]) -> tuple[float, float]:
    """Until the end of the first step, and from the end of the last."""
    began = time.monotonic()
    first, last = map(
        float, subprocess.run(command, capture_output=True, check=True).stdout.split()
    )
    return first - began, time.monotonic() - last


def compare(title: str, code: str, folder: str) -> None:
    job = [sys.executable, "-c", code]
    recorded = [sys.executable, "-m", "stepwatch", "run", "-o", folder, "--", *job]
    commands = {"alone": job, "alone, again": job, "stepwatch run": recorded}
    start_and_exit_s(recorded)  # which measures the CPU's peak, once for a machine
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name in random.sample(list(commands), len(commands)):
            rounds[name].append(start_and_exit_s(commands[name]))
    medians = {
        name: [*map(statistics.median, zip(*each, strict=True))] for name, each in rounds.items()
    }
    print(
        f"\n{title:26}{'start':>10}{'added':>10}{'ratio':>8}{'exit':>10}{'added':>10}{'ratio':>8}"
    )
    for name, times in medians.items():
        pairs = zip(times, medians["alone"], strict=True)
        cells = (f"{own:8.3f} s{own - alone:8.3f} s{own / alone:8.2f}" for own, alone in pairs)
        print(f"{name:26}{''.join(cells)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as runs:
        compare("Python with no torch", PLAIN, runs)
        compare("100 steps of training", TRAINING, runs)
