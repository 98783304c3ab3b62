"""Writes the fuzzer's first run files into FOLDER, from real jobs, with every kind of chunk."""

import sys
import tempfile
from pathlib import Path

import launchers
from support import PYTHON, STEPWATCH, run

TRAINING = """
import time, torch
from torch.utils.data import DataLoader

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
optimizer = torch.optim.SGD(model.parameters())
for step, batch in enumerate(DataLoader(torch.ones(60, 8), num_workers=1)):
    time.sleep(0.03 if step > 35 else 0.01)
    model(batch).sum().backward()
    optimizer.step()
"""
SERVING = """
import time, stepwatch as sw

for tokens in range(1, 25):
    with sw.Request(prompt_tokens=tokens) as request:
        request.start()
        for _ in range(2):
            with sw.section("decode", device="cpu"):
                time.sleep(0.001 * tokens)
            request.chunk(1)
            sw.work(decode_tokens=1, sequences=1)
            sw.step()
"""
NEWER_CHUNKS = [b"COLL", b"DIAG", b"FACT", b"JOBV", b"OPER", b"REQS", b"STAK"]

written = b""
for name, launcher, source in [
    ("training", launchers.torchrun(2), TRAINING),
    ("serving", [PYTHON], SERVING),
]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(source)
        command = [STEPWATCH, "run", "--profile", "-o", ".", "--", *launcher, "job.py"]
        run(*command, cwd=folder, env={"GLOO_SOCKET_IFNAME": "lo"})
        files = b"".join(file.read_bytes() for file in Path(folder).glob("*.stepwatch"))
    Path(sys.argv[1], name).write_bytes(files)
    written += files
missing = [tag for tag in NEWER_CHUNKS if tag not in written]
assert not missing, f"no job wrote {missing}"
