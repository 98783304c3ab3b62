"""An unmodified Trainer program, by itself and under `stepwatch run`."""

import importlib.util
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from gpu_checks.recorded import read
from gpu_checks.rows import CannotRun, equal

_RECORDED = (sys.executable, "-m", "stepwatch", "run", "--output", "run", "--")


def same_bits(device):
    if importlib.util.find_spec("transformers") is None:
        raise CannotRun("transformers is not installed")
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    # With more GPUs, Trainer would use them all.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

    def result_of(launcher):
        folder = "recorded" if launcher else "plain"
        command = [*launcher, sys.executable, "-m", "gpu_checks.trainer_program", device, folder]
        output = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
        return json.loads(output.splitlines()[-1])

    with ThreadPoolExecutor() as pool:
        plain, recorded = pool.map(result_of, [(), _RECORDED])
    steps = read("run").snapshot.steps
    yield equal("Trainer's steps", steps.count, plain["steps"])
    yield equal("Trainer's tokens", steps.work.tokens, plain["tokens"])
    if recorded != plain and result_of(()) != plain:
        raise CannotRun("two plain runs differ from each other")
    what = "digest of the loss, weights, samples and random state"
    yield equal(what, recorded["digest"], plain["digest"])
