"""stepwatch's own CPU time as a share of a real job: fine-tuning distilgpt2, and its `generate`.

py-spy samples the job's thread from outside, and a sample is stepwatch's if the thread is in a hook
and not in the call that is hooked. The job has no other thread, so all the others are stepwatch's.
"""

import json
import linecache
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SECONDS = float(os.environ.get("SECONDS_A_CASE", 600))
MODEL = "distilbert/distilgpt2"
BARS = {"finetune": 0.007, "generate": 0.015}
TEXT = Path(__file__).parents[1] / "docs" / "concepts.md"


def finetune(model: Any, tokenizer: Any, paragraphs: list[str]) -> Callable[[], None]:
    import torch

    def collate(texts: list[str]) -> dict[str, torch.Tensor]:
        return tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")

    optimizer = torch.optim.AdamW(model.train().parameters(), lr=5e-5)
    sampler = torch.utils.data.RandomSampler(paragraphs, num_samples=10**6)
    batches = iter(torch.utils.data.DataLoader(paragraphs, 2, sampler=sampler, collate_fn=collate))

    def step() -> None:
        batch = next(batches)
        model(**batch, labels=batch["input_ids"]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def generate(model: Any, tokenizer: Any, paragraphs: list[str]) -> Callable[[], None]:
    def request() -> None:
        text = random.choice(paragraphs)
        prompt = tokenizer(text, truncation=True, max_length=32, return_tensors="pt")
        model.generate(**prompt, max_new_tokens=32, pad_token_id=tokenizer.eos_token_id)

    return request


def cpu_of_other_threads_s() -> float:
    return time.process_time() - time.thread_time()


def job(case: str, folder: Path) -> None:
    import torch
    import transformers

    torch.set_num_threads(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    paragraphs = [each for each in TEXT.read_text("utf-8").split("\n\n") if len(each) > 80]
    work = {"finetune": finetune, "generate": generate}[case](model, tokenizer, paragraphs)
    options = f"--rate 200 --duration {SECONDS:.0f} --pid {os.getpid()} --format raw".split()
    options += ["--nonblocking", "--idle", "--threads", "--full-filenames"]
    command = ["py-spy", "record", *options, "--output", folder / "stacks.txt"]
    began, others = time.monotonic(), cpu_of_other_threads_s()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sampler:
        while sampler.poll() is None:
            work()
    threads = (cpu_of_other_threads_s() - others) / (time.monotonic() - began)
    (folder / "job.json").write_text(json.dumps([threads, threading.get_native_id()]))


def is_in_a_hook(stack: str) -> bool:
    own = re.findall(r"\(([^;]*/stepwatch/[^;]*\.py):(\d+)\)", stack)
    return bool(own) and "original(" not in linecache.getline(own[-1][0], int(own[-1][1]))


def measure(case: str) -> None:
    environment = os.environ | {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as name:
        recorded = [sys.executable, "-m", "stepwatch", "run", "--exec", "-o", name, "--"]
        subprocess.run(
            [*recorded, sys.executable, __file__, case, name], env=environment, check=True
        )
        threads, main = json.loads(Path(name, "job.json").read_text())
        lines = [each.rpartition(" ") for each in Path(name, "stacks.txt").read_text().splitlines()]
    samples = [(stack, int(count)) for stack, _, count in lines if f"({main})" in stack]
    total = sum(count for _stack, count in samples)
    own = sum(count for stack, count in samples if is_in_a_hook(stack))
    share = own / total + threads
    verdict = "met" if share <= BARS[case] else "MISSED"
    print(
        f"{case}: {own / total:.3%} in hooks ({own} of {total} samples), {threads:.3%} on threads, "
        f"{share:.2%} in all; at most {BARS[case]:.1%}: {verdict}"
    )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        job(sys.argv[1], Path(sys.argv[2]))
    else:
        for each in sys.argv[1:] or BARS:
            measure(each)
