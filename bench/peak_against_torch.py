"""The measured fp32 peak of the CPU against the best that torch's large matmul reaches."""

import os

import torch

import stepwatch as sw

ROUNDS = 5
SIDES = (1024, 2048, 4096)


def matmul_flops(side: int) -> float:
    a, b, product = torch.ones(3, side, side)
    stats = sw.bench(lambda: torch.mm(a, b, out=product), device="cpu", budget_s=1, min_samples=2)
    return 2 * side**3 / stats.min_s


def main() -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    peaks, reached = [], []
    for _ in range(ROUNDS):
        peaks.append(sw.measure_peak("cpu", remember=False).flops)
        reached.extend(matmul_flops(side) for side in SIDES)
    # A user measures once, so the lowest measurement is the one that must hold.
    ratio = min(peaks) / max(reached)
    print(
        f"\nmeasured fp32 peak {min(peaks) / 1e9:.0f} to {max(peaks) / 1e9:.0f} GFLOP/s, "
        f"torch's best matmul {max(reached) / 1e9:.0f}: {ratio:.2f}x"
        f"   at least 1x: {'met' if ratio >= 1 else 'MISSED'}"
    )


if __name__ == "__main__":
    main()
