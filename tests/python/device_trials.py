"""Seeded random jobs on a simulated device, each judged against what really limits it.

As a program it takes a number of jobs, and prints those that are misjudged.
"""

import random
import sys

from simulated_device import Job

# A cure that gains less must not be reported, and one that gains more must be.
HARMLESS, HARMFUL = 1.06, 1.18
CURES = {
    "input": {"data_s": 0.0},
    "copies": {"copy_s": 0.0},
    "logging": {"logging_s": 0.0},
    "sync": {"sync_every": None},
}


def draw(rng):
    device_s = 10 ** rng.uniform(-2, 0)

    def part(chance, low, high):
        return device_s * (
            rng.uniform(low, high) if rng.random() < chance else rng.uniform(0, 0.02)
        )

    return Job(
        device_s=device_s,
        launch_s=device_s
        * (rng.uniform(1.6, 6) if rng.random() < 0.25 else rng.uniform(0.01, 0.6)),
        data_s=part(0.45, 0.2, 2),
        copy_s=part(0.15, 0.2, 0.8),
        logging_s=part(0.2, 0.2, 1.5),
        logging_section=rng.choice([None, "logging"]),
        sync_every=rng.choice([1, 1, 1, 2, 10, 50, None]),
        kernels=rng.choice([5, 10, 40]),
        depth=rng.choice([64, 256, 1024]),
        drift=rng.uniform(-5e-5, 5e-5),
        noise=rng.choice([0, 0.01, 0.05]),
        steps=150,
    )


def clear_cut_job(seed):
    """A job that is away from every threshold, and what each cure gains."""
    rng = random.Random(seed)
    while True:
        job = draw(rng)
        gains = {name: job.gain_of(**cure) for name, cure in CURES.items()}
        if not any(HARMLESS < gain < HARMFUL for gain in gains.values()):
            return job, gains


def name_of(finding):
    if finding.cause == "input":
        return "copies" if finding.section == ("transfer",) else "input"
    return {"host": "logging"}.get(finding.cause, finding.cause)


def faults_in_judging(seed):
    """What is wrong in the verdict, and whether the job is healthy."""
    job, gains = clear_cut_job(seed)
    outcome = job.run()
    findings = outcome.recorder.diagnose()
    faults = []
    measured_s = outcome.recorder.snapshot().steps.steady.mean_s
    if abs(measured_s / outcome.step_s - 1) > 0.01:
        faults.append(f"a step of {measured_s:.4f} s for {outcome.step_s:.4f} s")
    warnings = [each for each in findings if each.severity != "info"]
    faults += [f"a false {each.kind}" for each in warnings if each.kind != "bottleneck"]
    told = {name_of(each): each for each in warnings if each.kind == "bottleneck"}

    waits_for_launches = job.launch_s > job.device_s
    launch_share = job.launch_s / outcome.step_s
    if "launch" in told and not waits_for_launches:
        faults.append("a false launch")
    if "launch" not in told and waits_for_launches and launch_share > 0.3:
        faults.append("launch is missed")
    # Events cannot tell a wait from other work in the same code, and the finding then names both.
    for name in {"sync", "logging"} & told.keys():
        if "or takes longer than the queued work" in told[name].message:
            gains[name] = job.gain_of(**CURES["sync"], **CURES["logging"])
    for name, gain in gains.items():
        if name in told and abs(told[name].ratio / gain - 1) > 0.1:
            faults.append(f"{name} gains {gain:.2f}, not {told[name].ratio:.2f}")
        # Of two cures for the same idle time, one is enough.
        others = {"sync": {"input", "logging"}, "logging": {"sync"}}.get(name, set())
        if gain >= HARMFUL and name not in told and not others & told.keys():
            faults.append(f"{name} is missed, which gains {gain:.2f}")

    is_healthy = not waits_for_launches and max(gains.values()) <= HARMLESS
    is_healthy = is_healthy and job.device_s > 0.9 * outcome.step_s
    if is_healthy and (warnings or not any(each.cause == "device" for each in findings)):
        faults.append("it is healthy")
    return faults, is_healthy


if __name__ == "__main__":
    jobs, wrong, healthy = int(sys.argv[1]), 0, 0
    for seed in range(jobs):
        faults, is_healthy = faults_in_judging(seed)
        wrong, healthy = wrong + bool(faults), healthy + is_healthy
        if faults:
            print(seed, faults, *clear_cut_job(seed), sep="\n    ")
    print(f"{jobs - wrong} of {jobs} are judged right; {healthy} are healthy")
